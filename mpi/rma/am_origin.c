#include "mpi/rma/am_origin.h"

#include "mpi/datatype/flattened_type.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/progress.h"
#include "mpi/p2p/buffered.h"
#include "mpi/p2p/p2p.h"
#include "mpi/rma/am_protocol.h"

enum {
    HEADER_OVERHEAD = 512,     /* about what a queued header takes beyond its data, at either end */
    MAX_UNCONFIRMED = 1 << 20, /* the bytes in one of throttle's batches */
};

/* An operation that is not locally complete at once, since it sends long data or gets a reply. */
struct am_request {
    struct request request;
    struct window_rank *target;
    struct p2p_request body, reply; /* its children; one that is not used has no datatype */
    struct rma_answer answer;       /* the reply to a control message */
};

static void finish(struct request *request)
{
    struct am_request *req = (struct am_request *)request;
    struct win *win = (struct win *)request->owner;
    /* Operations on no bytes are never sent, so an empty reply means a failure. */
    if (req->reply.data.type && req->reply.length == 0)
        req->answer.error = MPI_ERR_RMA_RANGE;
    if (req->answer.error != MPI_SUCCESS)
        win->error = (int)req->answer.error;
    if (req->answer.delay_ns)
        req->target->lock_delay_ns = req->answer.delay_ns;
    ASSERT(req->target->in_flight > 0);
    req->target->in_flight--;
    request_complete(request);
}

static int destroy(struct request *request)
{
    struct am_request *req = (struct am_request *)request;
    object_release(req->body.data.type);
    object_release(req->reply.data.type);
    return request_deallocate(request);
}

/* The request cannot complete until end_request, so its children are added in between. */
static struct am_request *begin_request(struct win *win, int rank)
{
    static const struct request_kind kind = { .advance = finish, .destroy = destroy };
    struct am_request *req = request_create(win->comm->engine, sizeof *req, &kind, win);
    req->target = &win->ranks[rank];
    req->target->in_flight++;
    request_hold(&req->request);
    return req;
}

static void expect_reply(struct am_request *req, struct comm *comm, int rank, enum window_tag tag,
                         struct data into)
{
    object_retain(into.type);
    p2p_start_receive(&req->reply, into, rank, tag, comm);
    request_add_child(&req->request, &req->reply.request);
}

static void end_request(struct am_request *req, struct request **out)
{
    request_release_hold(&req->request);
    if (out)
        *out = &req->request;
    else
        (void)request_free(&req->request); /* it has no callback to fail */
}

static void send_copy(struct win *win, int rank, enum window_tag tag, const void *bytes,
                      size_t length)
{
    struct send_args send =
        protocol_send_args(win->comm, rank, SUBCONTEXT_P2P, tag, data_of_bytes(bytes, length));
    buffered_send_own(&send);
}

/* Sends the header with any inline data, and then any flattened type. Both are sent from copies. */
static void send_header(struct win *win, int rank, const struct rma_op *op)
{
    struct rma_message message;
    const struct data *target = &op->target;
    struct buffer flattened = { 0 };
    bool is_contiguous = data_is_contiguous(target);
    if (!is_contiguous)
        flattened_type_write(target->type, &flattened);
    message.header = (struct rma_header){
        .kind = op->kind,
        .reduction = op->reduction ? (uint16_t)handle_toint(op->reduction->object.handle) : 0,
        .basic = op->basic ? (uint16_t)handle_toint(op->basic->object.handle) : 0,
        .length = data_size(&op->origin),
        .type_length = buffer_length(&flattened),
        .offset = (MPI_Aint)(is_contiguous ? data_bytes(target) : target->base),
        .count = is_contiguous ? (MPI_Count)data_size(target) : target->count,
    };
    size_t inline_length = message.header.length <= RMA_MAX_INLINE ? message.header.length : 0;
    data_pack(&op->origin, 0, message.data, inline_length);
    win->ranks[rank].unconfirmed += HEADER_OVERHEAD + inline_length + buffer_length(&flattened);
    send_copy(win, rank, TAG_HEADER, &message, sizeof message.header + inline_length);
    if (!is_contiguous)
        send_copy(win, rank, TAG_BODY, buffer_bytes(&flattened), buffer_length(&flattened));
    buffer_free(&flattened);
}

/* Nothing answers a put, so an origin could queue any number of them ahead of a slow server. To
 * bound that memory, it sends a flush after each batch, and first waits for the previous flush. */
static void throttle(struct win *win, int rank)
{
    struct window_rank *target = &win->ranks[rank];
    for (struct progress_waiter waiter = { 0 };
         target->unconfirmed > MAX_UNCONFIRMED && target->in_flight;)
        progress_wait(win->comm->engine, &waiter);
    if (target->unconfirmed > MAX_UNCONFIRMED)
        am_origin_send_control(win, rank, RMA_FLUSH);
}

void am_origin_send_op(struct win *win, int rank, const struct rma_op *op, struct request **out)
{
    ASSERT(!win->shm_locks && op->kind < RMA_FLUSH && data_size(&op->target) > 0);
    send_header(win, rank, op);
    bool has_body = data_size(&op->origin) > RMA_MAX_INLINE;
    bool has_reply = rma_op_fetches(op);
    win->ranks[rank].needs_flush |= !has_reply; /* a reply proves remote completion by itself */
    if (has_body || has_reply) {
        struct am_request *req = begin_request(win, rank);
        if (has_reply)
            expect_reply(req, win->comm, rank, TAG_REPLY, op->result);
        if (has_body) {
            object_retain(op->origin.type);
            p2p_start_send(&req->body, op->origin, rank, TAG_BODY, win->comm, false);
            request_add_child(&req->request, &req->body.request);
        }
        end_request(req, out);
    }
    /* Move queued sends along, since an epoch may go on for long without any other poll. */
    if (!peer_queues_are_empty(win->comm->engine) || win->comm->engine->abandoned_sends)
        progress_poll(win->comm->engine);
    throttle(win, rank);
}

static void expect_answer(struct win *win, int rank, enum window_tag tag)
{
    struct am_request *req = begin_request(win, rank);
    expect_reply(req, win->comm, rank, tag, data_of_bytes(&req->answer, sizeof req->answer));
    end_request(req, NULL);
}

void am_origin_send_control(struct win *win, int rank, enum rma_kind kind)
{
    ASSERT(!win->shm_locks && kind >= RMA_FLUSH);
    win->ranks[rank].unconfirmed = 0;
    expect_answer(win, rank, kind >= RMA_LOCK_SHARED ? TAG_GRANT : TAG_REPLY);
    send_copy(win, rank, TAG_HEADER, &(struct rma_header){ .kind = kind },
              sizeof(struct rma_header));
}

void am_origin_lock(struct win *win, int rank, bool exclusive)
{
    struct window_rank *target = &win->ranks[rank];
    target->lock_delay_ns = 0;
    am_origin_send_control(win, rank, exclusive ? RMA_LOCK_EXCLUSIVE : RMA_LOCK_SHARED);
    for (struct progress_waiter waiter = { 0 }; target->in_flight;)
        progress_wait(win->comm->engine, &waiter);
    if (!target->lock_delay_ns)
        return;
    expect_answer(win, rank, TAG_GRANT);
    int64_t since = now_ns();
    for (struct progress_waiter waiter = { .naps = true };
         target->in_flight && now_ns() - since < target->lock_delay_ns;)
        progress_wait(win->comm->engine, &waiter);
    if (target->in_flight)
        am_origin_send_control(win, rank, RMA_OVERTAKE);
}
