#include "mpi/rma/am_origin.h"

#include <string.h>

#include "mpi/datatype/flattened_type.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/progress.h"
#include "mpi/p2p/buffered.h"
#include "mpi/p2p/p2p.h"

/* A command costs this much memory beyond its data, at one end or the other. */
enum { HEADER_OVERHEAD = 512, MAX_UNCONFIRMED = 1 << 20 };

/* The parts of a command that take time: long data, and the reply. */
struct am_request {
    struct request request;
    struct window_rank *target;
    struct p2p_request body, reply;
    int answer;
};

void rma_op_apply(const struct rma_op *op)
{
    data_copy(&op->result, &op->target);
    if (op->kind == RMA_PUT) {
        data_copy(&op->target, &op->origin);
    } else if (op->kind == RMA_COMPARE_AND_SWAP) {
        size_t size = data_size(&op->target);
        const char *values = op->origin.base;
        char present[RMA_MAX_SWAP_SIZE];
        data_pack(&op->target, 0, present, size);
        if (memcmp(present, values + size, size) == 0)
            data_unpack(&op->target, 0, values, size);
    } else if (op->kind != RMA_GET) {
        op_accumulate(op->reduction, op->basic, &op->origin, &op->target);
    }
}

static void finish(struct request *request)
{
    struct am_request *req = (struct am_request *)request;
    struct win *win = (struct win *)request->owner;
    if (req->reply.data.type && req->reply.length == 0) /* none that succeeds is empty */
        req->answer = MPI_ERR_RMA_RANGE;
    if (req->answer != MPI_SUCCESS)
        win->error = req->answer;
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

static int send_header(struct win *win, int rank, const struct rma_op *op)
{
    struct rma_message message;
    const struct data *target = &op->target;
    struct buffer sketch = { 0 };
    bool is_contiguous = data_is_contiguous(target);
    int rc = is_contiguous ? MPI_SUCCESS : flattened_type_write(target->type, &sketch);
    message.header = (struct rma_header){
        .kind = op->kind,
        .reduction = op->reduction ? (uint16_t)handle_toint(op->reduction->object.handle) : 0,
        .basic = op->basic ? (uint16_t)handle_toint(op->basic->object.handle) : 0,
        .length = data_size(&op->origin),
        .sketch_length = buffer_length(&sketch),
        .offset = (MPI_Aint)(is_contiguous ? data_bytes(target) : target->base),
        .count = is_contiguous ? (MPI_Count)data_size(target) : target->count,
    };
    size_t inline_length = message.header.length <= RMA_MAX_INLINE ? message.header.length : 0;
    data_pack(&op->origin, 0, message.data, inline_length);
    win->ranks[rank].unconfirmed += HEADER_OVERHEAD + inline_length + buffer_length(&sketch);
    if (rc == MPI_SUCCESS)
        send_copy(win, rank, TAG_HEADER, &message, sizeof message.header + inline_length);
    if (rc == MPI_SUCCESS && !is_contiguous)
        send_copy(win, rank, TAG_BODY, buffer_bytes(&sketch), buffer_length(&sketch));
    buffer_free(&sketch);
    return rc;
}

/* An origin can outrun a server without limit. So it asks for a reply after each batch of
 * commands, having waited for the batch before. */
static void throttle(struct win *win, int rank)
{
    struct window_rank *target = &win->ranks[rank];
    for (struct progress_waiter waiter = { 0 };
         target->unconfirmed > MAX_UNCONFIRMED && target->in_flight;)
        progress_wait(win->comm->engine, &waiter);
    if (target->unconfirmed > MAX_UNCONFIRMED)
        am_origin_send_control(win, rank, RMA_FLUSH);
}

int am_origin_send_op(struct win *win, int rank, const struct rma_op *op, struct request **out)
{
    int rc = send_header(win, rank, op);
    if (rc != MPI_SUCCESS)
        return rc;
    bool has_body = data_size(&op->origin) > RMA_MAX_INLINE;
    bool has_reply = op->kind != RMA_PUT && op->kind != RMA_ACCUMULATE;
    win->ranks[rank].needs_flush |= !has_reply;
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
    if (!peer_queues_are_empty(win->comm->engine) || win->comm->engine->abandoned_sends)
        progress_poll(win->comm->engine); /* or a long epoch would pile up its commands */
    throttle(win, rank);
    return MPI_SUCCESS;
}

void am_origin_send_control(struct win *win, int rank, enum rma_kind kind)
{
    win->ranks[rank].unconfirmed = 0;
    struct am_request *req = begin_request(win, rank);
    expect_reply(req, win->comm, rank, kind >= RMA_LOCK_SHARED ? TAG_GRANT : TAG_REPLY,
                 data_of_bytes(&req->answer, sizeof req->answer));
    send_copy(win, rank, TAG_HEADER, &(struct rma_header){ .kind = kind },
              sizeof(struct rma_header));
    end_request(req, NULL);
}
