/* post.c - a post's key and part are stored last, and like their loads that is sequentially
 * consistent, because a writer next looks whether a reader sleeps (transport/shm/shm.c). */
#include "mpi/coll/post.h"

#include "mpi/coll/algorithm.h"
#include "mpi/coll/hierarchy.h"

enum { AREA = 1 << 8 };      /* its bit in `buffers` */
enum { CALLS_PER_POLL = 4 }; /* so that a poll's cost does not grow with the calls in flight */

/* The groups of an intercommunicator run several algorithms in one call, and the calls of a
 * bootstrap communicator share a tag. Either would need more than one key. */
static bool has_keys(const struct comm *comm)
{
    return comm->engine->user.boards && !comm->spans_jobs && !comm_is_inter(comm) &&
           comm->subcontext == SUBCONTEXT_COLLECTIVE;
}

unsigned post_traits(struct comm *comm, const struct team *team)
{
    if (team->size < 3 || !has_keys(comm))
        return 0;
    const struct hierarchy *hosts = hierarchy_of(comm, &comm->local);
    return (hosts ? team == &hosts->here : hierarchy_is_one_host(comm, team)) ? TRAIT_BOARDS : 0;
}

/* The factor is 2^64 over the golden ratio, which keeps the keys of two contexts far apart. */
static uint64_t key_of(const struct coll *c, uint32_t context)
{
    return context * UINT64_C(0x9e3779b97f4a7c15) + c->serial;
}

/* A communicator's calls take consecutive places, and the high bits say where those start. */
static unsigned place_of(uint64_t key)
{
    return (key + (key >> 58)) % BOARD_POSTS;
}

static char *payload_of(struct board *board, unsigned place, size_t length)
{
    return length <= BOARD_INLINE    ? board->posts[place].payload
           : length <= BOARD_SHORT   ? board->short_payloads[place]
           : length <= BOARD_PAYLOAD ? board->payloads[place % 8]
                                     : board->area;
}

static struct board_post *own_post(const struct coll *c)
{
    const struct boards *boards = c->comm->engine->user.boards;
    return &board_at(boards, boards->own_index)->posts[place_of(key_of(c, c->comm->context))];
}

NOINLINE static bool are_all_acknowledged(const struct boards *boards)
{
    uint32_t sum = 0;
    for (uint32_t i = 0; i < boards->count; i++)
        sum += atomic_load(&board_at(boards, i)->acknowledged[boards->own_index]);
    return sum == boards->readers;
}

static void publish(const struct coll *c, uint64_t key, size_t length)
{
    struct board_post *post = own_post(c);
    /* Whoever sees the new signature in post_peek then sees that the old key has gone. */
    atomic_store_explicit(&post->key, 0, memory_order_relaxed);
    atomic_store_explicit(&post->signature, c->signature, memory_order_release);
    atomic_store_explicit(&post->part, 0, memory_order_relaxed);
    post->length = length;
    atomic_store(&post->key, key);
}

char *post_write(struct coll *c, const struct data *data, size_t part_size, int readers)
{
    struct boards *boards = c->comm->engine->user.boards;
    uint64_t key = key_of(c, c->comm->context), bit = UINT64_C(1) << place_of(key);
    size_t length = data_size(data);
    unsigned buffer = length > BOARD_PAYLOAD ? AREA : (length > BOARD_SHORT) << place_of(key) % 8;
    /* A short post is likely to end a barrier, which is a good time to get the payloads back. */
    if ((boards->counted & bit || boards->buffers & (buffer ? buffer : ~0U) & ~AREA) &&
        are_all_acknowledged(boards)) {
        boards->counted = 0;
        boards->buffers &= AREA;
    }
    if (!c->serial || c->error || (boards->held | boards->counted) & bit ||
        boards->buffers & buffer)
        return NULL;
    boards->buffers |= buffer;
    *(readers ? &boards->counted : &boards->held) |= bit;
    boards->readers += (uint32_t)readers;
    char *payload = payload_of(board_at(boards, boards->own_index), place_of(key), length);
    if (length)
        data_pack(data, 0, payload, min_size(length, part_size));
    publish(c, key, length);
    return payload;
}

void post_write_part(struct coll *c, unsigned part)
{
    atomic_store(&own_post(c)->part, part);
}

void post_release(struct coll *c)
{
    struct boards *boards = c->comm->engine->user.boards;
    if (own_post(c)->length > BOARD_PAYLOAD) {
        boards->buffers &= ~AREA;
        atomic_exchange(&own_post(c)->key, 0); /* unlike a store, it precedes the next writes */
    } else if (c->has_given_up) {
        return;
    }
    boards->held &= ~(UINT64_C(1) << place_of(key_of(c, c->comm->context)));
}

bool post_is_intact(const struct post_watch *watch)
{
#ifndef __SANITIZE_THREAD__ /* which has no fences */
    atomic_thread_fence(memory_order_acquire);
#endif
    return atomic_load(&watch->board->posts[place_of(watch->key)].key) == watch->key;
}

static uint32_t index_of(const struct coll *c, const struct member *member)
{
    const struct peer *peer = peer_get_connected(c->comm->engine, member->peer);
    return peer->ops->board_index(peer->link);
}

static void wake_peer(const struct coll *c, int index)
{
    const struct peer *peer = peer_get_connected(c->comm->engine, index);
    peer->ops->wake(peer->link);
}

void post_wake(const struct coll *c, int rank)
{
    wake_peer(c, c->stages[c->stage].team->members[rank].peer);
}

static bool try_read(struct post_watch *watch)
{
    struct p2p_request *receive = watch->receive;
    const struct board_post *post = &watch->board->posts[place_of(watch->key)];
    if (receive->state != P2P_POSTED || atomic_load(&post->key) != watch->key ||
        atomic_load(&post->part) < watch->part)
        return false;
    match_remove_posted(&receive->request.engine->matcher, &receive->match);
    receive->signature = atomic_load(&post->signature);
    size_t length = receive->length = watch->part ? 0 : post->length;
    if (length > BOARD_PAYLOAD)
        p2p_request_complete(receive);
    else
        p2p_request_receive_whole(receive, payload_of(watch->board, place_of(watch->key), length),
                                  length);
    return watch->was_posted = true;
}

/* The transports' `poll_boards` upcall. The calls that it has looked at go to the back. */
static bool poll_boards(struct transport_user *user, bool all)
{
    struct list *watching = &engine_of_user(user)->watching;
    const struct list_node *last = watching->last;
    for (int calls = 1, read = 0;; calls++) {
        struct coll *c = CONTAINER_OF(watching->first, struct coll, in_watching);
        for (int i = 1; i < c->watch_count; i++) /* so that the cache misses overlap */
            __builtin_prefetch(&c->watches[i].board->posts[place_of(c->watches[i].key)]);
        for (int i = 0; i < c->watch_count; i++)
            read += try_read(&c->watches[i]);
        list_remove(watching, &c->in_watching);
        list_append(watching, &c->in_watching);
        if (&c->in_watching == last || (calls == CALLS_PER_POLL && !all))
            return read;
    }
}

void post_watch(struct coll *c, struct post_watch *watch, int writer, unsigned part, bool counts)
{
    watch->was_posted = false;
    if (c->has_given_up || !c->serial)
        return;
    struct engine *engine = c->comm->engine;
    const struct boards *boards = engine->user.boards;
    const struct member *member = &c->stages[c->stage].team->members[writer];
    uint32_t index = index_of(c, member);
    *watch = (struct post_watch){
        &c->slots[c->pending - 1], board_at(boards, index), key_of(c, member->context), part,
        .acknowledged = counts ? &board_at(boards, boards->own_index)->acknowledged[index] : NULL
    };
    if (c->watch_count++ == 0) {
        c->watches = watch;
        list_append(&engine->watching, &c->in_watching);
        engine->user.poll_boards = poll_boards;
    }
    try_read(watch); /* another thread may be asleep, and has not looked at this post */
}

/* A post in parts is held, and so may be one with another signature. */
void post_end_watches(struct coll *c)
{
    struct engine *engine = c->comm->engine;
    const struct post_watch *watch = c->watches;
    if (watch->acknowledged && watch->was_posted && watch->receive->signature == c->signature &&
        watch->receive->length <= BOARD_PAYLOAD)
        atomic_fetch_add_explicit(watch->acknowledged, 1, memory_order_release);
    c->watch_count = 0;
    list_remove(&engine->watching, &c->in_watching);
    if (!engine->watching.first)
        engine->user.poll_boards = NULL;
}

/* The key is inverted, so that no watch takes this for the post. */
void post_show_call(const struct coll *c)
{
    const struct boards *boards = c->comm->engine->user.boards;
    uint64_t key = key_of(c, c->comm->context);
    if (c->serial && !((boards->held | boards->counted) >> place_of(key) & 1))
        publish(c, ~key, 0);
    for (int i = 0; i < c->watch_count; i++)
        if (c->watches[i].receive->state == P2P_POSTED)
            wake_peer(c, c->watches[i].receive->match.envelope.source);
}

bool post_peek(const struct coll *c, const struct member *member, uint32_t *signature)
{
    struct engine *engine = c->comm->engine;
    if (!c->serial || !has_keys(c->comm) || !proc_is_local(engine->procs, member->peer) ||
        member->peer == engine_self(engine))
        return false;
    const struct board *board = board_at(engine->user.boards, index_of(c, member));
    uint64_t key = key_of(c, member->context);
    const struct board_post *post = &board->posts[place_of(key)];
    uint64_t found = atomic_load(&post->key);
    *signature = atomic_load(&post->signature);
    return (found == key || found == ~key) && atomic_load(&post->key) == found;
}
