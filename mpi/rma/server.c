#include "mpi/rma/server.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/datatype/sketch.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/p2p/buffered.h"
#include "mpi/p2p/p2p.h"
#include "mpi/rma/command.h"

struct waiter {
    struct list_node node;
    int rank;
    bool exclusive;
};

struct server {
    struct request request;
    struct win *win;
    struct p2p_request incoming;
    void (*next)(struct server *server); /* once that has come */

    /* The command in hand */
    int origin;
    struct access access;
    bool has_failed;
    struct gpu *gpu; /* of its target, or NULL */
    void *staging;
    struct whole_command command;

    int holders; /* of the lock; -1 for an exclusive one */
    struct list waiters;
    int errors[]; /* for each origin, until it next flushes */
};

static void await(struct server *server, struct data into, int source, enum window_tag tag,
                  void (*next)(struct server *server))
{
    server->next = next;
    p2p_start_receive(&server->incoming, into, source, tag, server->win->comm);
}

static void reply(struct server *server, int rank, enum window_tag tag, struct data data)
{
    struct send_args send = protocol_send_args(server->win->comm, rank, SUBCONTEXT_P2P, tag, data);
    buffered_send_own(&send);
}

static void answer(struct server *server, int rank, enum window_tag tag)
{
    reply(server, rank, tag, data_of_bytes(&server->errors[rank], sizeof(int)));
    server->errors[rank] = MPI_SUCCESS;
}

_Noreturn static void refuse(const struct server *server)
{
    message_fatal("rank %d of a window sent a malformed command", server->origin);
}

/* An empty reply already says that an access was out of range, so the next flush must not. */
static void fail(struct server *server, int error)
{
    server->has_failed = true;
    bool has_reply =
        server->access.kind != COMMAND_PUT && server->access.kind != COMMAND_ACCUMULATE;
    if (!has_reply || error != MPI_ERR_RMA_RANGE)
        server->errors[server->origin] = error;
}

/* The lock. A shared one does not wait behind an exclusive one, which could deadlock two ranks that
 * each lock all. */

static void grant_locks(struct server *server)
{
    LIST_EACH (node, &server->waiters) {
        struct waiter *waiter = CONTAINER_OF(node, struct waiter, node);
        if (waiter->exclusive ? server->holders != 0 : server->holders < 0)
            continue;
        server->holders = waiter->exclusive ? -1 : server->holders + 1;
        answer(server, waiter->rank, TAG_GRANT);
        list_remove(&server->waiters, node);
        free(waiter);
    }
}

static void control(struct server *server, enum command_kind kind)
{
    if (kind == COMMAND_UNLOCK)
        server->holders = server->holders > 0 ? server->holders - 1 : 0;
    if (kind >= COMMAND_LOCK_SHARED) {
        struct waiter *waiter = alloc_zeroed(1, sizeof *waiter);
        waiter->rank = server->origin;
        waiter->exclusive = kind == COMMAND_LOCK_EXCLUSIVE;
        list_append(&server->waiters, &waiter->node);
    } else {
        answer(server, server->origin, TAG_REPLY);
    }
    grant_locks(server);
}

/* Accesses */

static void on_command(struct server *server);

static void await_command(struct server *server)
{
    await(server, data_of_bytes(&server->command, sizeof server->command), MPI_ANY_SOURCE,
          TAG_COMMAND, on_command);
}

static void send_from_window(struct server *server, struct data data)
{
    struct p2p_request *req =
        p2p_request_create(server->request.engine, server->win->comm, data.type);
    p2p_start_send(req, data, server->origin, TAG_REPLY, server->win->comm, false);
    (void)request_free(&req->request); /* it has no callback to fail */
}

/* The reply goes last, since it tells the origin that the change has been made. */
static void fetch_and_apply(struct server *server)
{
    struct access *access = &server->access;
    size_t length = server->has_failed ? 0 : data_size(&access->target);
    access->result = data_of_bytes(malloc(length + 1), length);
    if (!access->result.base) {
        access->result.count = 0;
        fail(server, MPI_ERR_NO_MEM);
    }
    if (!server->has_failed)
        access_apply(access);
    reply(server, server->origin, TAG_REPLY, access->result);
    free(access->result.base);
}

static void apply(struct server *server)
{
    struct access *access = &server->access;
    gpu_synchronized = server->gpu;
    if (access->kind == COMMAND_GET)
        send_from_window(server, server->has_failed ? data_of_bytes(NULL, 0) : access->target);
    else if (access->kind == COMMAND_FETCH || access->kind == COMMAND_SWAP)
        fetch_and_apply(server);
    else if (!server->has_failed)
        access_apply(access);
    gpu_synchronized = NULL;
    object_release(access->target.type);
    free(server->staging);
    server->staging = NULL;
    await_command(server);
}

/* Copying would block this rank, in whatever call, until its GPU's default stream was idle. */
static void on_data(struct server *server)
{
    server->gpu = server->has_failed ? NULL : data_gpu(&server->access.target);
    server->next = apply;
    if (server->gpu)
        gpu_transfer_await_default_stream(server->request.engine, &server->incoming, server->gpu);
    else
        apply(server);
}

static void locate_target(struct server *server, struct datatype *type)
{
    const struct command *head = &server->command.head;
    struct data *target = &server->access.target;
    *target = data_of(address_at(server->win->base, head->offset), head->count, type);
    MPI_Aint low, high;
    int64_t bytes;
    if (head->count < 0 || __builtin_mul_overflow(head->count, type->size, &bytes) ||
        (head->kind == COMMAND_SWAP && (head->sketch_length || bytes > COMMAND_WIDEST_SWAP ||
                                        head->length != 2 * (uint64_t)bytes)))
        refuse(server);
    if (!datatype_reach(type, head->count, &low, &high) ||
        __builtin_add_overflow(low, head->offset, &low) ||
        __builtin_add_overflow(high, head->offset, &high) || !window_holds(server->win, low, high))
        fail(server, MPI_ERR_RMA_RANGE);
}

/* Takes the type's reference over. */
static void take_data(struct server *server, struct datatype *type)
{
    struct access *access = &server->access;
    size_t length = server->command.head.length;
    locate_target(server, type);
    access->origin = data_of_bytes(server->command.data, length);
    if (length <= COMMAND_MOST_INSIDE) {
        on_data(server);
        return;
    }
    if (access->kind == COMMAND_PUT)
        access->origin = access->target;
    else if (!(access->origin.base = server->staging = malloc(length)))
        fail(server, MPI_ERR_NO_MEM);
    await(server, server->has_failed ? data_of_bytes(NULL, 0) : access->origin, server->origin,
          TAG_BODY, on_data);
}

static void on_sketch(struct server *server)
{
    struct datatype *type = server->incoming.length == server->command.head.sketch_length
                                ? sketch_read(server->staging, server->incoming.length)
                                : NULL;
    free(server->staging);
    server->staging = NULL;
    if (!type)
        refuse(server);
    take_data(server, type);
}

static bool is_sound(const struct server *server)
{
    const struct command *head = &server->command.head;
    const struct access *access = &server->access;
    size_t inside = head->length <= COMMAND_MOST_INSIDE ? head->length : 0;
    if (server->incoming.length != sizeof *head + inside || head->kind > COMMAND_LOCK_EXCLUSIVE)
        return false;
    return (head->kind != COMMAND_ACCUMULATE && head->kind != COMMAND_FETCH) ||
           (access->op && access->basic &&
            (!access->op->commutes || op_check(access->op, access->basic) == MPI_SUCCESS));
}

static void on_command(struct server *server)
{
    const struct command *head = &server->command.head;
    server->origin = server->incoming.match.envelope.source;
    server->has_failed = false;
    server->access = (struct access){ .kind = head->kind,
                                      .result = data_of_bytes(NULL, 0),
                                      .op = handle_find(handle_fromint(head->op), HANDLE_OP),
                                      .basic = datatype_of(handle_fromint(head->basic)) };
    if (server->origin >= window_size(server->win) || !is_sound(server))
        refuse(server);
    if (head->kind >= COMMAND_FLUSH) {
        control(server, head->kind);
        await_command(server);
    } else if (head->sketch_length) {
        server->staging = alloc_resize(NULL, 1, head->sketch_length);
        await(server, data_of_bytes(server->staging, head->sketch_length), server->origin, TAG_BODY,
              on_sketch);
    } else {
        take_data(server, object_retain(datatype_byte));
    }
}

static void advance(struct request *request)
{
    struct server *server = (struct server *)request;
    while (server->incoming.request.done)
        server->next(server);
    request_add_child(request, &server->incoming.request);
}

struct server *server_open(struct win *win)
{
    static const struct request_kind kind = { .advance = advance, .destroy = request_deallocate };
    struct server *server = request_create(
        win->comm->engine, sizeof *server + (size_t)window_size(win) * sizeof(int), &kind, NULL);
    server->win = win;
    await_command(server);
    advance(&server->request);
    return server;
}

void server_close(struct server *server)
{
    /* It is busy only if MPI is ending under a window in use, and is never advanced again. */
    if (!server || server->next != on_command || server->incoming.state != P2P_POSTED)
        return;
    match_remove_posted(&server->request.engine->matcher, &server->incoming.match);
    LIST_EACH (node, &server->waiters)
        free(CONTAINER_OF(node, struct waiter, node));
    free(server);
}
