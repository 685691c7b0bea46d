#include "launcher/head/backend/pod_status.h"

#include <string.h>

#include "launcher/head/backend/pod_query.h"

/* A pod's status lags behind its container's death. */
#define TIMEOUT_SECONDS 2.5
#define ASK_EVERY_SECONDS 0.3

/* Times of deletion and creation, and why it failed; then each container's ends, late and latest.
 */
#define FIELDS                                                                                     \
    "{.metadata.deletionTimestamp} {.metadata.creationTimestamp} {.status.reason}"                 \
    "{range .status.containerStatuses[*]}"                                                         \
    ";{.name} {.state.terminated.finishedAt} {.state.terminated.reason}"                           \
    ";{.name} {.lastState.terminated.finishedAt} {.lastState.terminated.reason}{end}"

static struct {
    const char *pod, *container;
    char since[32]; /* in the API's form, which sorts as text */
    struct outcome *outcome;
    struct pod_query query;
    bool seems_well;
    ev_timer again, deadline;
} pod_status;

static void finish(void)
{
    ev_timer_stop(EV_DEFAULT, &pod_status.again);
    ev_timer_stop(EV_DEFAULT, &pod_status.deadline);
    pod_query_free(&pod_status.query);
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

static bool explain_by_container(char *records)
{
    for (const char *words[3]; take_record(&records, words);) {
        const char *name = words[0], *ended_at = words[1], *reason = words[2];
        if (strcmp(ended_at, pod_status.since) < 0 ||
            (pod_status.container && strcmp(name, pod_status.container) != 0))
            continue;
        if (strcmp(reason, "OOMKilled") == 0)
            outcome_remark(pod_status.outcome, "a container of %s was killed: out of memory",
                           pod_status.pod);
        else
            outcome_remark(pod_status.outcome, "the container %s of %s has ended: %s", name,
                           pod_status.pod, reason);
        return true;
    }
    return false;
}

static bool explain(char *records)
{
    const char *words[3];
    if (!take_record(&records, words) || *words[0])
        outcome_remark(pod_status.outcome, "the pod %s was deleted", pod_status.pod);
    else if (strcmp(words[1], pod_status.since) > 0)
        outcome_remark(pod_status.outcome, "the pod %s was deleted, and another has its name",
                       pod_status.pod);
    else if (*words[2])
        outcome_remark(pod_status.outcome, "the pod %s has ended: %s", pod_status.pod, words[2]);
    else
        return explain_by_container(records);
    return true;
}

static void on_status(struct pod_query *query, char *output, const char *problem)
{
    if ((!output && !strstr(problem, "(NotFound)")) || explain(output)) {
        finish();
        return;
    }
    pod_status.seems_well = true;
    ev_timer_again(EV_DEFAULT, &pod_status.again);
}

static void ask(struct ev_loop *loop, ev_timer *timer, int events)
{
    ev_timer_stop(loop, timer);
    pod_query_start(&pod_status.query, pod_status.pod, FIELDS);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    if (pod_status.seems_well)
        outcome_remark(pod_status.outcome, "the API server reports no change in the pod %s",
                       pod_status.pod);
    finish();
}

void pod_status_begin(const char *pod, const char *container, time_t well_at,
                      struct outcome *outcome)
{
    struct tm parts;
    if (pod_status.pod || !gmtime_r(&well_at, &parts))
        return;
    strftime(pod_status.since, sizeof pod_status.since, "%FT%TZ", &parts);
    pod_status.pod = pod;
    pod_status.container = container;
    pod_status.outcome = outcome;
    pod_status.query.answered = on_status;
    ev_timer_init(&pod_status.deadline, on_deadline, TIMEOUT_SECONDS, 0);
    ev_timer_start(EV_DEFAULT, &pod_status.deadline);
    ev_timer_init(&pod_status.again, ask, 0, ASK_EVERY_SECONDS);
    ask(EV_DEFAULT, &pod_status.again, 0);
}

bool pod_status_is_under_way(void)
{
    return ev_is_active(&pod_status.deadline);
}
