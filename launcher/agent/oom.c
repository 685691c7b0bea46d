#include "launcher/agent/oom.h"

#include <ev.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/cgroup.h"

/* A kill is forgotten after one or two of these intervals. */
#define SAMPLE_SECONDS 30.0

struct oom_monitor {
    ev_timer timer;
    long older, newer; /* the last two samples of the count */
};

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct oom_monitor *monitor = CONTAINER_OF(timer, struct oom_monitor, timer);
    monitor->older = monitor->newer;
    monitor->newer = cgroup_oom_kills(NULL);
}

struct oom_monitor *oom_monitor_create(void)
{
    struct oom_monitor *monitor = alloc_zeroed(1, sizeof *monitor);
    monitor->older = monitor->newer = cgroup_oom_kills(NULL);
    ev_timer_init(&monitor->timer, on_timer, SAMPLE_SECONDS, SAMPLE_SECONDS);
    ev_timer_start(EV_DEFAULT, &monitor->timer);
    return monitor;
}

void oom_monitor_destroy(struct oom_monitor *monitor)
{
    if (monitor)
        ev_timer_stop(EV_DEFAULT, &monitor->timer);
    free(monitor);
}

bool oom_monitor_saw_kill(const struct oom_monitor *monitor)
{
    return cgroup_oom_kills(NULL) > monitor->older;
}

char *oom_group_mark(void)
{
    return cgroup_mark_kills(NULL);
}

bool oom_group_was_killed(const char *mark)
{
    return cgroup_was_killed(mark);
}
