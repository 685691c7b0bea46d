#include "transport/shm/doorbell.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/descriptor.h"

/* An abstract address is a zero byte followed by the name. */
enum { ADDRESS_LENGTH = offsetof(struct sockaddr_un, sun_path) + 1 + sizeof(struct doorbell_name) };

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
    struct msghdr datagram = {
        .msg_name = &address,
        .msg_namelen = ADDRESS_LENGTH,
        .msg_iov = &(struct iovec){ (void *)token, sizeof *token },
        .msg_iovlen = 1,
    };
    ssize_t sent = descriptor_send(doorbell, datagram, fd);
    return sent < 0 ? (int)sent : 0;
}

int doorbell_take_fd(int doorbell, const struct token *token)
{
    for (;;) {
        struct token shown = { 0 };
        int fd;
        ssize_t count = descriptor_receive(doorbell, &shown, sizeof shown, &fd);
        if (count < 0)
            return (int)count;
        if (token_equal(&shown, token))
            return fd < 0 ? -EMFILE : fd;
        if (fd >= 0)
            close(fd);
    }
}
