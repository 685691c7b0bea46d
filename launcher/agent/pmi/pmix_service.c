#include "launcher/agent/pmi/pmix_service.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/list.h"
#include "launcher/agent/pmi/pmix_job.h"
#include "launcher/agent/pmi/pmix_listener.h"
#include "launcher/agent/rank_output.h"
#include "launcher/control/notify.h"
#include "launcher/os/status.h"

/* libpmix waits for ever for data that a rank never committed. Once the rank is gone, this is how
 * long it gets to find what there is. */
#define FETCH_PATIENCE_SECONDS 1.0

struct fetch {
    struct list_node node;
    int local_rank;
    uint32_t call_id;
    bool is_overdue;
};

static struct {
    struct pmi_service *shared;
    int port;
    bool is_wanted;
    struct buffer guests; /* descriptors, while they wait for the server */
    struct openpmix_job job;
    const struct openpmix_server *server; /* NULL until it runs */
    ev_async wake;
    bool *has_exited; /* by local rank */
    struct list fetches;
    ev_timer patience;
} service;

static void fail(const char *why)
{
    notify_cannot_start(service.shared->head.channel, STATUS_CANNOT_RUN,
                        "serve PMIx, which a rank needs,", why);
}

/* Other hosts' fetches */

static void finish_fetch(struct fetch *fetch, int error, const struct buffer *data)
{
    rpc_answer(&service.shared->head, fetch->call_id, error, data);
    list_remove(&service.fetches, &fetch->node);
    free(fetch);
}

static void on_patience(struct ev_loop *loop, ev_timer *timer, int events)
{
    LIST_EACH (node, &service.fetches) {
        struct fetch *fetch = CONTAINER_OF(node, struct fetch, node);
        if (fetch->is_overdue)
            finish_fetch(fetch, ENOENT, NULL);
        else
            fetch->is_overdue = service.has_exited[fetch->local_rank];
    }
    if (!service.fetches.first)
        ev_timer_stop(loop, timer);
}

static void submit(const struct fetch *fetch)
{
    if (service.server)
        service.server->fetch(service.shared->launch->ranks[fetch->local_rank].rank);
}

void pmix_service_fetch(int local_rank, uint32_t call_id)
{
    struct fetch *fetch = alloc_zeroed(1, sizeof *fetch);
    *fetch = (struct fetch){ .local_rank = local_rank, .call_id = call_id };
    list_append(&service.fetches, &fetch->node);
    ev_timer_start(EV_DEFAULT, &service.patience);
    submit(fetch);
}

/* Upcalls */

static void on_answer(void *upcall, int error, struct wire_reader *answer)
{
    service.server->complete(upcall, error, answer);
}

static void act_on(const struct upcall *upcall, int local_rank)
{
    switch (upcall->kind) {
    case UPCALL_CONNECTED:
        pmi_service_note_init(local_rank, true);
        break;
    case UPCALL_FINALIZED:
        service.shared->finalizes[local_rank]++;
        break;
    case UPCALL_ABORT:
        notify_ending(service.shared->head.channel, upcall->rank, ENDING_ABORT, upcall->number);
        break;
    case UPCALL_LOG: {
        bool is_error = upcall->number == STDERR_FILENO && !service.shared->launch->merges_stderr;
        rank_output_insert(local_rank, is_error ? STREAM_STDERR : STREAM_STDOUT, &upcall->body);
        break;
    }
    case UPCALL_FETCHED:
        LIST_EACH (node, &service.fetches) {
            struct fetch *fetch = CONTAINER_OF(node, struct fetch, node);
            if (fetch->local_rank == local_rank) {
                finish_fetch(fetch, upcall->number, &upcall->body);
                break;
            }
        }
        break;
    default:
        break;
    }
}

static void take_upcalls(void)
{
    for (struct upcall *upcall; service.server && (upcall = service.server->take());) {
        if (upcall->kind == UPCALL_REQUEST) {
            rpc_call(&service.shared->head, (enum request_kind)upcall->number, &upcall->body,
                     on_answer, upcall);
            continue;
        }
        int local_rank = launch_message_local_rank(service.shared->launch, upcall->rank);
        if (local_rank >= 0)
            act_on(upcall, local_rank);
        service.server->complete(upcall, local_rank < 0 ? ENOENT : 0, NULL);
    }
}

static void on_wake(struct ev_loop *loop, ev_async *wake, int events)
{
    take_upcalls();
}

static void wake_from_any_thread(void)
{
    ev_async_send(EV_DEFAULT, &service.wake);
}

/* Starting the server */

static void admit_guests(void)
{
    for (int fd; service.server && buffer_length(&service.guests);) {
        memcpy(&fd, buffer_bytes(&service.guests), sizeof fd);
        buffer_consume(&service.guests, sizeof fd);
        int rc = service.server->adopt(fd);
        if (rc < 0)
            fail(strerror(-rc));
    }
}

/* If this fails, the guests are left waiting: the job's end says more than their errors would. */
static void on_description(void *unused, int error, struct wire_reader *description)
{
    struct cause cause;
    if (error)
        return;
    ev_async_start(EV_DEFAULT, &service.wake);
    pmix_listener_make_room();
    if (pmix_job_make(service.shared->launch, description, &service.job, &cause) < 0 ||
        !(service.server = openpmix_server_start(&service.job, wake_from_any_thread, &cause)))
        fail(cause.text);
    admit_guests();
    LIST_EACH (node, &service.fetches)
        submit(CONTAINER_OF(node, struct fetch, node));
}

static void on_guest(int fd)
{
    buffer_append(&service.guests, &fd, sizeof fd);
    if (!service.is_wanted)
        rpc_call(&service.shared->head, REQUEST_DESCRIBE, NULL, on_description, NULL);
    service.is_wanted = true;
    admit_guests();
}

void pmix_service_open(struct pmi_service *shared)
{
    service.shared = shared;
    service.has_exited = alloc_zeroed((size_t)shared->launch->rank_count, sizeof(bool));
    ev_async_init(&service.wake, on_wake);
    ev_timer_init(&service.patience, on_patience, FETCH_PATIENCE_SECONDS, FETCH_PATIENCE_SECONDS);
    service.port = pmix_listener_open(shared->head.channel, shared->launch, on_guest);
}

void pmix_service_close(void)
{
    pmix_listener_close();
    LIST_EACH (node, &service.fetches)
        finish_fetch(CONTAINER_OF(node, struct fetch, node), ENOENT, NULL);
    if (service.server)
        service.server->stop();
    pmix_job_free(&service.job);
    buffer_free(&service.guests);
    free(service.has_exited);
}

int pmix_service_port(void)
{
    return service.port < 0 ? 0 : service.port;
}

bool pmix_service_holds_data(void)
{
    return service.server;
}

void pmix_service_remove_rank(int local_rank)
{
    take_upcalls();
    service.has_exited[local_rank] = true;
}
