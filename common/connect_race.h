/* connect_race.h - connects to a server that has several addresses, and keeps the first that works.
 *
 * Some of a host's addresses lead nowhere, and some lead to another host or process. So each
 * address has an attempt of its own, which sends a hello and wins only if the expected token comes
 * back. Attempts overlap, as in Happy Eyeballs (RFC 8305), so a dead address costs little time.
 * The other end is usually a listener.h.
 *
 *     IDLE --start--> CONNECTING --hello sent--> AWAITING_REPLY --right token--> WON
 *       ^                 |                            |
 *       +-----------------+----------------------------+  failed or abandoned; see `error`
 *
 * A race has no clock. Its owner decides when to start the next address, when to try one again and
 * when to give up. The sockets join the owner's epoll set, so a race has no descriptor of its own:
 *
 *     struct connect_race race = { .epoll = epoll, .port = port, .hello = ..., .reply = token };
 *     connect_race_add(&race, &address);                      for each address, the best first
 *     connect_race_start_next(&race);                         again after each short delay
 *     while ((ended = connect_race_advance(&race)) && ...)    on an event whose pointer is &race
 *     int fd = connect_race_finish(&race);                    once one has won, or to give up */
#pragma once

#include <netinet/in.h>

#include "common/listener.h"
#include "common/token.h"

enum { CONNECT_RACE_MAX_ADDRESSES = 24 };

/* Failures that have no errno. The first is an orderly close by the other end. */
enum { CONNECT_NO_REPLY = -1, CONNECT_WRONG_REPLY = -2 };

enum connect_state { CONNECT_IDLE, CONNECT_CONNECTING, CONNECT_AWAITING_REPLY, CONNECT_WON };

/* One address of the server, and how connecting to it is going. The owner may read it. */
struct connect_attempt {
    struct in6_addr address;
    enum connect_state state;
    int fd;     /* valid unless the state is CONNECT_IDLE */
    int starts; /* how many times it has been started */
    /* Why it last failed: an errno, CONNECT_NO_REPLY or CONNECT_WRONG_REPLY. It is ETIMEDOUT until
     * the first failure, since that is the reason to report if the owner gives up by then. */
    int error;
    int refusals; /* failures in a row that neither an outage nor a flooded server would cause */
    int age;      /* for the owner to count time in; each change of state sets it to 0 */
    struct token reply;
    size_t received; /* bytes of `reply` */
};

/* The owner sets the first group of fields and zeroes the rest. A started race must not move. */
struct connect_race {
    int epoll; /* the pointer of each event is the race */
    uint16_t port;
    const void *hello; /* short enough for one send, and valid until the race is finished */
    size_t hello_length;
    struct token reply; /* what the right server answers */
    /* Optional. If the process runs out of descriptors, this one's pending connections make room.
     */
    struct listener *listener;

    int count;   /* of attempts */
    int started; /* connect_race_start_next has not yet reached the attempts from this index on */
    struct connect_attempt attempts[CONNECT_RACE_MAX_ADDRESSES];
};

/* Adds an idle attempt. There must be room for it. */
void connect_race_add(struct connect_race *race, const struct in6_addr *address);
/* Starts the first untried address that does not fail at once, if there is one. */
void connect_race_start_next(struct connect_race *race);
/* Starts an idle attempt, for example to try it again. Returns false if it failed at once. */
bool connect_race_start(struct connect_race *race, struct connect_attempt *attempt);
/* Sends and receives what it can without blocking. Returns an attempt that has just ended, and so
 * is CONNECT_WON or CONNECT_IDLE, or NULL if none has. After a win, only finish the race. */
struct connect_attempt *connect_race_advance(struct connect_race *race);
/* Fails an attempt that is under way, with this error. */
void connect_race_abandon(struct connect_race *race, struct connect_attempt *attempt, int error);
/* How many attempts are in this state. */
int connect_race_count(const struct connect_race *race, enum connect_state state);
/* Takes every socket out of the epoll set, and closes all but the winner's. Returns that socket,
 * which is nonblocking and now the caller's, or -1. Each attempt's `error` can still be read. */
int connect_race_finish(struct connect_race *race);
