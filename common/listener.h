/* listener.h - accepts connections, and holds each until it has sent its first message, the hello.
 *
 * Anyone who can reach the port can connect and then say nothing. Such a pending connection costs a
 * descriptor, so the listener closes the oldest one whenever there are too many, or when the
 * process has run out of descriptors. It uses no timeout, since a real client may be stopped or
 * slow for any time. A client that was evicted must connect again.
 *
 * The listener does not judge a hello: its owner checks the token in it, and keeps or closes the
 * socket. All the sockets sit behind one epoll descriptor, so that any event loop can drive it:
 *
 *     ev_io_init(&io, on_readable, listener_fd(listener), EV_READ);
 *
 *     on_readable:
 *         struct listener_hello hello;
 *         int fd = listener_accept(listener, expected_clients + SPARE, &hello);
 *         if (fd >= 0)            check hello.bytes, then keep fd or close it
 *         else if (fd != -EAGAIN) no connection can be accepted
 *
 * There are no callbacks, so the owner may destroy the listener at any time, once it has stopped
 * watching listener_fd. The owner serialises the calls. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { LISTENER_MAX_HELLO = 1024 };

struct listener_options {
    /* The length of a hello, from 1 to LISTENER_MAX_HELLO. Nothing beyond it is read. */
    size_t hello_length;
    /* For a socket that goes to other code, which will read the hello itself. Whatever arrives
     * first, up to hello_length, counts as the hello and stays unread. */
    bool peeks;
    /* Whether the accepted sockets block. The listener itself never does. */
    bool gives_blocking_sockets;
};

struct listener_hello {
    size_t length; /* less than hello_length only if the listener peeks */
    unsigned char bytes[LISTENER_MAX_HELLO];
};

struct listener;

/* Takes over `fd`, a nonblocking socket that is listening, and closes it on failure too.
 * Returns 0 or -errno. */
int listener_create(int fd, struct listener_options options, struct listener **out);
/* Closes the listening socket and every pending connection. */
void listener_destroy(struct listener *listener);

/* A descriptor that is readable for as long as listener_accept has work. */
int listener_fd(const struct listener *listener);
/* Returns the socket of a connection whose hello has arrived, which the caller then owns, or
 * -EAGAIN if there is none yet. Any other -errno is a failure of this process and not of one
 * client, such as -EMFILE with no connection left to evict. A new connection evicts the oldest if
 * more than `max_pending` would be waiting. */
int listener_accept(struct listener *listener, int max_pending, struct listener_hello *hello);
/* Frees a descriptor by closing the oldest pending connection. Returns false if there is none. */
bool listener_evict_oldest(struct listener *listener);
