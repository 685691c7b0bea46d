#include "transport/shm/doorbell.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/* An abstract address is a zero byte followed by the name. */
enum { ADDRESS_LENGTH = offsetof(struct sockaddr_un, sun_path) + 1 + sizeof(struct doorbell_name) };

/* A control message with room for one descriptor. */
union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static int new_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

static struct sockaddr_un address_of(const struct doorbell_name *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    memcpy(address.sun_path + 1, name->bytes, sizeof name->bytes);
    return address;
}

int doorbell_open(struct doorbell_name *out)
{
    int fd = new_socket();
    if (fd < 0)
        return fd;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    socklen_t length = sizeof address;
    int rc = 0;
    /* Binding to an address with no name makes the kernel choose one. */
    if (bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) < 0)
        rc = -errno;
    else if (length != ADDRESS_LENGTH)
        rc = -ENAMETOOLONG;
    if (rc < 0) {
        close(fd);
        return rc;
    }
    memcpy(out->bytes, address.sun_path + 1, sizeof out->bytes);
    return fd;
}

static int send_wakeup(int fd, const struct doorbell_name *to)
{
    struct sockaddr_un address = address_of(to);
    ssize_t sent =
        sendto(fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&address, ADDRESS_LENGTH);
    return sent < 0 ? -errno : 0;
}

int doorbell_ring(int doorbell, const struct doorbell_name *to)
{
    int rc = send_wakeup(doorbell, to);
    if (rc == -EAGAIN) {
        /* Unread datagrams count against the sender's buffer, so a few hundred sleepers can fill
         * it. If a fresh socket is refused too, then the peer already has wake-ups waiting. */
        int spare = new_socket();
        if (spare < 0)
            return spare;
        rc = send_wakeup(spare, to);
        close(spare);
    }
    /* ECONNREFUSED means that the peer found the frame without our help, and has since finished. */
    return rc == -EAGAIN || rc == -ECONNREFUSED ? 0 : rc;
}

int doorbell_reset(int doorbell)
{
    char byte;
    return recv(doorbell, &byte, 1, MSG_DONTWAIT) < 0 && errno != EAGAIN ? -errno : 0;
}

int doorbell_give_fd(int doorbell, const struct doorbell_name *to, const struct token *token,
                     int fd)
{
    struct sockaddr_un address = address_of(to);
    union rights rights = { .space = { 0 } };
    rights.header.cmsg_len = CMSG_LEN(sizeof fd);
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&rights.header), &fd, sizeof fd);
    struct msghdr datagram = {
        .msg_name = &address,
        .msg_namelen = ADDRESS_LENGTH,
        .msg_iov = &(struct iovec){ (void *)token, sizeof *token },
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = sizeof rights,
    };
    return TEMP_FAILURE_RETRY(sendmsg(doorbell, &datagram, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int doorbell_take_fd(int doorbell, const struct token *token)
{
    for (;;) {
        struct token shown = { 0 };
        union rights rights = { .space = { 0 } };
        struct msghdr datagram = {
            .msg_iov = &(struct iovec){ &shown, sizeof shown },
            .msg_iovlen = 1,
            .msg_control = &rights,
            .msg_controllen = CMSG_LEN(sizeof(int)), /* the kernel closes any beyond the first */
        };
        if (TEMP_FAILURE_RETRY(recvmsg(doorbell, &datagram, MSG_CMSG_CLOEXEC)) < 0)
            return -errno;
        /* The kernel drops the descriptor only if this process has too many open. */
        int fd = -EMFILE;
        if (datagram.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS)
            memcpy(&fd, CMSG_DATA(&rights.header), sizeof fd);
        if (token_equal(&shown, token))
            return fd;
        if (fd >= 0)
            close(fd);
    }
}
