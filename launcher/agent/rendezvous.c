#include "launcher/agent/rendezvous.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/agent/report.h"
#include "launcher/process.h"
#include "pmi/mapping.h"
#include "pmi/pmi1_server.h"

struct client {
    ev_io io; /* active while the socket is open */
    struct buffer input, output;
    bool in_fence;
    int finalizes;
};

static struct {
    struct channel *head;
    const struct launch *launch;
    struct store store;
    struct client *clients;
    int count, in_fence;
    struct buffer fence_data;
    int inits; /* the most that any rank has made */
} state;

static void disconnect(struct client *client)
{
    if (!ev_is_active(&client->io))
        return;
    ev_io_stop(EV_DEFAULT, &client->io);
    close(client->io.fd);
}

/* A client that does not read its answers is not read from, which bounds their memory. */
static void flush(struct client *client)
{
    if (!ev_is_active(&client->io))
        return;
    ssize_t count =
        buffer_length(&client->output) ? buffer_write(&client->output, client->io.fd) : 0;
    if (count < 0 && count != -EAGAIN)
        buffer_clear(&client->output); /* it has gone, and its exit will be reported */
    int events = buffer_length(&client->output) ? EV_WRITE : EV_READ;
    if (client->io.events & events)
        return;
    ev_io_stop(EV_DEFAULT, &client->io);
    ev_io_set(&client->io, client->io.fd, events);
    ev_io_start(EV_DEFAULT, &client->io);
}

static void enter_fence(struct client *client)
{
    client->in_fence = true;
    if (++state.in_fence < state.count)
        return;
    channel_send_fence(state.head, &state.store.journal);
    buffer_clear(&state.store.journal);
}

/* A rank that is a script may run several MPI programs in turn. */
static void note_init(const struct client *client)
{
    if (client->finalizes < state.inits)
        return;
    state.inits = client->finalizes + 1;
    wire_put_u32(channel_begin(state.head, FRAME_MPI_STARTED), (uint32_t)state.inits);
    channel_end(state.head);
}

static void serve(struct client *client)
{
    const struct launch *launch = state.launch;
    const struct launch_rank *own = &launch->ranks[client - state.clients];
    struct pmi1_server server = { &state.store, launch->job_name, launch->universe_size,
                                  own->program_number };
    int rank = own->rank, code;
    for (enum pmi1_event event;
         (event = pmi1_server_step(&server, &client->input, &client->output, &code));) {
        if (event == PMI1_MALFORMED || (event == PMI1_FENCE && client->in_fence)) {
            report_ending(state.head, rank, ENDING_BAD_PMI, 0);
            disconnect(client);
            return;
        }
        if (event == PMI1_INIT)
            note_init(client);
        else if (event == PMI1_FINALIZE)
            client->finalizes++;
        else if (event == PMI1_FENCE)
            enter_fence(client);
        else if (event == PMI1_ABORT)
            report_ending(state.head, rank, ENDING_ABORT, code);
    }
}

static bool read_requests(struct client *client)
{
    ssize_t count = buffer_read(&client->input, client->io.fd, 4096);
    if (count > 0)
        serve(client);
    else if (count != -EAGAIN)
        disconnect(client);
    return count > 0;
}

static void on_ready(struct ev_loop *loop, ev_io *io, int events)
{
    struct client *client = CONTAINER_OF(io, struct client, io);
    if (events & EV_READ)
        read_requests(client);
    flush(client);
}

void rendezvous_open(struct channel *head, const struct launch *launch)
{
    state.head = head;
    state.launch = launch;
    state.count = launch->rank_count;
    state.clients = alloc_zeroed((size_t)state.count, sizeof *state.clients);
    store_preset(&state.store, MAPPING_KEY, launch->mapping);
}

void rendezvous_close(void)
{
    for (int i = 0; i < state.count; i++) {
        disconnect(&state.clients[i]);
        buffer_free(&state.clients[i].input);
        buffer_free(&state.clients[i].output);
    }
    free(state.clients);
    store_free(&state.store);
    buffer_free(&state.fence_data);
}

int rendezvous_add_rank(int local_rank)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    int rc = fd_pair_keep(ends, 0);
    if (rc < 0)
        return rc;
    struct client *client = &state.clients[local_rank];
    ev_io_init(&client->io, on_ready, ends[0], EV_READ);
    ev_io_start(EV_DEFAULT, &client->io);
    return ends[1];
}

int rendezvous_remove_rank(int local_rank)
{
    struct client *client = &state.clients[local_rank];
    while (ev_is_active(&client->io) && read_requests(client))
        buffer_clear(&client->output);
    disconnect(client);
    return client->finalizes;
}

void rendezvous_add_fence_data(const char *bytes, size_t length)
{
    buffer_append(&state.fence_data, bytes, length);
}

int rendezvous_end_fence(void)
{
    if (state.in_fence < state.count ||
        store_merge(&state.store, wire_reader_of(&state.fence_data)) < 0)
        return -EPROTO;
    buffer_clear(&state.fence_data);
    state.in_fence = 0;
    for (int i = 0; i < state.count; i++) {
        state.clients[i].in_fence = false;
        pmi1_server_release(&state.clients[i].output);
        flush(&state.clients[i]);
    }
    return 0;
}
