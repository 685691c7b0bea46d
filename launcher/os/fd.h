/* fd.h - prepares descriptors for an event loop. Both functions return 0 or -errno. */
#pragma once

int fd_set_nonblocking(int fd);
/* Makes ends[kept], the end of a pipe or socket pair that this process keeps, nonblocking. On
 * failure it closes both ends. */
int fd_pair_keep(int ends[2], int kept);
