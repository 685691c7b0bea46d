/* peer_uid.h - asks the kernel who is at the other end of a loopback TCP connection. */
#pragma once

#include <sys/types.h>

/* Returns 0, -ENOENT if that end is closed already, or -errno. */
int peer_uid(int fd, uid_t *out);
