#include "launcher/agent/pmi/pmi1_service.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/hash.h"
#include "launcher/agent/pmi/rejoin_listener.h"
#include "launcher/control/notify.h"
#include "launcher/os/fd.h"
#include "launcher/os/reaper.h"
#include "pmi/mapping.h"
#include "pmi/pmi1_server.h"

/* A rank's programs take turns, and each may use either of its connections. */
enum { INHERITED, REJOINED, CLIENTS_PER_RANK };

/* One of a rank's connections. */
struct client {
    struct pmi1_service *service;
    struct pmi1_server *server; /* NULL until it is first opened */
    ev_io io;                   /* active while the socket is open */
    bool in_fence, in_request, in_spawn;
    bool is_unfinished; /* a program has initialized through it, and not finalized */
    bool is_refused;    /* its library must not start, so it gets no more answers */
};

struct pmi1_service {
    struct pmi_context *context;
    struct store *store;
    struct rejoin_listener *listener;
    struct client *clients; /* CLIENTS_PER_RANK for each local rank */
    int count;              /* of ranks */
    int in_fence;           /* how many of them have entered the current fence */
    char *fetched_key;      /* while the head is being asked for it; or NULL */
};

static struct client *clients_of(const struct pmi1_service *service, int local_rank)
{
    return &service->clients[(size_t)local_rank * CLIENTS_PER_RANK];
}

static void disconnect(struct client *client)
{
    if (!ev_is_active(&client->io))
        return;
    ev_io_stop(EV_DEFAULT, &client->io);
    close(client->io.fd);
}

/* Sends what answers it can. Nothing is read from a client until it has taken them all, so one that
 * never reads cannot make them pile up. */
static void flush(struct client *client)
{
    if (!ev_is_active(&client->io))
        return;
    struct buffer *output = &client->server->output;
    ssize_t count = buffer_length(output) ? buffer_write(output, client->io.fd) : 0;
    if (count < 0 && count != -EAGAIN)
        buffer_clear(output); /* the rank has gone, and its exit will be reported */
    int events = buffer_length(output) ? EV_WRITE : EV_READ;
    if (client->io.events & events)
        return;
    ev_io_stop(EV_DEFAULT, &client->io);
    ev_io_set(&client->io, client->io.fd, events);
    ev_io_start(EV_DEFAULT, &client->io);
}

/* PMI-1 cannot say that a fence has failed, so the ranks are left waiting. That happens when some
 * rank has left early, and then the head ends the job. So it does if this agent drops its channel,
 * as it does over malformed keys. */
static void on_fence_over(void *context, int error, struct wire_reader *journals)
{
    struct pmi1_service *service = context;
    journals->failed = error == EPROTO;
    if (error)
        return;
    if (!wire_get_u32(journals))
        store_forget(service->store);
    if ((journals->failed |= store_merge(service->store, *journals) < 0))
        return;
    service->in_fence = 0;
    for (int i = 0; i < service->count * CLIENTS_PER_RANK; i++) {
        if (!service->clients[i].in_fence)
            continue;
        service->clients[i].in_fence = false;
        pmi1_server_release(service->clients[i].server);
        flush(&service->clients[i]);
    }
}

static void enter_fence(struct client *client)
{
    struct pmi1_service *service = client->service;
    client->in_fence = true;
    if (++service->in_fence < service->count)
        return;
    struct buffer body = { 0 };
    request_begin_fence(&body, FENCE_PMI1, 0, 0);
    store_take_journal(service->store, &body);
    rpc_call(&service->context->head, REQUEST_FENCE, &body, on_fence_over, service);
    buffer_free(&body);
}

static void on_answer(void *context, int error, struct wire_reader *answer)
{
    struct client *client = context;
    client->in_request = false;
    pmi1_server_complete(client->server, error, answer);
    flush(client);
}

static void on_spawned(void *context, int error, struct wire_reader *answer)
{
    struct client *client = context;
    client->in_spawn = false;
    pmi1_server_complete_spawn(client->server, error, answer);
    flush(client);
}

/* MPICH 5 removes its shared memory only in MPI_Finalize, so a failed job would leave it behind. It
 * names the files after the FNV-1a hash of the job's name, and the host's number. */
static void register_mpich_files(const struct pmi1_service *service)
{
    uint32_t hash = hash_fnv1a(service->context->launch->job_name);
    char *pattern = alloc_format("mpich_???_%x_%d", hash, service->context->launch->host_number);
    reaper_add_files("/dev/shm/", pattern);
    free(pattern);
}

static void forward_error_report(const struct pmi_context *context,
                                 const struct pmi1_server *server)
{
    bool is_valid = server->peer_rank < context->launch->job_size;
    enum rank_ending kind = server->error_report == ERROR_REPORT_FINALIZED
                                ? ENDING_PEER_FINALIZED
                                : ENDING_PEER_UNREACHABLE;
    notify_ending_in_full(context->head.channel,
                          (struct ending){ server->config.rank, is_valid ? kind : ENDING_BAD_PMI,
                                           server->peer_rank, .detail = server->detail });
}

static void serve(struct client *client);

static void on_key_fetched(void *context, int error, struct wire_reader *answer)
{
    struct pmi1_service *service = context;
    bool has_all = wire_get_u32(answer);
    if (error || (answer->failed |= store_merge(service->store, *answer) < 0))
        return; /* The head is gone, and the job with it. */
    store_note_fetched(service->store, service->fetched_key, has_all);
    free(service->fetched_key);
    service->fetched_key = NULL;
    for (int i = 0; i < service->count * CLIENTS_PER_RANK; i++) {
        struct client *client = &service->clients[i];
        if (ev_is_active(&client->io)) {
            pmi1_server_note_fetched(client->server);
            serve(client);
            flush(client);
        }
    }
}

static void fetch_key(struct pmi1_service *service, const char *key)
{
    struct buffer body = { 0 };
    wire_put_text(&body, service->fetched_key = alloc_format("%s", key));
    rpc_call(&service->context->head, REQUEST_KEY, &body, on_key_fetched, service);
    buffer_free(&body);
}

static void serve(struct client *client)
{
    struct pmi1_server *server = client->server;
    struct pmi_context *context = client->service->context;
    struct rpc *head = &context->head;
    int local_rank = (int)(client - client->service->clients) / CLIENTS_PER_RANK;
    for (enum pmi1_event event; !client->is_refused && (event = pmi1_server_step(server));) {
        if (server->shows_library &&
            (client->is_refused = !library_check_admits(
                 context->libraries, local_rank, context->finalizes[local_rank], server->abi)))
            break;
        if (event == PMI1_MALFORMED ||
            (event == PMI1_FENCE && pmi1_service_is_in_fence(client->service, local_rank)) ||
            (event == PMI1_REQUEST && client->in_request) ||
            (event == PMI1_SPAWN && client->in_spawn)) {
            notify_ending(head->channel, server->config.rank, ENDING_BAD_PMI, 0);
            disconnect(client);
            return;
        }
        if (event == PMI1_INIT) {
            if (!context->inits[PMI_DIALECT_PMI1])
                register_mpich_files(client->service);
            pmi_context_count_init(context, local_rank, PMI_DIALECT_PMI1);
            client->is_unfinished = true;
        } else if (event == PMI1_ERROR_REPORT) {
            forward_error_report(context, server);
        } else if (event == PMI1_FINALIZE) {
            pmi_context_count_finalize(context, local_rank);
            client->is_unfinished = false;
        } else if (event == PMI1_FENCE) {
            enter_fence(client);
        } else if (event == PMI1_ABORT) {
            notify_ending(head->channel, server->config.rank, ENDING_ABORT, server->abort_code);
            context->output.take_last(context->output.context, local_rank);
        } else if (event == PMI1_REQUEST) {
            client->in_request = true;
            rpc_call(head, server->request_kind, &server->request, on_answer, client);
        } else if (event == PMI1_SPAWN) {
            client->in_spawn = true;
            rpc_call(head, REQUEST_SPAWN, &server->request, on_spawned, client);
        }
    }
    if (server->lacks_key && !client->service->fetched_key)
        fetch_key(client->service, server->key);
    server->lacks_key = false;
    if (client->is_refused) {
        buffer_clear(&server->input);
        buffer_clear(&server->output);
    }
}

/* Returns whether anything was read. */
static bool read_requests(struct client *client)
{
    ssize_t count = buffer_read(&client->server->input, client->io.fd, 4096);
    if (count > 0)
        serve(client);
    else if (count != -EAGAIN)
        disconnect(client);
    return count > 0;
}

/* Serves what a program that has gone left in its socket, and closes that. */
static void drain(struct client *client)
{
    while (ev_is_active(&client->io) && read_requests(client))
        buffer_clear(&client->server->output);
    disconnect(client);
}

static void on_ready(struct ev_loop *loop, ev_io *io, int events)
{
    struct client *client = CONTAINER_OF(io, struct client, io);
    if (events & EV_READ)
        read_requests(client);
    flush(client);
}

static void open_client(struct pmi1_service *service, int local_rank, int which, int fd)
{
    const struct launch_message *launch = service->context->launch;
    struct client *client = &clients_of(service, local_rank)[which];
    ASSERT(!ev_is_active(&client->io));
    client->service = service;
    if (!client->server)
        client->server = pmi1_server_create((struct pmi1_config){
            .store = service->store,
            .job_name = launch->job_name,
            .universe_size = launch->universe_size,
            .rank = launch->ranks[local_rank].rank,
            .program_number = launch->ranks[local_rank].program_number,
        });
    client->server->awaits_key = client->server->was_pending = false;
    buffer_clear(&client->server->input);
    buffer_clear(&client->server->output);
    ev_io_init(&client->io, on_ready, fd, EV_READ);
    ev_io_start(EV_DEFAULT, &client->io);
}

/* A program that has died without finalizing does not count, if its connection shows that it has.
 * The next one is then let in, and its initializing ends the job. */
static bool is_busy(void *context, int local_rank)
{
    struct pmi1_service *service = context;
    struct client *rejoined = &clients_of(service, local_rank)[REJOINED];
    if (ev_is_active(&rejoined->io)) { /* the loop may not have seen its end yet */
        if (poll(&(struct pollfd){ rejoined->io.fd, POLLRDHUP, 0 }, 1, 0) <= 0)
            return true;
        drain(rejoined);
    }
    return service->context->is_unfinished[local_rank] && !rejoined->is_unfinished;
}

static void adopt(void *service, int local_rank, int fd)
{
    open_client(service, local_rank, REJOINED, fd);
}

/* If the mapping is too long for other libraries, it is left out and they compare host names. */
static void preset_mapping(struct pmi1_service *service, const struct launch_message *launch)
{
    if (!*launch->mapping) {
        store_forget(service->store);
        return;
    }
    int *host_of = alloc_zeroed((size_t)launch->job_size, sizeof(int));
    if (mapping_decode(launch->mapping, launch->job_size, host_of) == 0) {
        char *full = mapping_encode_in_full(host_of, launch->job_size);
        if (strlen(full) <= MAPPING_SHORT_LENGTH)
            store_preset(service->store, MAPPING_KEY, full);
        free(full);
    }
    store_preset(service->store, MAPPING_LONG_KEY, launch->mapping);
    free(host_of);
}

struct pmi1_service *pmi1_service_create(struct pmi_context *context)
{
    struct pmi1_service *service = alloc_zeroed(1, sizeof *service);
    service->context = context;
    service->store = store_create();
    service->count = context->launch->rank_count;
    service->clients =
        alloc_zeroed((size_t)service->count * CLIENTS_PER_RANK, sizeof *service->clients);
    service->listener =
        rejoin_listener_create(context, (struct rejoin_owner){ service, is_busy, adopt });
    preset_mapping(service, context->launch);
    for (char **key = context->launch->keys.items; key && *key; key += 2)
        store_preset(service->store, key[0], key[1]);
    return service;
}

void pmi1_service_destroy(struct pmi1_service *service)
{
    rejoin_listener_destroy(service->listener);
    for (int i = 0; i < service->count * CLIENTS_PER_RANK; i++) {
        disconnect(&service->clients[i]);
        if (service->clients[i].server)
            pmi1_server_destroy(service->clients[i].server);
    }
    free(service->clients);
    free(service->fetched_key);
    store_destroy(service->store);
    free(service);
}

int pmi1_service_add_rank(struct pmi1_service *service, int local_rank)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    int rc = fd_pair_keep(ends, 0);
    if (rc < 0)
        return rc;
    open_client(service, local_rank, INHERITED, ends[0]);
    return ends[1];
}

const char *pmi1_service_rejoin_address(const struct pmi1_service *service)
{
    return rejoin_listener_address(service->listener);
}

bool pmi1_service_is_in_fence(const struct pmi1_service *service, int local_rank)
{
    const struct client *clients = clients_of(service, local_rank);
    return clients[INHERITED].in_fence || clients[REJOINED].in_fence;
}

void pmi1_service_remove_rank(struct pmi1_service *service, int local_rank)
{
    for (int which = 0; which < CLIENTS_PER_RANK; which++)
        drain(&clients_of(service, local_rank)[which]);
}
