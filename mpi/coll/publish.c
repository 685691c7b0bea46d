/* publish.c - an entry's key and part are stored last, and like their loads that is sequentially
 * consistent, because a writer next looks whether a reader sleeps (transport/shm/shm.c). */
#include "mpi/coll/publish.h"

#include "mpi/coll/algorithm.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/core/profile.h"

enum { AREA = 1 << 8 };      /* its bit in `buffers` */
enum { CALLS_PER_POLL = 4 }; /* so that a poll's cost does not grow with the calls in flight */

/* The groups of an intercommunicator run several algorithms in one call, and the calls of a
 * bootstrap communicator share a tag. Either would need more than one key. */
static bool has_keys(const struct comm *comm)
{
    return comm->engine->user.outboxes && !comm->spans_jobs && !comm_is_inter(comm) &&
           comm->subcontext == SUBCONTEXT_COLLECTIVE;
}

unsigned publish_traits(struct comm *comm, const struct team *team)
{
    if (team->size < OUTBOX_FEWEST_RANKS || !has_keys(comm))
        return 0;
    const struct hierarchy *hosts = hierarchy_of(comm, &comm->local);
    return (hosts ? team == &hosts->here : hierarchy_is_one_host(comm, team)) ? TRAIT_OUTBOXES : 0;
}

/* The factor is 2^64 over the golden ratio, which keeps the keys of two contexts far apart. */
static uint64_t key_of(const struct coll *c, uint32_t context)
{
    return context * UINT64_C(0x9e3779b97f4a7c15) + c->serial;
}

/* A communicator's calls take consecutive places, and the high bits say where those start. */
static unsigned place_of(uint64_t key)
{
    return (key + (key >> 58)) % OUTBOX_ENTRIES;
}

static char *payload_of(struct outbox *outbox, unsigned place, size_t length)
{
    return length <= OUTBOX_INLINE    ? outbox->entries[place].payload
           : length <= OUTBOX_SHORT   ? outbox->short_payloads[place]
           : length <= OUTBOX_PAYLOAD ? outbox->payloads[place % 8]
                                      : outbox->area;
}

static struct outbox_entry *own_entry(const struct coll *c)
{
    const struct outboxes *outboxes = c->comm->engine->user.outboxes;
    return &outbox_at(outboxes, outboxes->own_index)
                ->entries[place_of(key_of(c, c->comm->context))];
}

NOINLINE static bool are_all_acknowledged(const struct outboxes *outboxes)
{
    uint32_t sum = 0;
    for (uint32_t i = 0; i < outboxes->count; i++)
        sum += atomic_load(&outbox_at(outboxes, i)->acknowledged[outboxes->own_index]);
    return sum == outboxes->readers;
}

static void publish(const struct coll *c, uint64_t key, size_t length)
{
    struct outbox_entry *entry = own_entry(c);
    /* Whoever sees the new signature in publish_peek then sees that the old key has gone. */
    atomic_store_explicit(&entry->key, 0, memory_order_relaxed);
    atomic_store_explicit(&entry->signature, c->signature, memory_order_release);
    atomic_store_explicit(&entry->part, 0, memory_order_relaxed);
    entry->length = length;
    atomic_store(&entry->key, key);
}

char *publish_data(struct coll *c, const struct data *data, size_t part_size, int readers)
{
    struct outboxes *outboxes = c->comm->engine->user.outboxes;
    uint64_t key = key_of(c, c->comm->context), bit = UINT64_C(1) << place_of(key);
    size_t length = data_size(data);
    unsigned buffer = length > OUTBOX_PAYLOAD ? AREA : (length > OUTBOX_SHORT) << place_of(key) % 8;
    /* A short entry is likely to end a barrier, which is a good time to get the payloads back. */
    if ((outboxes->counted & bit || outboxes->buffers & (buffer ? buffer : ~0U) & ~AREA) &&
        are_all_acknowledged(outboxes)) {
        outboxes->counted = 0;
        outboxes->buffers &= AREA;
    }
    if (!c->serial || c->error || (outboxes->held | outboxes->counted) & bit ||
        outboxes->buffers & buffer)
        return NULL;
    outboxes->buffers |= buffer;
    *(readers ? &outboxes->counted : &outboxes->held) |= bit;
    outboxes->readers += (uint32_t)readers;
    char *payload = payload_of(outbox_at(outboxes, outboxes->own_index), place_of(key), length);
    if (length)
        data_pack(data, 0, payload, min_size(length, part_size));
    profile_note_message("shm", length);
    publish(c, key, length);
    return payload;
}

void publish_part(struct coll *c, unsigned part)
{
    atomic_store(&own_entry(c)->part, part);
}

void publish_release(struct coll *c)
{
    struct outboxes *outboxes = c->comm->engine->user.outboxes;
    if (own_entry(c)->length > OUTBOX_PAYLOAD) {
        outboxes->buffers &= ~AREA;
        atomic_exchange(&own_entry(c)->key, 0); /* unlike a store, it precedes the next writes */
    } else if (c->has_given_up) {
        return;
    }
    outboxes->held &= ~(UINT64_C(1) << place_of(key_of(c, c->comm->context)));
}

bool publish_is_intact(const struct publish_watch *watch)
{
#ifndef __SANITIZE_THREAD__ /* which has no fences */
    atomic_thread_fence(memory_order_acquire);
#endif
    return atomic_load(&watch->outbox->entries[place_of(watch->key)].key) == watch->key;
}

static uint32_t index_of(const struct coll *c, const struct member *member)
{
    const struct peer *peer = peer_get_connected(c->comm->engine, member->peer);
    return peer->ops->outbox_index(peer->link);
}

static void wake_peer(const struct coll *c, int index)
{
    const struct peer *peer = peer_get_connected(c->comm->engine, index);
    peer->ops->wake(peer->link);
}

void publish_wake(const struct coll *c, int rank)
{
    wake_peer(c, c->stages[c->stage].team->members[rank].peer);
}

static bool try_read(struct publish_watch *watch)
{
    struct p2p_request *receive = watch->receive;
    const struct outbox_entry *entry = &watch->outbox->entries[place_of(watch->key)];
    if (receive->state != P2P_POSTED || atomic_load(&entry->key) != watch->key ||
        atomic_load(&entry->part) < watch->part)
        return false;
    receive->request.engine->entries_read++;
    match_remove_posted(&receive->request.engine->matcher, &receive->match);
    receive->signature = atomic_load(&entry->signature);
    size_t length = receive->length = watch->part ? 0 : entry->length;
    if (length > OUTBOX_PAYLOAD)
        p2p_request_complete(receive);
    else
        p2p_request_receive_whole(receive, payload_of(watch->outbox, place_of(watch->key), length),
                                  length);
    return watch->was_published = true;
}

/* The transports' `poll_outboxes` upcall. The calls that it has looked at go to the back. */
static bool poll_outboxes(struct transport_user *user, bool all)
{
    struct list *watching = &engine_of_user(user)->watching;
    const struct list_node *last = watching->last;
    for (int calls = 1, read = 0;; calls++) {
        struct coll *c = CONTAINER_OF(watching->first, struct coll, in_watching);
        for (int i = 1; i < c->watch_count; i++) /* so that the cache misses overlap */
            __builtin_prefetch(&c->watches[i].outbox->entries[place_of(c->watches[i].key)]);
        for (int i = 0; i < c->watch_count; i++)
            read += try_read(&c->watches[i]);
        list_remove(watching, &c->in_watching);
        list_append(watching, &c->in_watching);
        if (&c->in_watching == last || (calls == CALLS_PER_POLL && !all))
            return read;
    }
}

void publish_watch(struct coll *c, struct publish_watch *watch, int writer, unsigned part,
                   bool counts)
{
    watch->was_published = false;
    if (c->has_given_up || !c->serial)
        return;
    struct engine *engine = c->comm->engine;
    const struct outboxes *outboxes = engine->user.outboxes;
    const struct member *member = &c->stages[c->stage].team->members[writer];
    uint32_t index = index_of(c, member);
    *watch = (struct publish_watch){
        &c->slots[c->pending - 1], outbox_at(outboxes, index), key_of(c, member->context), part,
        .acknowledged =
            counts ? &outbox_at(outboxes, outboxes->own_index)->acknowledged[index] : NULL
    };
    if (c->watch_count++ == 0) {
        c->watches = watch;
        list_append(&engine->watching, &c->in_watching);
        engine->user.poll_outboxes = poll_outboxes;
    }
    try_read(watch); /* another thread may be asleep, and has not looked at this entry */
}

/* An entry in parts is held, and so may be one with another signature. */
void publish_end_watches(struct coll *c)
{
    struct engine *engine = c->comm->engine;
    const struct publish_watch *watch = c->watches;
    if (watch->acknowledged && watch->was_published && watch->receive->signature == c->signature &&
        watch->receive->length <= OUTBOX_PAYLOAD)
        atomic_fetch_add_explicit(watch->acknowledged, 1, memory_order_release);
    c->watch_count = 0;
    list_remove(&engine->watching, &c->in_watching);
    if (!engine->watching.first)
        engine->user.poll_outboxes = NULL;
}

/* The key is inverted, so that no watch takes this for the entry. */
void publish_show_call(const struct coll *c)
{
    const struct outboxes *outboxes = c->comm->engine->user.outboxes;
    uint64_t key = key_of(c, c->comm->context);
    if (c->serial && !((outboxes->held | outboxes->counted) >> place_of(key) & 1))
        publish(c, ~key, 0);
    for (int i = 0; i < c->watch_count; i++)
        if (c->watches[i].receive->state == P2P_POSTED)
            wake_peer(c, c->watches[i].receive->match.envelope.source);
}

bool publish_peek(const struct coll *c, const struct member *member, uint32_t *signature)
{
    struct engine *engine = c->comm->engine;
    if (!c->serial || !has_keys(c->comm) || !proc_is_local(engine->procs, member->peer) ||
        member->peer == engine_self(engine))
        return false;
    const struct outbox *outbox = outbox_at(engine->user.outboxes, index_of(c, member));
    uint64_t key = key_of(c, member->context);
    const struct outbox_entry *entry = &outbox->entries[place_of(key)];
    uint64_t found = atomic_load(&entry->key);
    *signature = atomic_load(&entry->signature);
    return (found == key || found == ~key) && atomic_load(&entry->key) == found;
}
