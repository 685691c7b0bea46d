/* match.h - pairs messages with receives, in MPI's order, whichever transport brought them.
 *
 * A receive that finds no message waits in the posted queue, and a message that finds no receive
 * waits in the unexpected queue. Both queues are hash tables keyed by context, source and tag, so a
 * match takes the same time however long they are. Entries with equal keys stay in order of age.
 *
 * A receive is filed under its own key, wildcards and all. So a message looks under up to four
 * keys, and takes the receive with the lowest sequence number. A message is filed under its exact
 * key, and under a key with a wildcard only once a receive in its context has used that wildcard.
 * So a receive looks under one key, and a program without wildcards does not pay for them. */
#pragma once

#include <stdalign.h>

#include "common/idmap.h"
#include "common/list.h"
#include "mpi/core/envelope.h"

/* Which wildcards a key has. The values are bits. */
enum match_pattern { MATCH_EXACT, MATCH_ANY_TAG, MATCH_ANY_SOURCE, MATCH_ANY_BOTH, MATCH_PATTERNS };

/* An entry of the posted queue. It is part of its request. */
struct posted_receive {
    struct list_node node;
    struct envelope envelope;
    uint64_t sequence;
};

/* An entry of the unexpected queue. unexpected.h makes and frees it. */
struct unexpected_message {
    struct list_node nodes[MATCH_PATTERNS];
    struct envelope envelope;
    int peer;
    size_t length;      /* of the whole message */
    uint32_t signature; /* of a collective's message */
    bool is_rts;        /* it came as an RTS, which the payload holds in place of the data */
    alignas(void *) char payload[];
};

struct match_table {
    struct list *buckets;
    size_t size, count;
    enum match_pattern pattern; /* the wildcards that turn an entry's envelope into its key */
    size_t envelope_offset;     /* from an entry's node */
};

struct matcher;
/* Takes over a message whose context is closed, and which is no longer in the queue. */
typedef void match_dropper(struct matcher *matcher, struct unexpected_message *message);

/* Only match.c uses the fields, except that MPI_T reads the tables' counts. */
struct matcher {
    struct match_table posted;
    size_t posted_with[MATCH_PATTERNS]; /* counts of the posted receives that have wildcards */
    size_t posted_with_wildcards;
    uint64_t next_sequence;
    /* By pattern. For MATCH_ANY_BOTH each context has a plain list instead. */
    struct match_table unexpected[MATCH_ANY_BOTH];
    struct idmap contexts;
    match_dropper *drop;
};

void match_init(struct matcher *matcher, match_dropper *drop);
/* Drops the unexpected messages too. */
void match_free(struct matcher *matcher);

/* Returns a new context id. Matchers that open and close contexts in the same order give the same
 * ids. */
uint32_t match_open_context(struct matcher *matcher);
bool match_context_is_open(const struct matcher *matcher, uint32_t context);
/* Drops the context's unexpected messages. It must have no posted receive that is still wanted. */
void match_close_context(struct matcher *matcher, uint32_t context);

void match_post(struct matcher *matcher, struct posted_receive *receive);
void match_remove_posted(struct matcher *matcher, struct posted_receive *receive);
/* Removes and returns the oldest receive that wants a message with this envelope, or NULL. The
 * message's source and tag replace any wildcards in its envelope. */
struct posted_receive *match_take_posted(struct matcher *matcher, const struct envelope *message);
void match_each_posted(const struct matcher *matcher,
                       void (*visit)(struct posted_receive *receive, void *context), void *context);

static inline bool match_has_posted(const struct matcher *matcher)
{
    return matcher->posted.count;
}

static inline bool match_has_unexpected(const struct matcher *matcher)
{
    return matcher->unexpected[MATCH_EXACT].count;
}

/* Takes ownership. A message for a context that is not open is dropped. */
void match_add_unexpected(struct matcher *matcher, struct unexpected_message *message);
/* Returns the oldest message that a receive with this envelope would get, or NULL. */
struct unexpected_message *match_find_unexpected(struct matcher *matcher,
                                                 const struct envelope *wanted);
/* Returns the oldest message of a subcontext, given with its open context, or NULL. */
struct unexpected_message *match_oldest_unexpected(const struct matcher *matcher, uint32_t context);
/* Returns the next oldest of its subcontext, or NULL. */
struct unexpected_message *match_next_in_context(const struct unexpected_message *message);
/* Returns the next oldest with the same envelope, or NULL. */
struct unexpected_message *match_next_unexpected(const struct matcher *matcher,
                                                 const struct unexpected_message *message);
/* The caller then owns the message. */
void match_remove_unexpected(struct matcher *matcher, struct unexpected_message *message);
