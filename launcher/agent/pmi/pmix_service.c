#include "launcher/agent/pmi/pmix_service.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/descriptor.h"
#include "common/list.h"
#include "launcher/agent/pmi/pmix_job.h"
#include "launcher/agent/pmi/pmix_listener.h"
#include "launcher/control/notify.h"
#include "launcher/os/status.h"

/* libpmix waits for ever for data that a rank never committed. So once the rank has exited, libpmix
 * gets one or two of these intervals to answer, and then the fetch fails. */
#define FETCH_CHECK_SECONDS 1.0

/* Another host's request for the data of a rank here. */
struct fetch {
    struct list_node node;
    int local_rank;
    uint32_t call_id;
    bool is_overdue; /* the rank had already exited at the last check */
};

/* The MPI program that a rank is running, or ran last. Open MPI lets it start another, which then
 * connects as the same rank. That is no sign that the first has failed. */
struct program_link {
    int fd;      /* its connection, which libpmix owns and may have closed */
    ino_t inode; /* of that socket; 0 if there has been none */
    bool has_started_another;
};

struct pmix_service {
    struct pmi_context *context;
    struct pmix_listener *listener; /* NULL if it could not listen */
    int port;                       /* or -errno */
    bool has_asked_head;            /* for the job's description */
    struct buffer waiting_fds;      /* connections that came before the server was running */
    struct buffer refused_fds; /* left open, or their clients would print errors of their own */
    struct openpmix_job job;
    const struct openpmix_server *server; /* NULL until it runs */
    ev_async wake;                        /* libpmix's thread has queued an upcall */
    bool *has_exited;                     /* by local rank */
    struct program_link *programs;        /* by local rank */
    struct list fetches;
    ev_timer fetch_timer; /* active while there are fetches */
};

static void fail(const struct pmix_service *service, const char *why)
{
    /* If the job already has that option, this client is not an MPI library. */
    char *text = alloc_format("%s%s", why,
                              service->context->launch->swaps_library
                                  ? ""
                                  : "; an MPI program needs no PMIx with --library muster");
    notify_cannot_start(service->context->head.channel, STATUS_CANNOT_RUN,
                        "serve PMIx, which a rank needs,", text);
    free(text);
}

/* Other hosts' fetches */

static void finish_fetch(struct pmix_service *service, struct fetch *fetch, int error,
                         const struct buffer *data)
{
    rpc_answer(&service->context->head, fetch->call_id, error, data);
    list_remove(&service->fetches, &fetch->node);
    free(fetch);
}

static void on_fetch_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pmix_service *service = CONTAINER_OF(timer, struct pmix_service, fetch_timer);
    LIST_EACH (node, &service->fetches) {
        struct fetch *fetch = CONTAINER_OF(node, struct fetch, node);
        if (fetch->is_overdue)
            finish_fetch(service, fetch, ENOENT, NULL);
        else
            fetch->is_overdue = service->has_exited[fetch->local_rank];
    }
    if (!service->fetches.first)
        ev_timer_stop(loop, timer);
}

static void submit(const struct pmix_service *service, const struct fetch *fetch)
{
    if (service->server)
        service->server->fetch(service->context->launch->ranks[fetch->local_rank].rank);
}

void pmix_service_fetch(struct pmix_service *service, int local_rank, uint32_t call_id)
{
    struct fetch *fetch = alloc_zeroed(1, sizeof *fetch);
    *fetch = (struct fetch){ .local_rank = local_rank, .call_id = call_id };
    list_append(&service->fetches, &fetch->node);
    ev_timer_start(EV_DEFAULT, &service->fetch_timer);
    submit(service, fetch);
}

/* Upcalls */

static void on_answer(void *context, int error, struct wire_reader *answer)
{
    struct upcall *upcall = context;
    const struct pmix_service *service = upcall->context;
    service->server->complete(upcall, error, answer);
}

static void act_on(struct pmix_service *service, const struct upcall *upcall, int local_rank)
{
    switch (upcall->kind) {
    case UPCALL_CONNECTED:
        if (service->programs[local_rank].has_started_another)
            service->context->is_unfinished[local_rank] = false;
        pmi_context_count_init(service->context, local_rank, PMI_DIALECT_PMIX);
        break;
    case UPCALL_FINALIZED:
        pmi_context_count_finalize(service->context, local_rank);
        break;
    case UPCALL_ABORT:
        notify_ending(service->context->head.channel, upcall->rank, ENDING_ABORT, upcall->number);
        break;
    case UPCALL_LOG: {
        bool is_error = upcall->number == STDERR_FILENO && !service->context->launch->merges_stderr;
        service->context->output.log(service->context->output.context, local_rank,
                                     is_error ? STREAM_STDERR : STREAM_STDOUT, &upcall->body);
        break;
    }
    case UPCALL_FETCHED:
        LIST_EACH (node, &service->fetches) {
            struct fetch *fetch = CONTAINER_OF(node, struct fetch, node);
            if (fetch->local_rank == local_rank) {
                finish_fetch(service, fetch, upcall->number, &upcall->body);
                break;
            }
        }
        break;
    default:
        break;
    }
}

static void take_upcalls(struct pmix_service *service)
{
    for (struct upcall *upcall; service->server && (upcall = service->server->take());) {
        if (upcall->kind == UPCALL_REQUEST) {
            upcall->context = service;
            rpc_call(&service->context->head, (enum request_kind)upcall->number, &upcall->body,
                     on_answer, upcall);
            continue;
        }
        int local_rank = launch_message_local_rank(service->context->launch, upcall->rank);
        int error = upcall->kind == UPCALL_REFUSED ? ENOTSUP : local_rank < 0 ? ENOENT : 0;
        if (error == ENOTSUP)
            notify_refusal(service->context->head.channel, buffer_bytes(&upcall->body));
        else if (!error)
            act_on(service, upcall, local_rank);
        service->server->complete(upcall, error, NULL);
    }
}

static void on_wake(struct ev_loop *loop, ev_async *wake, int events)
{
    take_upcalls(CONTAINER_OF(wake, struct pmix_service, wake));
}

static void wake_from_any_thread(void *context)
{
    struct pmix_service *service = context;
    ev_async_send(EV_DEFAULT, &service->wake);
}

/* Starting the server */

/* Returns -1 if no connection is waiting. */
static int take_fd(struct buffer *fds)
{
    int fd = -1;
    if (buffer_length(fds)) {
        memcpy(&fd, buffer_bytes(fds), sizeof fd);
        buffer_consume(fds, sizeof fd);
    }
    return fd;
}

static void close_all(struct buffer *fds)
{
    for (int fd; (fd = take_fd(fds)) >= 0;)
        close(fd);
    buffer_free(fds);
}

static void admit_clients(struct pmix_service *service)
{
    for (int fd; service->server && (fd = take_fd(&service->waiting_fds)) >= 0;) {
        int rc = service->server->adopt(fd);
        if (rc < 0)
            fail(service, strerror(-rc));
    }
}

/* If the server cannot start, the clients are left waiting until the head ends the job. Its message
 * gives the cause, and the errors that they would print do not. */
static void on_description(void *context, int error, struct wire_reader *description)
{
    struct pmix_service *service = context;
    struct cause cause;
    if (error)
        return;
    ev_async_start(EV_DEFAULT, &service->wake);
    pmix_listener_release_low_fds(service->listener);
    if (pmix_job_make(service->context->launch, description, &service->job, &cause) < 0 ||
        !(service->server =
              openpmix_server_start(&service->job, wake_from_any_thread, service, &cause)))
        fail(service, cause.text);
    admit_clients(service);
    LIST_EACH (node, &service->fetches)
        submit(service, CONTAINER_OF(node, struct fetch, node));
}

static void note_connection(struct program_link *program, int fd)
{
    program->has_started_another = program->inode &&
                                   poll(&(struct pollfd){ program->fd, POLLRDHUP, 0 }, 1, 0) == 0 &&
                                   descriptor_inode(program->fd) == program->inode;
    if (!program->has_started_another)
        *program = (struct program_link){ .fd = fd, .inode = descriptor_inode(fd) };
}

static void on_client(void *context, int fd, int rank)
{
    struct pmix_service *service = context;
    int local_rank = launch_message_local_rank(service->context->launch, rank);
    if (local_rank >= 0 && !library_check_admits(service->context->libraries, local_rank,
                                                 service->context->finalizes[local_rank], NULL)) {
        buffer_append(&service->refused_fds, &fd, sizeof fd);
        return;
    }
    if (local_rank >= 0)
        note_connection(&service->programs[local_rank], fd);
    buffer_append(&service->waiting_fds, &fd, sizeof fd);
    if (!service->has_asked_head)
        rpc_call(&service->context->head, REQUEST_DESCRIBE, NULL, on_description, service);
    service->has_asked_head = true;
    admit_clients(service);
}

struct pmix_service *pmix_service_create(struct pmi_context *context)
{
    struct pmix_service *service = alloc_zeroed(1, sizeof *service);
    service->context = context;
    service->has_exited = alloc_zeroed((size_t)context->launch->rank_count, sizeof(bool));
    service->programs =
        alloc_zeroed((size_t)context->launch->rank_count, sizeof *service->programs);
    ev_async_init(&service->wake, on_wake);
    ev_timer_init(&service->fetch_timer, on_fetch_timer, FETCH_CHECK_SECONDS, FETCH_CHECK_SECONDS);
    service->port = pmix_listener_create(context->head.channel, context->launch, on_client, service,
                                         &service->listener);
    return service;
}

void pmix_service_destroy(struct pmix_service *service)
{
    pmix_listener_destroy(service->listener);
    LIST_EACH (node, &service->fetches)
        finish_fetch(service, CONTAINER_OF(node, struct fetch, node), ENOENT, NULL);
    if (service->server)
        service->server->stop();
    ev_async_stop(EV_DEFAULT, &service->wake);
    ev_timer_stop(EV_DEFAULT, &service->fetch_timer);
    pmix_job_free(&service->job);
    close_all(&service->waiting_fds);
    close_all(&service->refused_fds);
    free(service->has_exited);
    free(service->programs);
    free(service);
}

int pmix_service_port(const struct pmix_service *service)
{
    return service->port < 0 ? 0 : service->port;
}

bool pmix_service_is_running(const struct pmix_service *service)
{
    return service->server;
}

void pmix_service_remove_rank(struct pmix_service *service, int local_rank)
{
    take_upcalls(service);
    service->has_exited[local_rank] = true;
}
