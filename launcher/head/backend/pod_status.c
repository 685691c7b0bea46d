#include "launcher/head/backend/pod_status.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/head/backend/pod_query.h"

/* A pod's status lags behind its container's death, so it is asked for several times. */
#define TIMEOUT_SECONDS 2.5
#define ASK_EVERY_SECONDS 0.3

/* The last three are about the latest run of the job's container that has ended, if any has. */
enum { DELETED_AT, CREATED_AT, POD_REASON, CONTAINER, ENDED_AT, REASON, WORDS };
#define FIELDS                                                                                     \
    POD_QUERY_CONTAINER                                                                            \
    "{{or .metadata.deletionTimestamp ``}} {{.metadata.creationTimestamp}} "                       \
    "{{or .status.reason ``}} {{$c.name}} {{range .status.containerStatuses}}"                     \
    "{{if eq .name $c.name}}{{with or .state.terminated .lastState.terminated}}"                   \
    "{{or .finishedAt ``}} {{.reason}}{{end}}{{end}}{{end}}"

struct pod_status {
    struct backend *backend;
    const struct host *pod;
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

/* Returns false if the fields show no change. `fields` is NULL if there is no such pod. */
static bool explain(const struct pod_status *status, char *fields)
{
    struct backend *backend = status->backend;
    const char *words[WORDS], *pod = status->pod->name;
    for (int i = 0; i < WORDS; i++)
        words[i] = fields ? strsep(&fields, " ") : "";
    struct cause line;
    enum backend_event event = BACKEND_REMARK;
    if (!*words[CREATED_AT] || *words[DELETED_AT])
        cause_set(&line, 0, "the pod %s was deleted", pod);
    else if (strcmp(words[CREATED_AT], status->since) > 0)
        cause_set(&line, 0, "the pod %s was deleted, and another has its name", pod);
    else if (*words[POD_REASON])
        cause_set(&line, 0, "the pod %s has ended: %s", pod, words[POD_REASON]);
    else if (strcmp(words[ENDED_AT], status->since) < 0)
        return false;
    else if (strcmp(words[REASON], "OOMKilled") == 0)
        event = cause_set(&line, BACKEND_OUT_OF_MEMORY,
                          "a container of %s was killed: out of memory", pod);
    else
        cause_set(&line, 0, "the container %s of %s has ended: %s", words[CONTAINER], pod,
                  words[REASON]);
    backend->on_event(backend->owner, event, status->pod, line.text);
    return true;
}

static void on_status(struct pod_query *query, char *output, const char *problem)
{
    struct pod_status *status = CONTAINER_OF(query, struct pod_status, query);
    status->seems_well = (output || strstr(problem, "(NotFound)")) && !explain(status, output);
    if (status->seems_well)
        ev_timer_again(EV_DEFAULT, &status->again);
    else
        finish(status);
}

static void ask(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pod_status *status = CONTAINER_OF(timer, struct pod_status, again);
    ev_timer_stop(loop, timer);
    pod_query_start(&status->query, status->pod->name, FIELDS);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pod_status *status = CONTAINER_OF(timer, struct pod_status, deadline);
    if (status->seems_well)
        backend_notify(status->backend, BACKEND_REMARK,
                       "the API server reports no change in the pod %s", status->pod->name);
    finish(status);
}

struct pod_status *pod_status_create(struct backend *backend, const struct host *pod,
                                     time_t well_at)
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
