/* connector.h - makes exactly one proven connection for each pair of ranks that want one.
 *
 * A caller tries the peer's addresses in order, starting the next when one fails or is slow. It
 * knocks with the peer's first token and believes only an answer with the second, so an address
 * that leads to some other process is just a failed attempt. If two ranks knock at once, the lower
 * one holds the higher one's connection unanswered, and takes it only if its own attempts fail.
 * Failed addresses are tried again each second, until retry.h sees no hope. */
#pragma once

#include "transport/transport.h"

/* Starts listening. `connected` is given each proven socket, dialled or accepted.
 * Returns a descriptor that is readable when connector_progress has work, or -errno. */
int connector_create(struct transport_user *user, void (*connected)(int peer, int fd),
                     struct transport_address *out, struct cause *cause);
/* Does nothing for a peer that is being dialled, or has ever connected. */
void connector_connect(int peer);
void connector_progress(void);
void connector_destroy(void);
