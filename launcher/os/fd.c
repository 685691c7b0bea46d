#include "launcher/os/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

int fd_pair_keep(int ends[2], int kept)
{
    int rc = fd_set_nonblocking(ends[kept]);
    if (rc < 0) {
        close(ends[0]);
        close(ends[1]);
    }
    return rc;
}
