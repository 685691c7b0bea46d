#include "launcher/agent/oom.h"

#include <ev.h>

#include "common/cgroup.h"

/* A kill is forgotten after one or two of these. */
#define SAMPLE_SECONDS 30.0

static long older, newer;

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    older = newer;
    newer = cgroup_oom_kills(NULL);
}

void oom_watch(void)
{
    static ev_timer timer;
    older = newer = cgroup_oom_kills(NULL);
    ev_timer_init(&timer, on_timer, SAMPLE_SECONDS, SAMPLE_SECONDS);
    ev_timer_start(EV_DEFAULT, &timer);
}

bool oom_has_struck(void)
{
    return cgroup_oom_kills(NULL) > older;
}
