/* doorbell.h - wakes another process on this host, or hands it a descriptor.
 * It is a datagram socket in the abstract namespace: unlike a futex it can be polled beside a
 * network's descriptors, one socket reaches any number of peers, and it leaves no file.
 * Anyone can ring it, so a ring means only "look again". Functions return 0 or -errno. */
#pragma once

#include "common/token.h"

struct doorbell_name {
    char bytes[5]; /* chosen by the kernel */
};

/* Returns the socket. */
int doorbell_open(struct doorbell_name *out);
int doorbell_ring(int doorbell, const struct doorbell_name *to);
/* Forgets a ring that has been heard. */
int doorbell_reset(int doorbell);

/* These two block. doorbell_take_fd returns the first descriptor that comes with the token. */
int doorbell_give_fd(int doorbell, const struct doorbell_name *to, const struct token *token,
                     int fd);
int doorbell_take_fd(int doorbell, const struct token *token);
