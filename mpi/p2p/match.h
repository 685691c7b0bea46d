/* match.h - pairs messages with receives, in MPI's order, whichever transport brought them.
 * Each context has queues for each source, so a match does not search other senders' traffic.
 * Receives from any source have a queue of their own, and order numbers decide between the two. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/list.h"

/* Added to a context's id for collectives, which thus never meet the program's own messages. */
enum { CONTEXT_COLLECTIVE = 1 };

struct envelope {
    uint32_t context;
    int32_t source; /* in a receive, these two may be wildcards */
    int32_t tag;
};

/* A receive that waits for its message. */
struct posted {
    struct list_node node;
    struct envelope envelope;
    uint64_t order;
};

/* A message that waits for its receive. It comes from malloc. */
struct arrival {
    struct list_node in_source, in_context;
    struct envelope envelope;
    int peer;
    size_t length;  /* of the whole message */
    bool announced; /* the payload is an announcement, and the data is still with the sender */
    char payload[];
};

uint32_t match_open(void);
/* Frees the context's arrivals. It must have no posted receives that are still wanted. */
void match_close(uint32_t context);

void match_post(struct posted *receive);
/* Removes and returns the oldest receive that wants this message, or NULL. */
struct posted *match_take_posted(const struct envelope *message);

/* Takes ownership. A message for a context that has closed is dropped. */
void match_keep(struct arrival *arrival);
/* Returns the oldest arrival that a receive with this envelope would get, or NULL.
 * `*seen` starts as NULL. Until an arrival is removed, it lets a repeated search go on from where
 * the last one ended. */
struct arrival *match_find_arrival(const struct envelope *wanted, struct list_node **seen);
void match_remove_arrival(struct arrival *arrival);
