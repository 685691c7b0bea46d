#include "launcher/head/inquest.h"

#include <string.h>

#include "launcher/head/kubectl.h"

/* A pod's status lags behind its container's death. */
#define PATIENCE_SECONDS 2.5
#define ASK_EVERY_SECONDS 0.3

static struct {
    const char *pod;
    struct outcome *outcome;
    struct query query;
    bool seems_well;
    ev_timer again, deadline;
} inquest;

static void finish(void)
{
    ev_timer_stop(EV_DEFAULT, &inquest.again);
    ev_timer_stop(EV_DEFAULT, &inquest.deadline);
    query_free(&inquest.query);
}

static void on_status(struct query *query, char *output, const char *problem)
{
    if (!output && !strstr(problem, "(NotFound)")) {
        finish();
        return;
    }
    char *reasons =
        output && *output == '|' ? output + 1 : NULL; /* unless a time of deletion comes first */
    if (!reasons) {
        outcome_remark(inquest.outcome, "the pod %s was deleted", inquest.pod);
    } else if (strstr(reasons, "OOMKilled")) {
        outcome_remark(inquest.outcome, "a container of %s was killed: out of memory", inquest.pod);
    } else if (*(reasons = text_trim(reasons))) {
        outcome_remark(inquest.outcome, "the pod %s or a container in it has ended: %s",
                       inquest.pod, reasons);
    } else {
        inquest.seems_well = true;
        ev_timer_again(EV_DEFAULT, &inquest.again);
        return;
    }
    finish();
}

static void ask(struct ev_loop *loop, ev_timer *timer, int events)
{
    ev_timer_stop(loop, timer);
    query_start(&inquest.query, inquest.pod,
                "{.metadata.deletionTimestamp}|{.status.reason} "
                "{.status.containerStatuses[*].state.terminated.reason} "
                "{.status.containerStatuses[*].lastState.terminated.reason}");
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    if (inquest.seems_well)
        outcome_remark(inquest.outcome,
                       "the API server has the pod %s as running; look at its node and its kubelet",
                       inquest.pod);
    finish();
}

void inquest_begin(const char *pod, struct outcome *outcome)
{
    if (inquest.pod)
        return;
    inquest.pod = pod;
    inquest.outcome = outcome;
    inquest.query.answered = on_status;
    ev_timer_init(&inquest.deadline, on_deadline, PATIENCE_SECONDS, 0);
    ev_timer_start(EV_DEFAULT, &inquest.deadline);
    ev_timer_init(&inquest.again, ask, 0, ASK_EVERY_SECONDS);
    ask(EV_DEFAULT, &inquest.again, 0);
}

bool inquest_is_under_way(void)
{
    return ev_is_active(&inquest.deadline);
}
