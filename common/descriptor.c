#include "common/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ino_t descriptor_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

int descriptor_fill_standard(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return -errno;
    return 0;
}

/* A control message with room for one descriptor. */
union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

ssize_t descriptor_send(int socket, struct msghdr message, int fd)
{
    union rights rights = { .space = { 0 } };
    rights.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof fd),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS };
    memcpy(CMSG_DATA(&rights.header), &fd, sizeof fd);
    message.msg_control = fd < 0 ? NULL : &rights;
    message.msg_controllen = fd < 0 ? 0 : sizeof rights;
    ssize_t count = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    return count < 0 ? -errno : count;
}

ssize_t descriptor_receive(int socket, void *bytes, size_t length, int *fd)
{
    union rights rights = { .space = { 0 } };
    struct msghdr message = {
        .msg_iov = &(struct iovec){ bytes, length },
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_LEN(sizeof *fd), /* the kernel closes any beyond the first */
    };
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    *fd = -1;
    if (count >= 0 && message.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&rights.header), sizeof *fd);
    return count < 0 ? -errno : count;
}
