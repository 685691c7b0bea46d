#include "mpi/engine/unexpected.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/engine/credit.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/engine/rendezvous.h"

/* Each prefetch takes a request, so only this many run at once. */
enum { MOST_PREFETCHES = 256 };

/* The payload of an unexpected message that came as an RTS. A flood may leave very many, so it
 * keeps only as much of the offer as is used. */
struct unexpected_rts {
    struct list_node in_list;  /* the engine's `to_prefetch`, and later its `prefetching` */
    char *data;                /* NULL until a prefetch starts */
    struct prefetch *prefetch; /* NULL unless one is running */
    int peer;
    uint32_t id;
    bool is_unanswered; /* it is in the engine's `unanswered` tree */
    bool is_bufferable; /* while it is unanswered, it is in `to_prefetch` */
    uint8_t offer_length;
    unsigned char offer[];
};

struct prefetch {
    struct request request; /* the parent of `transfer`, so that it ends outside any upcall */
    struct p2p_request transfer;
    struct unexpected_message *message;
    struct p2p_request *receive; /* the program's, if it has matched meanwhile */
    bool is_discarded;
};

static struct unexpected_rts *rts_of(struct unexpected_message *message)
{
    ASSERT(message->is_rts);
    return (struct unexpected_rts *)message->payload;
}

static struct unexpected_message *message_of(struct unexpected_rts *rts)
{
    return CONTAINER_OF((void *)rts, struct unexpected_message, payload);
}

/* What the message takes of the budget. An RTS alone takes none, since its sender pays as much for
 * the request, and since it must not hold up other senders' short messages. */
static size_t cost_of(struct unexpected_message *message)
{
    if (!message->is_rts)
        return message->length + CREDIT_OVERHEAD;
    return rts_of(message)->data ? message->length + CREDIT_OVERHEAD + sizeof(struct unexpected_rts)
                                 : 0;
}

static void release(struct engine *engine, struct unexpected_message *message)
{
    engine->budget.held -= cost_of(message);
    if (message->is_rts)
        free(rts_of(message)->data);
    free(message);
}

/* The RTSs that are in the queue and have had no answer */

static int compare_ids(const void *first, const void *second)
{
    const struct unexpected_rts *a = first, *b = second;
    if (a->peer != b->peer)
        return a->peer - b->peer;
    return (a->id > b->id) - (a->id < b->id);
}

static void forget_unanswered(struct engine *engine, struct unexpected_rts *rts)
{
    if (!rts->is_unanswered)
        return;
    rts->is_unanswered = false;
    tdelete(rts, &engine->unexpected.unanswered, compare_ids);
    if (rts->is_bufferable)
        list_remove(&engine->unexpected.to_prefetch, &rts->in_list);
}

/* Arriving */

static struct unexpected_message *create(const struct peer *peer, struct envelope envelope,
                                         uint32_t signature, size_t length, size_t payload_size)
{
    struct unexpected_message *message = alloc_resize(NULL, 1, sizeof *message + payload_size);
    message->envelope = envelope;
    message->peer = peer->index;
    message->length = length;
    message->signature = signature;
    message->is_rts = false;
    engine_counts.unexpected++;
    return message;
}

void unexpected_add_eager(struct peer *peer, struct envelope envelope, uint32_t signature,
                          const void *payload, size_t length)
{
    struct unexpected_message *message = create(peer, envelope, signature, length, length);
    if (length)
        memcpy(message->payload, payload, length);
    peer->engine->budget.held += cost_of(message);
    match_add_unexpected(&peer->engine->matcher, message);
}

bool unexpected_add_rts(struct peer *peer, struct envelope envelope, uint32_t signature,
                        const struct rendezvous_payload *payload, bool is_bufferable)
{
    struct engine *engine = peer->engine;
    struct unexpected_message *message =
        create(peer, envelope, signature, payload->length,
               sizeof(struct unexpected_rts) + payload->descriptor.length);
    message->is_rts = true;
    struct unexpected_rts *rts = rts_of(message);
    *rts = (struct unexpected_rts){ .peer = peer->index,
                                    .id = payload->request,
                                    .is_unanswered = true,
                                    .is_bufferable = is_bufferable,
                                    .offer_length = payload->descriptor.length };
    memcpy(rts->offer, payload->descriptor.bytes, rts->offer_length);
    struct unexpected_rts **filed = tsearch(rts, &engine->unexpected.unanswered, compare_ids);
    if (!filed)
        message_fatal("out of memory");
    if (*filed != rts) {
        free(message);
        return false;
    }
    if (is_bufferable)
        list_append(&engine->unexpected.to_prefetch, &rts->in_list);
    match_add_unexpected(&engine->matcher, message);
    return true;
}

/* Leaving */

/* Starts the rendezvous, and returns the sender. */
static struct peer *answer(struct engine *engine, struct p2p_request *req,
                           struct unexpected_rts *rts)
{
    struct peer *peer = peer_get(engine, rts->peer);
    struct rendezvous_payload payload = { message_of(rts)->length,
                                          rts->id,
                                          { rts->offer_length, "" } };
    memcpy(payload.descriptor.bytes, rts->offer, rts->offer_length);
    rendezvous_start_receive(req, peer, &payload);
    return peer;
}

void unexpected_take(struct engine *engine, struct unexpected_message *message)
{
    match_remove_unexpected(&engine->matcher, message);
    if (message->is_rts)
        forget_unanswered(engine, rts_of(message));
}

void unexpected_receive(struct engine *engine, struct p2p_request *req, struct data data,
                        struct unexpected_message *message)
{
    struct unexpected_rts *rts = message->is_rts ? rts_of(message) : NULL;
    p2p_request_begin(engine, req, data, message->envelope, true);
    req->signature = message->signature;
    gpu_transfer_begin(req);
    if (rts && rts->prefetch) {
        req->state = P2P_AWAITING_PREFETCH;
        rts->prefetch->receive = req;
        return;
    }
    if (rts && !rts->data)
        peer_flush(answer(engine, req, rts));
    else
        p2p_request_receive_whole(req, rts ? rts->data : message->payload, message->length);
    release(engine, message);
    /* A receiver that works through a long queue may not poll for a long time. */
    if (UNLIKELY(engine->unexpected.to_prefetch.first) && unexpected_start_prefetches(engine))
        peer_flush_all(engine);
}

/* Nobody will receive the message, but a short send must still complete. So its CTS asks for none
 * of the data. */
void unexpected_discard(struct engine *engine, struct unexpected_message *message)
{
    struct unexpected_rts *rts = message->is_rts ? rts_of(message) : NULL;
    if (rts && rts->prefetch) {
        rts->prefetch->is_discarded = true;
        return;
    }
    if (rts && rts->is_bufferable && !rts->data && !engine->is_closing) {
        struct frame_header cts = { FRAME_CTS, .request = rts->id, .result = BULK_PULLED };
        peer_enqueue_control(peer_get(engine, message->peer), cts, 0);
    }
    release(engine, message);
}

void unexpected_on_drop(struct matcher *matcher, struct unexpected_message *message)
{
    struct engine *engine = CONTAINER_OF(matcher, struct engine, matcher);
    if (message->is_rts)
        forget_unanswered(engine, rts_of(message));
    unexpected_discard(engine, message);
}

bool unexpected_cancel(struct peer *peer, uint32_t id)
{
    struct unexpected_rts key = { .peer = peer->index, .id = id };
    struct unexpected_rts **found = tfind(&key, &peer->engine->unexpected.unanswered, compare_ids);
    if (!found)
        return false;
    struct unexpected_message *message = message_of(*found);
    unexpected_take(peer->engine, message);
    release(peer->engine, message);
    return true;
}

/* Prefetching */

static void end_prefetch(struct engine *engine, struct prefetch *prefetch)
{
    struct unexpected_rts *rts = rts_of(prefetch->message);
    list_remove(&engine->unexpected.prefetching, &rts->in_list);
    engine->unexpected.prefetch_count--;
    rts->prefetch = NULL;
    if (prefetch->receive || prefetch->is_discarded)
        release(engine, prefetch->message);
    free(prefetch);
}

static void on_prefetched(struct request *request)
{
    struct prefetch *prefetch = (struct prefetch *)request;
    if (prefetch->receive)
        p2p_request_receive_whole(prefetch->receive, rts_of(prefetch->message)->data,
                                  prefetch->message->length);
    end_prefetch(request->engine, prefetch);
}

static void start_prefetch(struct engine *engine, struct unexpected_rts *rts)
{
    static const struct request_kind kind = { .advance = on_prefetched };
    struct unexpected_message *message = message_of(rts);
    forget_unanswered(engine, rts);
    list_append(&engine->unexpected.prefetching, &rts->in_list);
    engine->unexpected.prefetch_count++;
    rts->data = alloc_resize(NULL, 1, message->length + 1);
    engine->budget.held += cost_of(message);

    struct prefetch *prefetch = rts->prefetch = alloc_zeroed(1, sizeof *prefetch);
    prefetch->request = (struct request){ .engine = engine, .kind = &kind };
    prefetch->message = message;
    p2p_request_begin(engine, &prefetch->transfer, data_of_bytes(rts->data, message->length),
                      message->envelope, true);
    answer(engine, &prefetch->transfer, rts);
    ASSERT(!prefetch->transfer.request.done); /* its CTS is only queued */
    request_add_child(&prefetch->request, &prefetch->transfer.request);
}

bool unexpected_start_prefetches(struct engine *engine)
{
    bool has_started = false;
    for (struct list_node *first; (first = engine->unexpected.to_prefetch.first) &&
                                  engine->budget.held < engine->budget.limit &&
                                  engine->unexpected.prefetch_count < MOST_PREFETCHES;
         has_started = true)
        start_prefetch(engine, CONTAINER_OF(first, struct unexpected_rts, in_list));
    return has_started;
}

void unexpected_end_prefetches(struct engine *engine)
{
    LIST_EACH (node, &engine->unexpected.prefetching)
        end_prefetch(engine, CONTAINER_OF(node, struct unexpected_rts, in_list)->prefetch);
}
