#include "mpi/rma/am_server.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/datatype/flattened_type.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/p2p/buffered.h"
#include "mpi/p2p/p2p.h"
#include "mpi/rma/am_origin.h"

struct lock_waiter {
    struct list_node node;
    int rank;
    bool exclusive;
};

struct am_server {
    struct request request;
    struct win *win;
    struct p2p_request incoming;
    void (*next)(struct am_server *server); /* once that has come */

    /* The command in hand */
    int origin;
    struct rma_op op;
    bool has_failed;
    struct gpu *gpu; /* of its target, or NULL */
    void *staging;
    struct rma_message message;

    int holders; /* of the lock; -1 for an exclusive one */
    struct list waiters;
    int errors[]; /* for each origin, until it next flushes */
};

static void await(struct am_server *server, struct data into, int source, enum window_tag tag,
                  void (*next)(struct am_server *server))
{
    server->next = next;
    p2p_start_receive(&server->incoming, into, source, tag, server->win->comm);
}

static void reply(struct am_server *server, int rank, enum window_tag tag, struct data data)
{
    struct send_args send = protocol_send_args(server->win->comm, rank, SUBCONTEXT_P2P, tag, data);
    buffered_send_own(&send);
}

static void answer(struct am_server *server, int rank, enum window_tag tag)
{
    reply(server, rank, tag, data_of_bytes(&server->errors[rank], sizeof(int)));
    server->errors[rank] = MPI_SUCCESS;
}

_Noreturn static void refuse(const struct am_server *server)
{
    message_fatal("rank %d of a window sent a malformed command", server->origin);
}

/* An empty reply already says that an access was out of range, so the next flush must not. */
static void fail(struct am_server *server, int error)
{
    server->has_failed = true;
    bool has_reply = server->op.kind != RMA_PUT && server->op.kind != RMA_ACCUMULATE;
    if (!has_reply || error != MPI_ERR_RMA_RANGE)
        server->errors[server->origin] = error;
}

/* The lock. A shared one does not wait behind an exclusive one, which could deadlock two ranks that
 * each lock all. */

static void grant_locks(struct am_server *server)
{
    LIST_EACH (node, &server->waiters) {
        struct lock_waiter *waiter = CONTAINER_OF(node, struct lock_waiter, node);
        if (waiter->exclusive ? server->holders != 0 : server->holders < 0)
            continue;
        server->holders = waiter->exclusive ? -1 : server->holders + 1;
        answer(server, waiter->rank, TAG_GRANT);
        list_remove(&server->waiters, node);
        free(waiter);
    }
}

static void control(struct am_server *server, enum rma_kind kind)
{
    if (kind == RMA_UNLOCK)
        server->holders = server->holders > 0 ? server->holders - 1 : 0;
    if (kind >= RMA_LOCK_SHARED) {
        struct lock_waiter *waiter = alloc_zeroed(1, sizeof *waiter);
        waiter->rank = server->origin;
        waiter->exclusive = kind == RMA_LOCK_EXCLUSIVE;
        list_append(&server->waiters, &waiter->node);
    } else {
        answer(server, server->origin, TAG_REPLY);
    }
    grant_locks(server);
}

/* Accesses */

static void on_header(struct am_server *server);

static void await_header(struct am_server *server)
{
    await(server, data_of_bytes(&server->message, sizeof server->message), MPI_ANY_SOURCE,
          TAG_HEADER, on_header);
}

static void send_from_window(struct am_server *server, struct data data)
{
    struct p2p_request *req =
        p2p_request_create(server->request.engine, server->win->comm, data.type);
    p2p_start_send(req, data, server->origin, TAG_REPLY, server->win->comm, false);
    (void)request_free(&req->request); /* it has no callback to fail */
}

/* The reply goes last, since it tells the origin that the change has been made. */
static void fetch_and_apply(struct am_server *server)
{
    struct rma_op *op = &server->op;
    size_t length = server->has_failed ? 0 : data_size(&op->target);
    op->result = data_of_bytes(malloc(length + 1), length);
    if (!op->result.base) {
        op->result.count = 0;
        fail(server, MPI_ERR_NO_MEM);
    }
    if (!server->has_failed)
        rma_op_apply(op);
    reply(server, server->origin, TAG_REPLY, op->result);
    free(op->result.base);
}

static void apply(struct am_server *server)
{
    struct rma_op *op = &server->op;
    gpu_synchronized = server->gpu;
    if (op->kind == RMA_GET)
        send_from_window(server, server->has_failed ? data_of_bytes(NULL, 0) : op->target);
    else if (op->kind == RMA_GET_ACCUMULATE || op->kind == RMA_COMPARE_AND_SWAP)
        fetch_and_apply(server);
    else if (!server->has_failed)
        rma_op_apply(op);
    gpu_synchronized = NULL;
    object_release(op->target.type);
    free(server->staging);
    server->staging = NULL;
    await_header(server);
}

/* Copying would block this rank, in whatever call, until its GPU's default stream was idle. */
static void on_data(struct am_server *server)
{
    server->gpu = server->has_failed ? NULL : data_gpu(&server->op.target);
    server->next = apply;
    if (server->gpu)
        gpu_transfer_await_default_stream(server->request.engine, &server->incoming, server->gpu);
    else
        apply(server);
}

static void locate_target(struct am_server *server, struct datatype *type)
{
    const struct rma_header *header = &server->message.header;
    struct data *target = &server->op.target;
    *target = data_of(data_address(server->win->base, header->offset), header->count, type);
    MPI_Aint low, high;
    int64_t bytes;
    if (header->count < 0 || __builtin_mul_overflow(header->count, type->size, &bytes) ||
        (header->kind == RMA_COMPARE_AND_SWAP &&
         (header->sketch_length || bytes > RMA_MAX_SWAP_SIZE ||
          header->length != 2 * (uint64_t)bytes)))
        refuse(server);
    if (!datatype_span(type, header->count, &low, &high) ||
        __builtin_add_overflow(low, header->offset, &low) ||
        __builtin_add_overflow(high, header->offset, &high) ||
        !window_contains(server->win, low, high))
        fail(server, MPI_ERR_RMA_RANGE);
}

/* Takes the type's reference over. */
static void take_data(struct am_server *server, struct datatype *type)
{
    struct rma_op *op = &server->op;
    size_t length = server->message.header.length;
    locate_target(server, type);
    op->origin = data_of_bytes(server->message.data, length);
    if (length <= RMA_MAX_INLINE) {
        on_data(server);
        return;
    }
    if (op->kind == RMA_PUT)
        op->origin = op->target;
    else if (!(op->origin.base = server->staging = malloc(length)))
        fail(server, MPI_ERR_NO_MEM);
    await(server, server->has_failed ? data_of_bytes(NULL, 0) : op->origin, server->origin,
          TAG_BODY, on_data);
}

static void on_sketch(struct am_server *server)
{
    struct datatype *type = server->incoming.length == server->message.header.sketch_length
                                ? flattened_type_read(server->staging, server->incoming.length)
                                : NULL;
    free(server->staging);
    server->staging = NULL;
    if (!type)
        refuse(server);
    take_data(server, type);
}

static bool is_well_formed(const struct am_server *server)
{
    const struct rma_header *header = &server->message.header;
    const struct rma_op *op = &server->op;
    size_t inline_length = header->length <= RMA_MAX_INLINE ? header->length : 0;
    if (server->incoming.length != sizeof *header + inline_length ||
        header->kind > RMA_LOCK_EXCLUSIVE)
        return false;
    return (header->kind != RMA_ACCUMULATE && header->kind != RMA_GET_ACCUMULATE) ||
           (op->reduction && op->basic &&
            (!op->reduction->commutes || op_check(op->reduction, op->basic) == MPI_SUCCESS));
}

static void on_header(struct am_server *server)
{
    const struct rma_header *header = &server->message.header;
    server->origin = server->incoming.match.envelope.source;
    server->has_failed = false;
    server->op =
        (struct rma_op){ .kind = header->kind,
                         .result = data_of_bytes(NULL, 0),
                         .reduction = handle_find(handle_fromint(header->reduction), HANDLE_OP),
                         .basic = datatype_of(handle_fromint(header->basic)) };
    if (server->origin >= window_size(server->win) || !is_well_formed(server))
        refuse(server);
    if (header->kind >= RMA_FLUSH) {
        control(server, header->kind);
        await_header(server);
    } else if (header->sketch_length) {
        server->staging = alloc_resize(NULL, 1, header->sketch_length);
        await(server, data_of_bytes(server->staging, header->sketch_length), server->origin,
              TAG_BODY, on_sketch);
    } else {
        take_data(server, object_retain(datatype_byte));
    }
}

static void advance(struct request *request)
{
    struct am_server *server = (struct am_server *)request;
    while (server->incoming.request.done)
        server->next(server);
    request_add_child(request, &server->incoming.request);
}

struct am_server *am_server_create(struct win *win)
{
    static const struct request_kind kind = { .advance = advance, .destroy = request_deallocate };
    struct am_server *server = request_create(
        win->comm->engine, sizeof *server + (size_t)window_size(win) * sizeof(int), &kind, NULL);
    server->win = win;
    await_header(server);
    advance(&server->request);
    return server;
}

void am_server_destroy(struct am_server *server)
{
    /* It is busy only if MPI is ending under a window in use, and is never advanced again. */
    if (!server || server->next != on_header || server->incoming.state != P2P_POSTED)
        return;
    match_remove_posted(&server->request.engine->matcher, &server->incoming.match);
    LIST_EACH (node, &server->waiters)
        free(CONTAINER_OF(node, struct lock_waiter, node));
    free(server);
}
