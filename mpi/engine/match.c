#include "mpi/engine/match.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"

enum { CONTEXT_KIND = 1, FIRST_BUCKETS = 64, TAG_RUN = 64 };

struct match_context {
    /* All its unexpected messages, oldest first, which is also the queue for MATCH_ANY_BOTH. */
    struct list unexpected[SUBCONTEXTS];
    bool uses[MATCH_PATTERNS]; /* a receive has looked for a message with these wildcards */
};

/* Hash tables */

static inline struct envelope with_wildcards(struct envelope envelope, enum match_pattern pattern)
{
    return (struct envelope){ envelope.context,
                              pattern & MATCH_ANY_SOURCE ? MPI_ANY_SOURCE : envelope.source,
                              pattern & MATCH_ANY_TAG ? MPI_ANY_TAG : envelope.tag };
}

static inline bool is_same(struct envelope a, struct envelope b)
{
    return a.tag == b.tag && a.source == b.source && a.context == b.context;
}

static inline struct envelope key_of(const struct match_table *table, const struct list_node *node)
{
    return with_wildcards(*(const struct envelope *)((const char *)node + table->envelope_offset),
                          table->pattern);
}

/* Programs often use consecutive tags. Each run of TAG_RUN tags gets consecutive buckets, so that
 * they share cache lines. */
static inline struct list *bucket_of(const struct match_table *table, struct envelope key)
{
    uint64_t mixed = ((uint64_t)key.context * 0x9e3779b1U + (uint32_t)key.source) * 0x85ebca77U +
                     (uint32_t)key.tag / TAG_RUN;
    size_t hash =
        (size_t)(mixed * UINT64_C(0x9e3779b97f4a7c15) >> 32) + (uint32_t)key.tag % TAG_RUN;
    return &table->buckets[hash & (table->size - 1)];
}

COLD static void grow(struct match_table *table)
{
    struct match_table old = *table;
    table->size = old.size ? 4 * old.size : FIRST_BUCKETS;
    /* A page from calloc would take two faults, since a bucket is read before it is written. */
    table->buckets = alloc_resize(NULL, table->size, sizeof *table->buckets);
    memset(table->buckets, 0, table->size * sizeof *table->buckets);
    for (size_t i = 0; i < old.size; i++)
        LIST_EACH (node, &old.buckets[i])
            list_append(bucket_of(table, key_of(table, node)), node);
    free(old.buckets);
}

static inline void table_add(struct match_table *table, struct list_node *node, struct envelope key)
{
    if (UNLIKELY(table->count++ == table->size))
        grow(table);
    list_append(bucket_of(table, key), node);
}

static inline void table_remove(struct match_table *table, struct list_node *node)
{
    ASSERT(table->count > 0);
    table->count--;
    list_remove(bucket_of(table, key_of(table, node)), node);
}

static inline struct list_node *first_from(const struct match_table *table, struct list_node *node,
                                           struct envelope key)
{
    while (node && !is_same(key_of(table, node), key))
        node = node->next;
    return node;
}

static inline struct list_node *table_find(const struct match_table *table, struct envelope key)
{
    return table->count ? first_from(table, bucket_of(table, key)->first, key) : NULL;
}

/* Contexts */

static struct match_context *find_context(const struct matcher *matcher, uint32_t context)
{
    return idmap_find(&matcher->contexts, context / SUBCONTEXTS, CONTEXT_KIND);
}

static bool allows_wildcards(const struct envelope *envelope)
{
    return envelope_subcontext(envelope) == SUBCONTEXT_P2P;
}

/* Returns the message whose node for this pattern is `node`, which may be NULL. */
static struct unexpected_message *message_at(struct list_node *node, enum match_pattern pattern)
{
    return node ? (struct unexpected_message *)(node - pattern) : NULL;
}

uint32_t match_open_context(struct matcher *matcher)
{
    struct match_context *state = alloc_zeroed(1, sizeof *state);
    return idmap_add(&matcher->contexts, CONTEXT_KIND, state) * SUBCONTEXTS;
}

bool match_context_is_open(const struct matcher *matcher, uint32_t context)
{
    return find_context(matcher, context) != NULL;
}

void match_close_context(struct matcher *matcher, uint32_t context)
{
    struct match_context *state = find_context(matcher, context);
    ASSERT(state);
    for (int subcontext = 0; subcontext < SUBCONTEXTS; subcontext++) {
        LIST_EACH (node, &state->unexpected[subcontext]) {
            match_remove_unexpected(matcher, message_at(node, MATCH_ANY_BOTH));
            matcher->drop(matcher, message_at(node, MATCH_ANY_BOTH));
        }
    }
    free(state);
    idmap_remove(&matcher->contexts, context / SUBCONTEXTS);
}

void match_init(struct matcher *matcher, match_dropper *drop)
{
    *matcher =
        (struct matcher){ .posted.envelope_offset = offsetof(struct posted_receive, envelope),
                          .drop = drop };
    for (enum match_pattern pattern = MATCH_EXACT; pattern < MATCH_ANY_BOTH; pattern++) {
        matcher->unexpected[pattern].pattern = pattern;
        matcher->unexpected[pattern].envelope_offset =
            offsetof(struct unexpected_message, envelope) - pattern * sizeof(struct list_node);
    }
}

void match_free(struct matcher *matcher)
{
    for (uint32_t i = 0; i < matcher->contexts.count; i++)
        if (matcher->contexts.slots[i].kind == CONTEXT_KIND)
            match_close_context(matcher, matcher->contexts.slots[i].id * SUBCONTEXTS);
    idmap_free(&matcher->contexts);
    free(matcher->posted.buckets);
    for (size_t i = 0; i < COUNT_OF(matcher->unexpected); i++)
        free(matcher->unexpected[i].buckets);
}

/* The posted queue */

static enum match_pattern pattern_of(const struct envelope *wanted)
{
    if (!allows_wildcards(wanted))
        return MATCH_EXACT;
    return (wanted->source == MPI_ANY_SOURCE) * MATCH_ANY_SOURCE +
           (wanted->tag == MPI_ANY_TAG) * MATCH_ANY_TAG;
}

static inline void count_wildcards(struct matcher *matcher, const struct posted_receive *receive,
                                   int change)
{
    enum match_pattern pattern = pattern_of(&receive->envelope);
    if (pattern != MATCH_EXACT) {
        matcher->posted_with[pattern] += (size_t)change;
        matcher->posted_with_wildcards += (size_t)change;
    }
}

void match_post(struct matcher *matcher, struct posted_receive *receive)
{
    receive->sequence = matcher->next_sequence++;
    count_wildcards(matcher, receive, 1);
    table_add(&matcher->posted, &receive->node, receive->envelope);
}

void match_remove_posted(struct matcher *matcher, struct posted_receive *receive)
{
    count_wildcards(matcher, receive, -1);
    table_remove(&matcher->posted, &receive->node);
}

void match_each_posted(const struct matcher *matcher,
                       void (*visit)(struct posted_receive *receive, void *context), void *context)
{
    for (size_t i = 0; i < matcher->posted.size; i++)
        LIST_EACH (node, &matcher->posted.buckets[i])
            visit((struct posted_receive *)node, context);
}

NOINLINE static struct posted_receive *take_oldest_of_any_pattern(struct matcher *matcher,
                                                                  const struct envelope *message)
{
    struct posted_receive *oldest = NULL;
    for (enum match_pattern pattern = MATCH_EXACT; pattern < MATCH_PATTERNS; pattern++) {
        if (pattern != MATCH_EXACT && !matcher->posted_with[pattern])
            continue;
        struct posted_receive *found = (struct posted_receive *)table_find(
            &matcher->posted, with_wildcards(*message, pattern));
        if (found && (!oldest || found->sequence < oldest->sequence))
            oldest = found;
    }
    if (oldest) {
        match_remove_posted(matcher, oldest);
        oldest->envelope = *message;
    }
    return oldest;
}

struct posted_receive *match_take_posted(struct matcher *matcher, const struct envelope *message)
{
    if (matcher->posted_with_wildcards && allows_wildcards(message))
        return take_oldest_of_any_pattern(matcher, message);
    if (!matcher->posted.count)
        return NULL;
    /* Every short message comes this way, so it finds and removes with one hash. */
    struct list *bucket = bucket_of(&matcher->posted, *message);
    struct list_node *node = bucket->first;
    while (node && !is_same(((struct posted_receive *)node)->envelope, *message))
        node = node->next;
    if (node) {
        matcher->posted.count--;
        list_remove(bucket, node);
    }
    return (struct posted_receive *)node;
}

/* The unexpected queue */

static bool is_filed_under(const struct match_context *state,
                           const struct unexpected_message *message, enum match_pattern pattern)
{
    return pattern == MATCH_EXACT || (state->uses[pattern] && allows_wildcards(&message->envelope));
}

static void file_under(struct matcher *matcher, struct unexpected_message *message,
                       enum match_pattern pattern)
{
    table_add(&matcher->unexpected[pattern], &message->nodes[pattern],
              with_wildcards(message->envelope, pattern));
}

void match_add_unexpected(struct matcher *matcher, struct unexpected_message *message)
{
    struct match_context *state = find_context(matcher, message->envelope.context);
    if (!state) {
        matcher->drop(matcher, message);
        return;
    }
    list_append(&state->unexpected[envelope_subcontext(&message->envelope)],
                &message->nodes[MATCH_ANY_BOTH]);
    for (enum match_pattern pattern = MATCH_EXACT; pattern < MATCH_ANY_BOTH; pattern++)
        if (is_filed_under(state, message, pattern))
            file_under(matcher, message, pattern);
}

void match_remove_unexpected(struct matcher *matcher, struct unexpected_message *message)
{
    struct match_context *state = find_context(matcher, message->envelope.context);
    list_remove(&state->unexpected[envelope_subcontext(&message->envelope)],
                &message->nodes[MATCH_ANY_BOTH]);
    for (enum match_pattern pattern = MATCH_EXACT; pattern < MATCH_ANY_BOTH; pattern++)
        if (is_filed_under(state, message, pattern))
            table_remove(&matcher->unexpected[pattern], &message->nodes[pattern]);
}

struct unexpected_message *match_find_unexpected(struct matcher *matcher,
                                                 const struct envelope *wanted)
{
    if (matcher->unexpected[MATCH_EXACT].count == 0)
        return NULL;
    enum match_pattern pattern = pattern_of(wanted);
    struct match_context *state = find_context(matcher, wanted->context);
    if (pattern == MATCH_ANY_BOTH)
        return message_at(state->unexpected[SUBCONTEXT_P2P].first, MATCH_ANY_BOTH);
    if (pattern != MATCH_EXACT && !state->uses[pattern]) {
        state->uses[pattern] = true;
        LIST_EACH (node, &state->unexpected[SUBCONTEXT_P2P])
            file_under(matcher, message_at(node, MATCH_ANY_BOTH), pattern);
    }
    return message_at(table_find(&matcher->unexpected[pattern], *wanted), pattern);
}

struct unexpected_message *match_oldest_unexpected(const struct matcher *matcher, uint32_t context)
{
    return message_at(find_context(matcher, context)->unexpected[context % SUBCONTEXTS].first,
                      MATCH_ANY_BOTH);
}

struct unexpected_message *match_next_unexpected(const struct matcher *matcher,
                                                 const struct unexpected_message *message)
{
    return message_at(first_from(&matcher->unexpected[MATCH_EXACT],
                                 message->nodes[MATCH_EXACT].next, message->envelope),
                      MATCH_EXACT);
}

struct unexpected_message *match_next_in_context(const struct unexpected_message *message)
{
    return message_at(message->nodes[MATCH_ANY_BOTH].next, MATCH_ANY_BOTH);
}
