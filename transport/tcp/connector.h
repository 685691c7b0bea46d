/* connector.h - makes exactly one authenticated connection for each pair of processes that talk.
 *
 * Each process listens on a port, and publishes it with two tokens (address.h). Whichever first has
 * something to send connects, racing the peer's IP addresses (common/connect_race.h, retry.h):
 *
 *     A                                                  B
 *     |---- hello: A's name, B's hello token ----------->|  B looks the name up in its table
 *     |<--- reply: B's reply token ----------------------|  B may send frames from here on
 *     |  A may send frames from here on                  |
 *
 * B closes a connection with the wrong token, or from a process that it does not know or is already
 * connected to. A counts a close or a wrong reply as one failed attempt, and tries again. So an IP
 * address that leads to some other process does no harm, and B may learn of A a little late.
 *
 * If both connect at once, the connection that the lower name opened is the one that stays:
 *
 *     A, whose name is lower                             B
 *     |---- hello on connection 1 ---------------------->|
 *     |<--- hello on connection 2 -----------------------|  the two hellos cross
 *     |  A defers its reply on 2                         |  B accepts 1, and closes 2
 *     |<--- reply on connection 1 -----------------------|
 *     |  A closes 2                                      |
 *
 * A defers the second connection instead of closing it because its own hello may have gone to the
 * wrong process. Once it has no hello awaiting a reply, it replies on the deferred one after all.
 */
#pragma once

#include "transport/transport.h"

struct connector;

/* Takes over a nonblocking socket whose handshake is done, whichever end opened it. It is called
 * from connector_progress, at most once for each peer. */
typedef void connector_callback(void *context, int peer, int fd);

/* Starts listening, and gives the address to publish. Later failures, of a peer or of this process,
 * go to the user's `failed`. Returns 0 or -errno. */
int connector_create(struct transport_user *user, connector_callback *connected, void *context,
                     struct connector **out, struct transport_address *address,
                     struct cause *cause);
/* Closes every socket that has not been handed over. It accepts NULL. */
void connector_destroy(struct connector *connector);

/* Starts to connect to a peer, unless that is under way or the peer has ever been connected. */
void connector_connect(struct connector *connector, int peer);
/* Ends any handshake with the peer, and lets it be connected again. */
void connector_forget(struct connector *connector, int peer);
/* As `explain` in transport.h. */
bool connector_explain(const struct connector *connector, int peer, struct cause *cause);
/* A descriptor that is readable for as long as connector_progress has work. */
int connector_fd(const struct connector *connector);
void connector_progress(struct connector *connector);
