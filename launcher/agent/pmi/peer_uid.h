/* peer_uid.h - asks the kernel which user is at the other end of a loopback TCP connection.
 * SO_PEERCRED would tell that only for a Unix socket, and libpmix uses TCP. */
#pragma once

#include <sys/types.h>

/* Returns 0, -ENOENT if that end is closed already, or -errno. */
int peer_uid(int fd, uid_t *out);
