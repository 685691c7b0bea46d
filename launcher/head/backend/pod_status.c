#include "launcher/head/backend/pod_status.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/head/backend/pod_query.h"

/* A pod's status lags behind its container's death, so it is asked for several times. */
#define TIMEOUT_SECONDS 2.5
#define ASK_EVERY_SECONDS 0.3

/* Records that semicolons separate. The first has the pod's times of deletion and creation, and why
 * it failed. Then each container has two, for how its present and its previous run ended: its name,
 * the time and the reason. */
#define FIELDS                                                                                     \
    "{.metadata.deletionTimestamp} {.metadata.creationTimestamp} {.status.reason}"                 \
    "{range .status.containerStatuses[*]}"                                                         \
    ";{.name} {.state.terminated.finishedAt} {.state.terminated.reason}"                           \
    ";{.name} {.lastState.terminated.finishedAt} {.lastState.terminated.reason}{end}"

struct pod_status {
    struct backend *backend;
    const char *pod;
    char since[32]; /* when the pod was last well, in the API's form, which sorts as text */
    struct pod_query query;
    bool seems_well; /* An answer has come, and it showed no change. */
    ev_timer again, deadline;
};

static void finish(struct pod_status *status)
{
    status->backend->is_investigating = false;
    ev_timer_stop(EV_DEFAULT, &status->again);
    ev_timer_stop(EV_DEFAULT, &status->deadline);
    pod_query_free(&status->query);
}

/* Each record has three words, any of which may be empty. */
static bool take_record(char **rest, const char *words[3])
{
    char *record = strsep(rest, ";");
    for (int i = 0; i < 3; i++)
        if (!(words[i] = strsep(&record, " ")))
            return false;
    return true;
}

static bool explain_by_container(const struct pod_status *status, char *records)
{
    const char *container = status->backend->job->kubernetes.container;
    for (const char *words[3]; take_record(&records, words);) {
        const char *name = words[0], *ended_at = words[1], *reason = words[2];
        if (strcmp(ended_at, status->since) < 0 || (container && strcmp(name, container) != 0))
            continue;
        if (strcmp(reason, "OOMKilled") == 0)
            backend_notify(status->backend, BACKEND_REMARK,
                           "a container of %s was killed: out of memory", status->pod);
        else
            backend_notify(status->backend, BACKEND_REMARK, "the container %s of %s has ended: %s",
                           name, status->pod, reason);
        return true;
    }
    return false;
}

/* Returns false if the records show no change. `records` is NULL if there is no such pod. */
static bool explain(const struct pod_status *status, char *records)
{
    const char *words[3];
    if (!take_record(&records, words) || *words[0])
        backend_notify(status->backend, BACKEND_REMARK, "the pod %s was deleted", status->pod);
    else if (strcmp(words[1], status->since) > 0)
        backend_notify(status->backend, BACKEND_REMARK,
                       "the pod %s was deleted, and another has its name", status->pod);
    else if (*words[2])
        backend_notify(status->backend, BACKEND_REMARK, "the pod %s has ended: %s", status->pod,
                       words[2]);
    else
        return explain_by_container(status, records);
    return true;
}

static void on_status(struct pod_query *query, char *output, const char *problem)
{
    struct pod_status *status = CONTAINER_OF(query, struct pod_status, query);
    if ((!output && !strstr(problem, "(NotFound)")) || explain(status, output)) {
        finish(status);
        return;
    }
    status->seems_well = true;
    ev_timer_again(EV_DEFAULT, &status->again);
}

static void ask(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pod_status *status = CONTAINER_OF(timer, struct pod_status, again);
    ev_timer_stop(loop, timer);
    pod_query_start(&status->query, status->pod, FIELDS);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pod_status *status = CONTAINER_OF(timer, struct pod_status, deadline);
    if (status->seems_well)
        backend_notify(status->backend, BACKEND_REMARK,
                       "the API server reports no change in the pod %s", status->pod);
    finish(status);
}

struct pod_status *pod_status_create(struct backend *backend, const char *pod, time_t well_at)
{
    struct tm parts;
    if (!gmtime_r(&well_at, &parts))
        return NULL;
    struct pod_status *status = alloc_zeroed(1, sizeof *status);
    *status = (struct pod_status){ .backend = backend,
                                   .pod = pod,
                                   .query = { .backend = backend, .answered = on_status } };
    strftime(status->since, sizeof status->since, "%FT%TZ", &parts);
    backend->is_investigating = true;
    ev_timer_init(&status->deadline, on_deadline, TIMEOUT_SECONDS, 0);
    ev_timer_start(EV_DEFAULT, &status->deadline);
    ev_timer_init(&status->again, ask, 0, ASK_EVERY_SECONDS);
    ask(EV_DEFAULT, &status->again, 0);
    return status;
}

void pod_status_destroy(struct pod_status *status)
{
    if (status)
        finish(status);
    free(status);
}
