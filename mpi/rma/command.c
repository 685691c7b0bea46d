#include "mpi/rma/command.h"

#include <string.h>

#include "mpi/datatype/sketch.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/progress.h"
#include "mpi/p2p/buffered.h"
#include "mpi/p2p/p2p.h"

/* A command costs this much memory beyond its data, at one end or the other. */
enum { COMMAND_OVERHEAD = 512, MOST_UNCONFIRMED = 1 << 20 };

/* The parts of a command that take time: long data, and the reply. */
struct errand {
    struct request request;
    struct target *target;
    struct p2p_request body, reply;
    int answer;
};

void access_apply(const struct access *access)
{
    data_copy(&access->result, &access->target);
    if (access->kind == COMMAND_PUT) {
        data_copy(&access->target, &access->origin);
    } else if (access->kind == COMMAND_SWAP) {
        size_t size = data_size(&access->target);
        const char *values = access->origin.base;
        char present[COMMAND_WIDEST_SWAP];
        data_pack(&access->target, 0, present, size);
        if (memcmp(present, values + size, size) == 0)
            data_unpack(&access->target, 0, values, size);
    } else if (access->kind != COMMAND_GET) {
        op_accumulate(access->op, access->basic, &access->origin, &access->target);
    }
}

static void finish(struct request *request)
{
    struct errand *errand = (struct errand *)request;
    struct win *win = (struct win *)request->owner;
    if (errand->reply.data.type && errand->reply.length == 0) /* none that succeeds is empty */
        errand->answer = MPI_ERR_RMA_RANGE;
    if (errand->answer != MPI_SUCCESS)
        win->error = errand->answer;
    errand->target->in_flight--;
    request_complete(request);
}

static int destroy(struct request *request)
{
    struct errand *errand = (struct errand *)request;
    object_release(errand->body.data.type);
    object_release(errand->reply.data.type);
    return request_deallocate(request);
}

static struct errand *begin_errand(struct win *win, int rank)
{
    static const struct request_kind kind = { .advance = finish, .destroy = destroy };
    struct errand *errand = request_create(win->comm->engine, sizeof *errand, &kind, win);
    errand->target = &win->targets[rank];
    errand->target->in_flight++;
    request_hold(&errand->request);
    return errand;
}

static void expect_reply(struct errand *errand, struct comm *comm, int rank, enum window_tag tag,
                         struct data into)
{
    object_retain(into.type);
    p2p_start_receive(&errand->reply, into, rank, tag, comm);
    request_add_child(&errand->request, &errand->reply.request);
}

static void end_errand(struct errand *errand, struct request **out)
{
    request_release_hold(&errand->request);
    if (out)
        *out = &errand->request;
    else
        (void)request_free(&errand->request); /* it has no callback to fail */
}

static void send_copy(struct win *win, int rank, enum window_tag tag, const void *bytes,
                      size_t length)
{
    struct send_args send =
        protocol_send_args(win->comm, rank, SUBCONTEXT_P2P, tag, data_of_bytes(bytes, length));
    buffered_send_own(&send);
}

static int send_command(struct win *win, int rank, const struct access *access)
{
    struct whole_command command;
    const struct data *target = &access->target;
    struct buffer sketch = { 0 };
    bool is_plain = data_is_contiguous(target);
    int rc = is_plain ? MPI_SUCCESS : sketch_write(target->type, &sketch);
    command.head = (struct command){
        .kind = access->kind,
        .op = access->op ? (uint16_t)handle_toint(access->op->object.handle) : 0,
        .basic = access->basic ? (uint16_t)handle_toint(access->basic->object.handle) : 0,
        .length = data_size(&access->origin),
        .sketch_length = buffer_length(&sketch),
        .offset = (MPI_Aint)(is_plain ? data_bytes(target) : target->base),
        .count = is_plain ? (MPI_Count)data_size(target) : target->count,
    };
    size_t inside = command.head.length <= COMMAND_MOST_INSIDE ? command.head.length : 0;
    data_pack(&access->origin, 0, command.data, inside);
    win->targets[rank].unconfirmed += COMMAND_OVERHEAD + inside + buffer_length(&sketch);
    if (rc == MPI_SUCCESS)
        send_copy(win, rank, TAG_COMMAND, &command, sizeof command.head + inside);
    if (rc == MPI_SUCCESS && !is_plain)
        send_copy(win, rank, TAG_BODY, buffer_bytes(&sketch), buffer_length(&sketch));
    buffer_free(&sketch);
    return rc;
}

/* An origin can outrun a server without limit. So it asks for a reply after each batch of
 * commands, having waited for the batch before. */
static void keep_pace(struct win *win, int rank)
{
    struct target *target = &win->targets[rank];
    for (struct progress_waiter waiter = { 0 };
         target->unconfirmed > MOST_UNCONFIRMED && target->in_flight;)
        progress_wait(win->comm->engine, &waiter);
    if (target->unconfirmed > MOST_UNCONFIRMED)
        command_control(win, rank, COMMAND_FLUSH);
}

int command_access(struct win *win, int rank, const struct access *access, struct request **out)
{
    int rc = send_command(win, rank, access);
    if (rc != MPI_SUCCESS)
        return rc;
    bool has_body = data_size(&access->origin) > COMMAND_MOST_INSIDE;
    bool has_reply = access->kind != COMMAND_PUT && access->kind != COMMAND_ACCUMULATE;
    win->targets[rank].needs_flush |= !has_reply;
    if (has_body || has_reply) {
        struct errand *errand = begin_errand(win, rank);
        if (has_reply)
            expect_reply(errand, win->comm, rank, TAG_REPLY, access->result);
        if (has_body) {
            object_retain(access->origin.type);
            p2p_start_send(&errand->body, access->origin, rank, TAG_BODY, win->comm, false);
            request_add_child(&errand->request, &errand->body.request);
        }
        end_errand(errand, out);
    }
    if (!peer_queues_are_empty(win->comm->engine) || win->comm->engine->abandoned_sends)
        progress_poll(win->comm->engine); /* or a long epoch would pile up its commands */
    keep_pace(win, rank);
    return MPI_SUCCESS;
}

void command_control(struct win *win, int rank, enum command_kind kind)
{
    win->targets[rank].unconfirmed = 0;
    struct errand *errand = begin_errand(win, rank);
    expect_reply(errand, win->comm, rank, kind >= COMMAND_LOCK_SHARED ? TAG_GRANT : TAG_REPLY,
                 data_of_bytes(&errand->answer, sizeof errand->answer));
    send_copy(win, rank, TAG_COMMAND, &(struct command){ .kind = kind }, sizeof(struct command));
    end_errand(errand, NULL);
}
