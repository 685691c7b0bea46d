#include "mpi/rma/am_server.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/datatype/flattened_type.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/p2p/p2p.h"
#include "mpi/rma/am_protocol.h"
#include "mpi/rma/lock_fairness.h"
#include "mpi/rma/rma_op.h"

/* What the server keeps about one rank of the window. */
struct origin {
    int error;             /* an error class that it has not yet been told */
    struct list *queue;    /* where it waits for the lock, or NULL */
    struct list_node node; /* in that queue */
};

struct am_server {
    struct request request;
    struct win *win;
    struct p2p_request incoming;            /* what it waits for */
    void (*next)(struct am_server *server); /* the state: it runs when `incoming` is done */

    /* The current operation */
    int origin; /* its rank in the window */
    struct rma_op op;
    bool has_failed; /* so it must not touch the window */
    struct gpu *gpu; /* that its target buffer is on, or NULL */
    void *staging;   /* holds the flattened type, and later the long data of an accumulate */
    struct rma_message message;

    int holders; /* the number that share the lock, or -1 while it is held exclusively */
    struct list readers, writers; /* the origins that wait for the lock, oldest first */
    int64_t writer_since;         /* since when the first of `writers` has been next */
    struct origin origins[];      /* by rank */
};

static void await(struct am_server *server, struct data into, int source, enum window_tag tag,
                  void (*next)(struct am_server *server))
{
    server->next = next;
    p2p_start_receive(&server->incoming, into, source, tag, server->win->comm);
}

/* Sends a copy, so the data may change at once. */
static void reply(struct am_server *server, int rank, enum window_tag tag, struct data data)
{
    window_send(server->win, rank, tag, data, true);
}

/* Answers a control message with the origin's pending error, or MPI_SUCCESS. */
static void answer(struct am_server *server, int rank, enum window_tag tag)
{
    struct rma_answer message = { .error = server->origins[rank].error };
    server->origins[rank].error = MPI_SUCCESS;
    reply(server, rank, tag, data_of_bytes(&message, sizeof message));
}

_Noreturn static void reject_malformed(const struct am_server *server)
{
    message_fatal("rank %d of a window sent a malformed command", server->origin);
}

/* The origin reads an empty reply as MPI_ERR_RMA_RANGE, so that error is not kept as well. */
static void fail(struct am_server *server, int error)
{
    server->has_failed = true;
    if (!rma_op_fetches(&server->op) || error != MPI_ERR_RMA_RANGE)
        server->origins[server->origin].error = error;
}

/* Control messages */

static void grant(struct am_server *server, struct list *queue, struct list_node *waiter)
{
    struct origin *origin = CONTAINER_OF(waiter, struct origin, node);
    server->holders = queue == &server->writers ? -1 : server->holders + 1;
    list_remove(queue, waiter);
    origin->queue = NULL;
    answer(server, (int)(origin - server->origins), TAG_GRANT);
}

static struct list_node *enqueue(struct am_server *server, struct list *queue)
{
    struct origin *origin = &server->origins[server->origin];
    if (origin->queue)
        reject_malformed(server);
    origin->queue = queue;
    list_append(queue, &origin->node);
    return &origin->node;
}

static void lock_exclusive(struct am_server *server)
{
    struct list_node *waiter = enqueue(server, &server->writers);
    if (server->holders == 0)
        grant(server, &server->writers, waiter);
    else if (waiter == server->writers.first)
        server->writer_since = now_ns();
}

static void lock_shared(struct am_server *server)
{
    struct list_node *waiter = enqueue(server, &server->readers);
    if (server->holders < 0)
        return;
    struct rma_answer message = { 0 };
    if (server->writers.first)
        message.delay_ns = lock_fairness_delay_ns(now_ns() - server->writer_since);
    if (message.delay_ns)
        reply(server, server->origin, TAG_GRANT, data_of_bytes(&message, sizeof message));
    else
        grant(server, &server->readers, waiter);
}

static void unlock(struct am_server *server)
{
    if (server->holders > 0) {
        server->holders--;
    } else {
        server->holders = 0;
        while (server->readers.first)
            grant(server, &server->readers, server->readers.first);
        if (server->writers.first)
            server->writer_since = now_ns();
    }
    if (server->holders == 0 && server->writers.first)
        grant(server, &server->writers, server->writers.first);
}

static void control(struct am_server *server, enum rma_kind kind)
{
    struct origin *origin = &server->origins[server->origin];
    if (kind < RMA_LOCK_SHARED)
        answer(server, server->origin, TAG_REPLY);
    if (kind == RMA_LOCK_SHARED)
        lock_shared(server);
    else if (kind == RMA_LOCK_EXCLUSIVE)
        lock_exclusive(server);
    else if (kind == RMA_UNLOCK)
        unlock(server);
    else if (kind == RMA_OVERTAKE && origin->queue == &server->readers && server->holders > 0)
        grant(server, &server->readers, &origin->node);
}

/* Operations. The steps are in reverse order: read from on_header upwards. */

static void on_header(struct am_server *server);

static void await_header(struct am_server *server)
{
    ASSERT(!server->staging);
    await(server, data_of_bytes(&server->message, sizeof server->message), MPI_ANY_SOURCE,
          TAG_HEADER, on_header);
}

/* A long reply may still be reading the window when the server goes on. That is safe because the
 * origin neither unlocks nor ends its epoch until the reply is complete. */
static void send_from_window(struct am_server *server, struct data data)
{
    struct comm *comm = server->win->comm;
    struct send_args send =
        protocol_send_args(comm, server->origin, SUBCONTEXT_P2P, TAG_REPLY, data);
    if (protocol_try_send_in_burst(&send))
        return;
    struct p2p_request *req = p2p_request_create(comm->engine, comm, data.type);
    protocol_send(req, &send);
    (void)request_free(&req->request); /* it has no callback to fail */
}

/* The old contents go through a copy, because the reply tells the origin that the operation is
 * complete and so must follow it. */
static void fetch_and_apply(struct am_server *server)
{
    struct rma_op *op = &server->op;
    char few[RMA_MAX_SWAP_SIZE];
    size_t length = server->has_failed ? 0 : data_size(&op->target);
    op->result = data_of_bytes(length <= sizeof few ? few : malloc(length), length);
    if (!op->result.base) {
        op->result.count = 0;
        fail(server, MPI_ERR_NO_MEM);
    }
    if (!server->has_failed)
        rma_op_apply(op);
    reply(server, server->origin, TAG_REPLY, op->result);
    if (length > sizeof few)
        free(op->result.base);
}

static void apply(struct am_server *server)
{
    struct rma_op *op = &server->op;
    gpu_synchronized = server->gpu; /* on_data has waited for its stream */
    if (op->kind == RMA_GET)
        send_from_window(server, server->has_failed ? data_of_bytes(NULL, 0) : op->target);
    else if (op->kind == RMA_GET_ACCUMULATE || op->kind == RMA_COMPARE_AND_SWAP)
        fetch_and_apply(server);
    else if (!server->has_failed)
        rma_op_apply(op);
    gpu_synchronized = NULL;
    if (server->message.header.wants_answer)
        answer(server, server->origin, TAG_REPLY);
    object_release(op->target.type);
    free(server->staging);
    server->staging = NULL;
    await_header(server);
}

/* A copy to or from a GPU would block until its default stream was idle, and would stall whichever
 * call is polling. So the server first waits for the stream, as it would for a message. */
static void on_data(struct am_server *server)
{
    server->gpu = server->has_failed ? NULL : data_gpu(&server->op.target);
    server->next = apply;
    if (server->gpu)
        gpu_transfer_await_default_stream(server->request.engine, &server->incoming, server->gpu);
    else
        apply(server);
}

/* Works out the target buffer from the header, and checks that it is inside the window. */
static void locate_target(struct am_server *server, struct datatype *type)
{
    const struct rma_header *header = &server->message.header;
    struct data *target = &server->op.target;
    *target = data_of(data_address(server->win->base, header->offset), header->count, type);
    MPI_Aint low, high;
    int64_t bytes;
    if (header->count < 0 || __builtin_mul_overflow(header->count, type->size, &bytes) ||
        (header->kind == RMA_COMPARE_AND_SWAP &&
         (header->type_length || bytes > RMA_MAX_SWAP_SIZE ||
          header->length != 2 * (uint64_t)bytes)))
        reject_malformed(server);
    if (!datatype_span(type, header->count, &low, &high) ||
        __builtin_add_overflow(low, header->offset, &low) ||
        __builtin_add_overflow(high, header->offset, &high) ||
        !window_contains(server->win, low, high))
        fail(server, MPI_ERR_RMA_RANGE);
}

/* Takes over the reference to the target's type, which is NULL if it was malformed. */
static void receive_data(struct am_server *server, struct datatype *type)
{
    struct rma_op *op = &server->op;
    size_t length = server->message.header.length;
    if (!type)
        reject_malformed(server);
    locate_target(server, type);
    op->origin = data_of_bytes(server->message.data, length);
    if (length <= RMA_MAX_INLINE) {
        on_data(server);
        return;
    }
    /* A put is received in place, which leaves nothing for `apply` to copy. The data of a failed
     * operation is received into no bytes, which discards it. */
    if (op->kind == RMA_PUT)
        op->origin = op->target;
    else if (!(op->origin.base = server->staging = malloc(length)))
        fail(server, MPI_ERR_NO_MEM);
    await(server, server->has_failed ? data_of_bytes(NULL, 0) : op->origin, server->origin,
          TAG_BODY, on_data);
}

static void on_flattened_type(struct am_server *server)
{
    struct datatype *type = server->incoming.length == server->message.header.type_length
                                ? flattened_type_read(server->staging, server->incoming.length)
                                : NULL;
    free(server->staging);
    server->staging = NULL;
    receive_data(server, type);
}

static bool is_well_formed(const struct am_server *server)
{
    const struct rma_header *header = &server->message.header;
    const struct rma_op *op = &server->op;
    size_t inline_length = rma_inline_length(header) + rma_inline_type_length(header);
    if (server->incoming.length != sizeof *header + inline_length ||
        header->kind > RMA_LOCK_EXCLUSIVE)
        return false;
    return (header->kind != RMA_ACCUMULATE && header->kind != RMA_GET_ACCUMULATE) ||
           (op->reduction && op->basic && op->basic->size &&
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
        reject_malformed(server);
    if (header->kind >= RMA_FLUSH) {
        control(server, header->kind);
        await_header(server);
    } else if (rma_inline_type_length(header)) {
        receive_data(server, flattened_type_read(server->message.data + rma_inline_length(header),
                                                 header->type_length));
    } else if (header->type_length) {
        server->staging = alloc_resize(NULL, 1, header->type_length);
        await(server, data_of_bytes(server->staging, header->type_length), server->origin, TAG_BODY,
              on_flattened_type);
    } else {
        receive_data(server, object_retain(datatype_byte));
    }
}

static void advance(struct request *request)
{
    struct am_server *server = (struct am_server *)request;
    while (server->incoming.request.done)
        server->next(server);
    protocol_end_burst(request->engine);
    request_add_child(request, &server->incoming.request);
}

struct am_server *am_server_create(struct win *win)
{
    static const struct request_kind kind = { .advance = advance, .destroy = request_deallocate };
    struct am_server *server = request_create(
        win->comm->engine, sizeof *server + (size_t)window_size(win) * sizeof(struct origin), &kind,
        NULL);
    server->win = win;
    await_header(server);
    advance(&server->request);
    return server;
}

bool am_server_is_idle(const struct am_server *server)
{
    return server->next == on_header && server->incoming.state == P2P_POSTED;
}

void am_server_destroy(struct am_server *server)
{
    /* A server is in the middle of an operation only if MPI is ending while the window is in use.
     * The engine may still point to it then, so it is leaked. It is never advanced again. */
    if (!server || !am_server_is_idle(server))
        return;
    match_remove_posted(&server->request.engine->matcher, &server->incoming.match);
    free(server);
}
