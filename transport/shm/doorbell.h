/* doorbell.h - wakes another process on this host, or hands it a file descriptor.
 *
 * A doorbell is a Unix datagram socket in the abstract namespace. Unlike a futex, it can be polled
 * together with a network's descriptors. One socket reaches any number of peers, and it leaves no
 * file behind. Any process on the host can ring it, so a wake-up means only "look again".
 * All functions return -errno on failure. */
#pragma once

#include "common/token.h"

struct doorbell_name {
    char bytes[5]; /* the kernel chooses them; see "autobind" in unix(7) */
};

/* Opens a doorbell and returns its socket, which becomes readable when someone rings. */
int doorbell_open(struct doorbell_name *out);
/* Rings another process's doorbell from our own, without blocking. */
int doorbell_ring(int doorbell, const struct doorbell_name *to);
/* Discards one pending wake-up, if there is any. Call it before sleeping again. */
int doorbell_reset(int doorbell);

/* Sends a descriptor, together with the receiver's token. It may block. */
int doorbell_give_fd(int doorbell, const struct doorbell_name *to, const struct token *token,
                     int fd);
/* Waits for a descriptor that comes with this token, and returns it. It discards anything else. */
int doorbell_take_fd(int doorbell, const struct token *token);
