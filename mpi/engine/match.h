/* match.h - pairs messages with receives, in MPI's order, whichever transport brought them.
 * Both are filed in hash tables by context, source and tag, so a match takes the same time however
 * many are waiting. A receive is filed with its wildcards, and order numbers decide between those
 * that fit. Messages are filed under a wildcard only in contexts where a receive has used it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/list.h"

/* Added to a context's id. Messages in different lanes never meet, and only the first lane has
 * wildcards. */
enum subcontext {
    SUBCONTEXT_P2P,
    SUBCONTEXT_COLLECTIVE,
    SUBCONTEXT_PARTITIONED,
    SUBCONTEXT_BOOTSTRAP,
    SUBCONTEXTS
};

struct envelope {
    uint32_t context;
    int32_t source;
    int32_t tag;
};

/* A receive that waits for its message. */
struct posted_receive {
    struct list_node node;
    struct envelope envelope;
    bool is_waiting;
    uint64_t order;
};

/* A message that waits for its receive. It comes from malloc. */
struct unexpected_message {
    struct list_node nodes[4]; /* one for each choice of wildcards */
    struct envelope envelope;
    int peer;
    size_t length;  /* of the whole message */
    bool announced; /* the payload is an announcement, and the data is still with the sender */
    char payload[];
};

uint32_t match_open_context(void);
bool match_context_is_open(uint32_t context);
/* Frees the context's arrivals. It must have no posted receives that are still wanted. */
void match_close_context(uint32_t id);
/* Forgets everything, so that ids start again. */
void match_reset(void);

void match_post(struct posted_receive *receive);
void match_withdraw(struct posted_receive *receive);
bool match_has_posted(void);
void match_each_posted(void (*visit)(struct posted_receive *receive, void *context), void *context);
/* Removes and returns the oldest receive that wants this message, or NULL. */
struct posted_receive *match_take_posted(const struct envelope *message);

/* Takes ownership. A message for a context that has closed is dropped. */
void match_add_unexpected(struct unexpected_message *unexpected);
/* Returns the oldest arrival that a receive with this envelope would get, or NULL. */
struct unexpected_message *match_find_unexpected(const struct envelope *wanted);
/* The next with the same envelope, or NULL. */
struct unexpected_message *match_next_unexpected(const struct unexpected_message *unexpected);
void match_remove_unexpected(struct unexpected_message *unexpected);
