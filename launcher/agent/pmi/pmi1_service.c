#include "launcher/agent/pmi/pmi1_service.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/hash.h"
#include "launcher/control/notify.h"
#include "launcher/os/fd.h"
#include "launcher/os/reaper.h"
#include "pmi/mapping.h"
#include "pmi/pmi1_server.h"

/* Some clients have a buffer of this size, whatever they are told. */
enum { SAFE_VALUE_LENGTH = 960 };

struct client {
    ev_io io; /* active while the socket is open */
    struct pmi1_server server;
    bool in_fence, in_request;
};

static struct {
    struct pmi_service *shared;
    struct store store;
    struct client *clients;
    int count, in_fence;
    int own_host; /* its number in the mapping */
} service;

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
    struct buffer *output = &client->server.output;
    ssize_t count = buffer_length(output) ? buffer_write(output, client->io.fd) : 0;
    if (count < 0 && count != -EAGAIN)
        buffer_clear(output); /* it has gone, and its exit will be reported */
    int events = buffer_length(output) ? EV_WRITE : EV_READ;
    if (client->io.events & events)
        return;
    ev_io_stop(EV_DEFAULT, &client->io);
    ev_io_set(&client->io, client->io.fd, events);
    ev_io_start(EV_DEFAULT, &client->io);
}

/* PMI-1 has no failed fence. One fails only when ranks have left early, which ends the job. */
static void on_fence_over(void *unused, int error, struct wire_reader *journals)
{
    if (error || (journals->failed = store_merge(&service.store, *journals) < 0))
        return;
    service.in_fence = 0;
    for (int i = 0; i < service.count; i++) {
        service.clients[i].in_fence = false;
        pmi1_server_release(&service.clients[i].server);
        flush(&service.clients[i]);
    }
}

static void enter_fence(struct client *client)
{
    client->in_fence = true;
    if (++service.in_fence < service.count)
        return;
    struct buffer body = { 0 }, *journal = &service.store.journal;
    request_begin_fence(&body, FENCE_PMI1, 0, NULL, 0);
    buffer_append(&body, buffer_bytes(journal), buffer_length(journal));
    buffer_clear(journal);
    rpc_call(&service.shared->head, REQUEST_FENCE, &body, on_fence_over, NULL);
    buffer_free(&body);
}

static void on_answer(void *context, int error, struct wire_reader *answer)
{
    struct client *client = context;
    client->in_request = false;
    pmi1_server_complete(&client->server, error, answer);
    flush(client);
}

/* MPICH 5 removes its shared memory only in MPI_Finalize. It names the files after the FNV-1a hash
 * of the job's name, and the host's number. */
static void expect_mpich_files(void)
{
    uint32_t hash = hash_fnv1a(service.shared->launch->job_name);
    char *pattern = alloc_format("mpich_???_%x_%d", hash, service.own_host);
    reaper_add_files("/dev/shm/", pattern);
    free(pattern);
}

static void pass_on_error_report(const struct pmi1_server *server)
{
    bool is_sound = server->peer < service.shared->launch->job_size;
    enum rank_ending kind = server->error_report == ERROR_REPORT_FINALIZED
                                ? ENDING_PEER_FINALIZED
                                : ENDING_PEER_UNREACHABLE;
    notify_ending_in_full(service.shared->head.channel,
                          (struct ending){ server->rank, is_sound ? kind : ENDING_BAD_PMI,
                                           server->peer, .detail = server->detail });
}

static void serve(struct client *client)
{
    struct pmi1_server *server = &client->server;
    struct rpc *head = &service.shared->head;
    int local_rank = (int)(client - service.clients);
    for (enum pmi1_event event; (event = pmi1_server_step(server));) {
        if (event == PMI1_MALFORMED || (event == PMI1_FENCE && client->in_fence) ||
            (event == PMI1_REQUEST && client->in_request)) {
            notify_ending(head->channel, server->rank, ENDING_BAD_PMI, 0);
            disconnect(client);
            return;
        }
        if (event == PMI1_INIT) {
            if (!service.shared->inits[false])
                expect_mpich_files();
            pmi_service_note_init(local_rank, false);
        } else if (event == PMI1_ERROR_REPORT) {
            pass_on_error_report(server);
        } else if (event == PMI1_FINALIZE) {
            service.shared->finalizes[local_rank]++;
        } else if (event == PMI1_FENCE) {
            enter_fence(client);
        } else if (event == PMI1_ABORT) {
            notify_ending(head->channel, server->rank, ENDING_ABORT, server->abort_code);
        } else if (event == PMI1_REQUEST) {
            client->in_request = true;
            rpc_call(head, server->request_kind, &server->request, on_answer, client);
        }
    }
}

static bool read_requests(struct client *client)
{
    ssize_t count = buffer_read(&client->server.input, client->io.fd, 4096);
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

/* Without MAPPING_KEY, other libraries compare host names instead. */
static void preset_mapping(const struct launch_message *launch)
{
    int *host_of = alloc_zeroed((size_t)launch->job_size, sizeof(int));
    if (mapping_decode(launch->mapping, launch->job_size, host_of) == 0) {
        char *full = mapping_encode_in_full(host_of, launch->job_size);
        if (strlen(full) <= SAFE_VALUE_LENGTH)
            store_preset(&service.store, MAPPING_KEY, full);
        free(full);
        service.own_host = host_of[launch->ranks[0].rank];
    }
    store_preset(&service.store, MAPPING_LONG_KEY, launch->mapping);
    free(host_of);
}

void pmi1_service_open(struct pmi_service *shared)
{
    service.shared = shared;
    service.count = shared->launch->rank_count;
    service.clients = alloc_zeroed((size_t)service.count, sizeof *service.clients);
    preset_mapping(shared->launch);
}

void pmi1_service_close(void)
{
    for (int i = 0; i < service.count; i++) {
        disconnect(&service.clients[i]);
        pmi1_server_free(&service.clients[i].server);
    }
    free(service.clients);
    store_free(&service.store);
}

int pmi1_service_add_rank(int local_rank)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    int rc = fd_pair_keep(ends, 0);
    if (rc < 0)
        return rc;
    const struct launch_message *launch = service.shared->launch;
    struct client *client = &service.clients[local_rank];
    client->server = (struct pmi1_server){
        .store = &service.store,
        .job_name = launch->job_name,
        .universe_size = launch->universe_size,
        .rank = launch->ranks[local_rank].rank,
        .program_number = launch->ranks[local_rank].program_number,
    };
    ev_io_init(&client->io, on_ready, ends[0], EV_READ);
    ev_io_start(EV_DEFAULT, &client->io);
    return ends[1];
}

bool pmi1_service_is_in_fence(int local_rank)
{
    return service.clients[local_rank].in_fence;
}

void pmi1_service_remove_rank(int local_rank)
{
    struct client *client = &service.clients[local_rank];
    while (ev_is_active(&client->io) && read_requests(client))
        buffer_clear(&client->server.output);
    disconnect(client);
}
