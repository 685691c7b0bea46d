#include "mpi/rma/am_origin.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/datatype/flattened_type.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/progress.h"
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
    int *count; /* the target's `in_flight` or `unanswered`, which includes this request */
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
    ASSERT(*req->count > 0);
    --*req->count;
    request_complete(request);
}

static int destroy(struct request *request)
{
    struct am_request *req = (struct am_request *)request;
    object_release(req->body.data.type);
    object_release(req->reply.data.type);
    /* One is kept, since an allocation would be a good part of a round trip within a host. */
    struct win *win = (struct win *)request->owner;
    free(win->spare_request);
    win->spare_request = req;
    return MPI_SUCCESS;
}

/* The request cannot complete until end_request, so its children are added in between. */
static struct am_request *begin_request(struct win *win, int rank, int *count)
{
    static const struct request_kind kind = { .advance = finish, .destroy = destroy };
    struct am_request *req =
        win->spare_request ? win->spare_request : alloc_resize(NULL, 1, sizeof *req);
    win->spare_request = NULL;
    req->request =
        (struct request){ .engine = win->comm->engine, .kind = &kind, .owner = object_retain(win) };
    req->body.request = req->reply.request = (struct request){ 0 };
    req->body.data.type = req->reply.data.type = NULL;
    req->answer = (struct rma_answer){ 0 };
    req->target = &win->ranks[rank];
    req->count = count;
    ++*count;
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

static void expect_answer(struct win *win, int rank, enum window_tag tag)
{
    struct window_rank *target = &win->ranks[rank];
    struct am_request *req = begin_request(win, rank, &target->unanswered);
    expect_reply(req, win->comm, rank, tag, data_of_bytes(&req->answer, sizeof req->answer));
    end_request(req, NULL);
    target->unconfirmed = 0;
    target->needs_flush = target->may_fail = false;
}

/* Sends the header with what is inline, and then any long type. Both are sent from copies. */
static void send_header(struct win *win, int rank, const struct rma_op *op, bool wants_answer)
{
    struct rma_message message;
    const struct data *target = &op->target;
    struct buffer flattened = { 0 };
    bool is_contiguous = data_is_contiguous(target);
    if (!is_contiguous)
        flattened_type_write(target->type, &flattened);
    message.header = (struct rma_header){
        .kind = op->kind,
        .wants_answer = wants_answer,
        .reduction = op->reduction ? (uint16_t)handle_toint(op->reduction->object.handle) : 0,
        .basic = op->basic ? (uint16_t)handle_toint(op->basic->object.handle) : 0,
        .length = data_size(&op->origin),
        .type_length = buffer_length(&flattened),
        .offset = (MPI_Aint)(is_contiguous ? data_bytes(target) : target->base),
        .count = is_contiguous ? (MPI_Count)data_size(target) : target->count,
    };
    size_t inline_length = rma_inline_length(&message.header);
    size_t type_length = rma_inline_type_length(&message.header);
    data_pack(&op->origin, 0, message.data, inline_length);
    if (type_length)
        memcpy(message.data + inline_length, buffer_bytes(&flattened), type_length);
    win->ranks[rank].unconfirmed += HEADER_OVERHEAD + inline_length + buffer_length(&flattened);
    window_send(win, rank, TAG_HEADER,
                data_of_bytes(&message, sizeof message.header + inline_length + type_length),
                !wants_answer);
    if (buffer_length(&flattened) > type_length)
        window_send(win, rank, TAG_BODY,
                    data_of_bytes(buffer_bytes(&flattened), buffer_length(&flattened)),
                    !wants_answer);
    buffer_free(&flattened);
}

/* Nothing answers a put, so an origin could queue any number of them ahead of a slow server. To
 * bound that memory, it sends a flush after each batch, and first waits for the previous flush. */
static void throttle(struct win *win, int rank)
{
    struct window_rank *target = &win->ranks[rank];
    for (struct progress_waiter waiter = { 0 };
         target->unconfirmed > MAX_UNCONFIRMED && (target->in_flight || target->unanswered);)
        progress_wait(win->comm->engine, &waiter);
    if (target->unconfirmed > MAX_UNCONFIRMED)
        am_origin_send_control(win, rank, RMA_FLUSH);
}

void am_origin_send_op(struct win *win, int rank, struct rma_op operation, struct request **out)
{
    const struct rma_op *op = &operation;
    struct window_rank *target = &win->ranks[rank];
    ASSERT(!win->shm_locks && op->kind < RMA_FLUSH && data_size(&op->target) > 0);
    bool has_body = data_size(&op->origin) > RMA_MAX_INLINE;
    bool has_reply = rma_op_fetches(op);
    bool wants_answer = !has_reply && ++target->writes == target->expected_writes;
    send_header(win, rank, op, wants_answer);
    if (!has_reply) { /* a reply proves remote completion by itself */
        target->needs_flush = true;
        target->may_fail |=
            win->flavor == MPI_WIN_FLAVOR_DYNAMIC || (has_body && op->kind != RMA_PUT);
    }
    struct send_args body =
        protocol_send_args(win->comm, rank, SUBCONTEXT_P2P, TAG_BODY, op->origin);
    bool awaits_body =
        has_body && !(wants_answer ? protocol_try_send(&body) : protocol_try_send_in_burst(&body));
    if (awaits_body || has_reply) {
        struct am_request *req = begin_request(win, rank, &target->in_flight);
        if (awaits_body) {
            object_retain(op->origin.type);
            protocol_send(&req->body, &body);
            request_add_child(&req->request, &req->body.request);
        }
        if (has_reply)
            expect_reply(req, win->comm, rank, TAG_REPLY, op->result);
        end_request(req, out);
    }
    if (wants_answer)
        expect_answer(win, rank, TAG_REPLY);
    /* Move queued sends along, since an epoch may go on for long without any other poll. */
    if (!peer_queues_are_empty(win->comm->engine) || win->comm->engine->abandoned_sends)
        progress_poll(win->comm->engine);
    throttle(win, rank);
}

void am_origin_send_control(struct win *win, int rank, enum rma_kind kind)
{
    ASSERT(!win->shm_locks && kind >= RMA_FLUSH);
    struct rma_header header = { .kind = kind };
    window_send(win, rank, TAG_HEADER, data_of_bytes(&header, sizeof header), false);
    expect_answer(win, rank, kind >= RMA_LOCK_SHARED ? TAG_GRANT : TAG_REPLY);
}

void am_origin_flush(struct win *win, int rank)
{
    struct window_rank *target = &win->ranks[rank];
    if (target->needs_flush)
        am_origin_send_control(win, rank, RMA_FLUSH);
    if (target->writes)
        target->expected_writes = target->writes;
    target->writes = 0;
}

void am_origin_lock(struct win *win, int rank, bool exclusive)
{
    struct window_rank *target = &win->ranks[rank];
    target->lock_delay_ns = 0;
    am_origin_send_control(win, rank, exclusive ? RMA_LOCK_EXCLUSIVE : RMA_LOCK_SHARED);
    for (struct progress_waiter waiter = { .state = { .pending = &target->unanswered,
                                                      .target = &win->comm->local.members[rank] } };
         target->unanswered;)
        progress_wait(win->comm->engine, &waiter);
    if (!target->lock_delay_ns)
        return;
    expect_answer(win, rank, TAG_GRANT);
    int64_t since = now_ns();
    for (struct progress_waiter waiter = { .naps = true };
         target->unanswered && now_ns() - since < target->lock_delay_ns;)
        progress_wait(win->comm->engine, &waiter);
    if (target->unanswered)
        am_origin_send_control(win, rank, RMA_OVERTAKE);
}
