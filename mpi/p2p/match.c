#include "mpi/p2p/match.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/idmap.h"

enum { CONTEXT_KIND = 1 };

struct source_queues {
    struct list posted, arrivals;
};

struct queues {
    struct source_queues *by_source; /* grown on demand */
    size_t sources;
    struct list posted_for_any, arrivals;
    uint64_t next_order;
};

/* Each entry is two `struct queues`: for point-to-point, and for collectives. */
static struct idmap contexts;

static struct queues *queues_of(uint32_t context)
{
    struct queues *pair = idmap_find(&contexts, context >> 1, CONTEXT_KIND);
    return pair ? &pair[context & CONTEXT_COLLECTIVE] : NULL;
}

COLD static void grow(struct queues *queues, size_t sources)
{
    queues->by_source = alloc_resize(queues->by_source, sources, sizeof *queues->by_source);
    memset(queues->by_source + queues->sources, 0,
           (sources - queues->sources) * sizeof *queues->by_source);
    queues->sources = sources;
}

static struct source_queues *from_source(struct queues *queues, int source)
{
    if ((size_t)source >= queues->sources)
        grow(queues, (size_t)source + 1 + queues->sources / 2);
    return &queues->by_source[source];
}

uint32_t match_open(void)
{
    return idmap_add(&contexts, CONTEXT_KIND, alloc_zeroed(2, sizeof(struct queues))) << 1;
}

void match_close(uint32_t context)
{
    struct queues *pair = queues_of(context);
    for (int i = 0; i < 2; i++) {
        LIST_EACH (node, &pair[i].arrivals)
            free(CONTAINER_OF(node, struct arrival, in_context));
        free(pair[i].by_source);
    }
    free(pair);
    idmap_remove(&contexts, context >> 1);
}

static bool tag_fits(int wanted, int tag)
{
    return wanted == tag || wanted == MPI_ANY_TAG;
}

static struct list *posted_list(struct queues *queues, int source)
{
    return source == MPI_ANY_SOURCE ? &queues->posted_for_any
                                    : &from_source(queues, source)->posted;
}

void match_post(struct posted *receive)
{
    struct queues *queues = queues_of(receive->envelope.context);
    receive->order = queues->next_order++;
    list_append(posted_list(queues, receive->envelope.source), &receive->node);
}

/* Returns the first receive in the list that fits, if it is older than `best`; or else `best`. */
static struct posted *older_fit(const struct list *list, int tag, struct posted *best)
{
    LIST_EACH (node, list) {
        struct posted *receive = CONTAINER_OF(node, struct posted, node);
        if (best && receive->order > best->order)
            break;
        if (tag_fits(receive->envelope.tag, tag))
            return receive;
    }
    return best;
}

struct posted *match_take_posted(const struct envelope *message)
{
    struct queues *queues = queues_of(message->context);
    if (!queues)
        return NULL;
    struct posted *best = older_fit(posted_list(queues, message->source), message->tag, NULL);
    best = older_fit(&queues->posted_for_any, message->tag, best);
    if (best)
        list_remove(posted_list(queues, best->envelope.source), &best->node);
    return best;
}

void match_keep(struct arrival *arrival)
{
    struct queues *queues = queues_of(arrival->envelope.context);
    if (!queues) {
        free(arrival);
        return;
    }
    list_append(&from_source(queues, arrival->envelope.source)->arrivals, &arrival->in_source);
    list_append(&queues->arrivals, &arrival->in_context);
}

struct arrival *match_find_arrival(const struct envelope *wanted, struct list_node **seen)
{
    struct queues *queues = queues_of(wanted->context);
    bool any = wanted->source == MPI_ANY_SOURCE;
    struct list *list = any ? &queues->arrivals : &from_source(queues, wanted->source)->arrivals;
    for (struct list_node *node; (node = *seen ? (*seen)->next : list->first); *seen = node) {
        struct arrival *arrival = any ? CONTAINER_OF(node, struct arrival, in_context)
                                      : CONTAINER_OF(node, struct arrival, in_source);
        if (tag_fits(wanted->tag, arrival->envelope.tag))
            return arrival;
    }
    return NULL;
}

void match_remove_arrival(struct arrival *arrival)
{
    struct queues *queues = queues_of(arrival->envelope.context);
    list_remove(&from_source(queues, arrival->envelope.source)->arrivals, &arrival->in_source);
    list_remove(&queues->arrivals, &arrival->in_context);
}
