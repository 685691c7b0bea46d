#include "launcher/head/backend/pod_watch.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"

#define FIRST_PAUSE_SECONDS 0.25
/* An account need not be allowed to list. But an API server that is starting refuses everyone. */
#define REFUSED_PAUSE_SECONDS 60.0

static void on_line(struct pod_query *query, char *line)
{
    struct pod_watch *watch = CONTAINER_OF(query, struct pod_watch, query);
    struct pod_line pod;
    if (pod_line_parse(line, &pod))
        watch->on_pod(watch, &pod);
}

static void on_kubectl_end(struct pod_query *query, char *output, const char *problem)
{
    struct pod_watch *watch = CONTAINER_OF(query, struct pod_watch, query);
    bool has_listed = output || strstr(problem, "cannot watch");
    bool has_lasted = ev_now(EV_DEFAULT) - watch->started_at > REFUSED_PAUSE_SECONDS;
    double longest = !watch->on_end && strstr(problem, "cannot list") ? REFUSED_PAUSE_SECONDS
                                                                      : watch->longest_pause;
    double pause = has_lasted || (watch->must_list && has_listed) ? 0 : 2 * watch->again.repeat;
    watch->again.repeat = !pause ? FIRST_PAUSE_SECONDS : pause < longest ? pause : longest;
    ev_timer_again(EV_DEFAULT, &watch->again);
    watch->must_list &= !has_listed;
    if (watch->on_end)
        watch->on_end(watch, has_listed ? NULL : problem);
}

static void run_kubectl(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pod_watch *watch = CONTAINER_OF(timer, struct pod_watch, again);
    const char *selector = watch->query.backend->job->kubernetes.selector;
    char *which = alloc_format("--selector=%s", selector ? selector : "");
    ev_timer_stop(loop, timer);
    watch->started_at = ev_now(loop);
    watch->query.watches = !watch->must_list;
    pod_query_start(&watch->query, which,
                    watch->must_list ? pod_line_list_template : pod_line_watch_template);
    free(which);
}

void pod_watch_start(struct pod_watch *watch, const struct backend *backend, double delay)
{
    watch->query = (struct pod_query){ backend, on_kubectl_end, .on_line = on_line };
    ev_timer_init(&watch->again, run_kubectl, delay, 0);
    ev_timer_start(EV_DEFAULT, &watch->again);
}

void pod_watch_stop(struct pod_watch *watch)
{
    ev_timer_stop(EV_DEFAULT, &watch->again);
    pod_query_free(&watch->query);
}
