#include "mpi/engine/match.h"

#include <mpi.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/idmap.h"

enum { CONTEXT_KIND = 1, FIRST_BUCKETS = 64, TAG_RUN = 64 };
enum pattern { EXACT, ANY_TAG, ANY_SOURCE, ANY_BOTH, PATTERNS };

/* Entries with one key are in one bucket, oldest first. */
struct table {
    struct list *buckets;
    size_t size, count;
    enum pattern pattern;   /* what an entry's key leaves out */
    size_t envelope_offset; /* from an entry's node */
};

struct context {
    struct list arrivals[SUBCONTEXTS]; /* the file for ANY_BOTH */
    bool files_under[PATTERNS];
};

#define ARRIVALS_BY(which)                                                                         \
    [which] = { .pattern = (which),                                                                \
                .envelope_offset = offsetof(struct unexpected_message, envelope) -                 \
                                   offsetof(struct unexpected_message, nodes[which]) }

static struct idmap contexts;
static struct table receives = { .envelope_offset = offsetof(struct posted_receive, envelope) };
static struct table arrivals[] = { ARRIVALS_BY(EXACT), ARRIVALS_BY(ANY_TAG),
                                   ARRIVALS_BY(ANY_SOURCE) };
static size_t receives_with[PATTERNS], wildcard_receives;
static uint64_t next_order;

/* Hash tables */

static inline struct envelope widened(struct envelope envelope, enum pattern pattern)
{
    return (struct envelope){ envelope.context,
                              pattern & ANY_SOURCE ? MPI_ANY_SOURCE : envelope.source,
                              pattern & ANY_TAG ? MPI_ANY_TAG : envelope.tag };
}

static inline bool is_same(struct envelope a, struct envelope b)
{
    return a.tag == b.tag && a.source == b.source && a.context == b.context;
}

static inline struct envelope key_of(const struct table *table, const struct list_node *node)
{
    return widened(*(const struct envelope *)((const char *)node + table->envelope_offset),
                   table->pattern);
}

/* Neighbouring tags get neighbouring buckets, which is kinder to the cache. */
static inline struct list *bucket_of(const struct table *table, struct envelope key)
{
    uint64_t mixed = ((uint64_t)key.context * 0x9e3779b1U + (uint32_t)key.source) * 0x85ebca77U +
                     (uint32_t)key.tag / TAG_RUN;
    size_t hash =
        (size_t)(mixed * UINT64_C(0x9e3779b97f4a7c15) >> 32) + (uint32_t)key.tag % TAG_RUN;
    return &table->buckets[hash & (table->size - 1)];
}

COLD static void grow(struct table *table)
{
    struct table old = *table;
    table->size = old.size ? 4 * old.size : FIRST_BUCKETS;
    table->buckets = alloc_zeroed(table->size, sizeof *table->buckets);
    for (size_t i = 0; i < old.size; i++)
        LIST_EACH (node, &old.buckets[i])
            list_append(bucket_of(table, key_of(table, node)), node);
    free(old.buckets);
}

static inline void table_add(struct table *table, struct list_node *node, struct envelope key)
{
    if (UNLIKELY(table->count++ == table->size))
        grow(table);
    list_append(bucket_of(table, key), node);
}

static inline void table_remove(struct table *table, struct list_node *node)
{
    table->count--;
    list_remove(bucket_of(table, key_of(table, node)), node);
}

static inline struct list_node *first_from(const struct table *table, struct list_node *node,
                                           struct envelope key)
{
    while (node && !is_same(key_of(table, node), key))
        node = node->next;
    return node;
}

static inline struct list_node *table_find(const struct table *table, struct envelope key)
{
    return table->count ? first_from(table, bucket_of(table, key)->first, key) : NULL;
}

static void table_clear(struct table *table)
{
    free(table->buckets);
    table->buckets = NULL;
    table->size = table->count = 0;
}

/* Contexts */

static struct context *context_of(const struct envelope *envelope)
{
    return idmap_find(&contexts, envelope->context / SUBCONTEXTS, CONTEXT_KIND);
}

static bool has_wildcards(const struct envelope *envelope)
{
    return envelope->context % SUBCONTEXTS == SUBCONTEXT_P2P;
}

static struct unexpected_message *arrival_at(struct list_node *node, enum pattern pattern)
{
    return node ? (struct unexpected_message *)(node - pattern) : NULL;
}

uint32_t match_open_context(void)
{
    return idmap_add(&contexts, CONTEXT_KIND, alloc_zeroed(1, sizeof(struct context))) *
           SUBCONTEXTS;
}

bool match_context_is_open(uint32_t context)
{
    return context_of(&(struct envelope){ .context = context }) != NULL;
}

void match_close_context(uint32_t id)
{
    struct context *context = context_of(&(struct envelope){ .context = id });
    for (int subcontext = 0; subcontext < SUBCONTEXTS; subcontext++) {
        LIST_EACH (node, &context->arrivals[subcontext]) {
            match_remove_unexpected(arrival_at(node, ANY_BOTH));
            free(arrival_at(node, ANY_BOTH));
        }
    }
    free(context);
    idmap_remove(&contexts, id / SUBCONTEXTS);
}

void match_reset(void)
{
    for (uint32_t i = 0; i < contexts.count; i++)
        if (contexts.slots[i].kind == CONTEXT_KIND)
            match_close_context(contexts.slots[i].id * SUBCONTEXTS);
    idmap_free(&contexts);
    table_clear(&receives);
    for (size_t i = 0; i < COUNT_OF(arrivals); i++)
        table_clear(&arrivals[i]);
}

/* Receives */

static enum pattern pattern_of(const struct envelope *wanted)
{
    if (!has_wildcards(wanted))
        return EXACT;
    return (wanted->source == MPI_ANY_SOURCE) * ANY_SOURCE + (wanted->tag == MPI_ANY_TAG) * ANY_TAG;
}

static inline void count_wildcards(const struct posted_receive *receive, int change)
{
    enum pattern pattern = pattern_of(&receive->envelope);
    if (pattern != EXACT) {
        receives_with[pattern] += (size_t)change;
        wildcard_receives += (size_t)change;
    }
}

void match_post(struct posted_receive *receive)
{
    receive->order = next_order++;
    receive->is_waiting = true;
    count_wildcards(receive, 1);
    table_add(&receives, &receive->node, receive->envelope);
}

void match_withdraw(struct posted_receive *receive)
{
    receive->is_waiting = false;
    count_wildcards(receive, -1);
    table_remove(&receives, &receive->node);
}

bool match_has_posted(void)
{
    return receives.count;
}

void match_each_posted(void (*visit)(struct posted_receive *receive, void *context), void *context)
{
    for (size_t i = 0; i < receives.size; i++)
        LIST_EACH (node, &receives.buckets[i])
            visit((struct posted_receive *)node, context);
}

NOINLINE static struct posted_receive *take_any_fit(const struct envelope *message)
{
    struct posted_receive *oldest = (struct posted_receive *)table_find(&receives, *message);
    for (enum pattern pattern = ANY_TAG; pattern < PATTERNS; pattern++) {
        struct posted_receive *fit =
            receives_with[pattern]
                ? (struct posted_receive *)table_find(&receives, widened(*message, pattern))
                : NULL;
        if (fit && (!oldest || fit->order < oldest->order))
            oldest = fit;
    }
    if (oldest)
        match_withdraw(oldest);
    return oldest;
}

struct posted_receive *match_take_posted(const struct envelope *message)
{
    if (wildcard_receives && has_wildcards(message))
        return take_any_fit(message);
    if (!receives.count)
        return NULL;
    struct list *bucket = bucket_of(&receives, *message);
    struct list_node *node = bucket->first;
    while (node && !is_same(((struct posted_receive *)node)->envelope, *message))
        node = node->next;
    if (node) {
        ((struct posted_receive *)node)->is_waiting = false;
        receives.count--;
        list_remove(bucket, node);
    }
    return (struct posted_receive *)node;
}

/* Arrivals */

static bool is_filed_under(const struct context *context,
                           const struct unexpected_message *unexpected, enum pattern pattern)
{
    return pattern == EXACT ||
           (context->files_under[pattern] && has_wildcards(&unexpected->envelope));
}

void match_add_unexpected(struct unexpected_message *unexpected)
{
    struct context *context = context_of(&unexpected->envelope);
    if (!context) {
        free(unexpected);
        return;
    }
    list_append(&context->arrivals[unexpected->envelope.context % SUBCONTEXTS],
                &unexpected->nodes[ANY_BOTH]);
    for (enum pattern pattern = EXACT; pattern < ANY_BOTH; pattern++)
        if (is_filed_under(context, unexpected, pattern))
            table_add(&arrivals[pattern], &unexpected->nodes[pattern],
                      widened(unexpected->envelope, pattern));
}

void match_remove_unexpected(struct unexpected_message *unexpected)
{
    struct context *context = context_of(&unexpected->envelope);
    list_remove(&context->arrivals[unexpected->envelope.context % SUBCONTEXTS],
                &unexpected->nodes[ANY_BOTH]);
    for (enum pattern pattern = EXACT; pattern < ANY_BOTH; pattern++)
        if (is_filed_under(context, unexpected, pattern))
            table_remove(&arrivals[pattern], &unexpected->nodes[pattern]);
}

struct unexpected_message *match_find_unexpected(const struct envelope *wanted)
{
    if (arrivals[EXACT].count == 0)
        return NULL;
    enum pattern pattern = pattern_of(wanted);
    struct context *context = context_of(wanted);
    if (pattern == ANY_BOTH)
        return arrival_at(context->arrivals[SUBCONTEXT_P2P].first, ANY_BOTH);
    if (pattern != EXACT && !context->files_under[pattern]) {
        context->files_under[pattern] = true;
        LIST_EACH (node, &context->arrivals[SUBCONTEXT_P2P])
            table_add(&arrivals[pattern], &arrival_at(node, ANY_BOTH)->nodes[pattern],
                      widened(arrival_at(node, ANY_BOTH)->envelope, pattern));
    }
    return arrival_at(table_find(&arrivals[pattern], *wanted), pattern);
}

struct unexpected_message *match_next_unexpected(const struct unexpected_message *unexpected)
{
    return arrival_at(
        first_from(&arrivals[EXACT], unexpected->nodes[EXACT].next, unexpected->envelope), EXACT);
}
