#include "common/unix_socket.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/util.h"

int unix_socket_listen(char name[UNIX_SOCKET_NAME_SIZE])
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    socklen_t length = sizeof address;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    if (bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) < 0 ||
        listen(fd, SOMAXCONN) < 0 || getsockname(fd, (struct sockaddr *)&address, &length) < 0) {
        int rc = -errno;
        close(fd);
        return rc;
    }
    memcpy(name, address.sun_path + 1, UNIX_SOCKET_NAME_SIZE - 1);
    name[UNIX_SOCKET_NAME_SIZE - 1] = '\0';
    return fd;
}

int unix_socket_connect(const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    size_t length = min_size(strlen(name), sizeof address.sun_path - 1);
    memcpy(address.sun_path + 1, name, length);
    length += offsetof(struct sockaddr_un, sun_path) + 1;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    int rc = TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, (socklen_t)length)) < 0
                 ? -errno
             : unix_socket_is_own_user(fd) ? fd
                                           : -EACCES;
    if (rc < 0)
        close(fd);
    return rc;
}

bool unix_socket_is_own_user(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
}
