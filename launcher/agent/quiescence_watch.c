#include "launcher/agent/quiescence_watch.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/wait_table.h"

#define LOOK_SECONDS 0.5
/* A shorter quiescence is not worth a frame. */
#define SHORTEST_NS NS_PER_SECOND

struct quiescence_watch {
    struct channel *head;
    int wait_table, rank_count;
    ev_timer timer;
    int64_t reported_since; /* of the quiescence that the head knows of; or 0 */
    uint32_t round;         /* that the head has asked about and awaits; or 0 */
    int64_t asked_at;
};

/* Combines the ranks' records, and returns the time until which all held, or 0. Whenever a rank's
 * record changes, the combined `since` does too. */
static int64_t read_all(const struct quiescence_watch *watch, struct quiescence *all)
{
    int64_t until = INT64_MAX;
    *all = (struct quiescence){ .is_in_fence = true };
    for (int i = 0; i < watch->rank_count && until; i++) {
        struct quiescence one = { 0 };
        int64_t own = wait_table_read_quiescence(watch->wait_table, i, &one);
        until = own > now_ns() ? 0 : own < until ? own : until;
        all->since = one.since > all->since ? one.since : all->since;
        all->balance += one.balance;
        all->may_act |= one.may_act;
        all->is_in_fence &= one.is_in_fence;
    }
    return until;
}

static void look(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct quiescence_watch *watch = CONTAINER_OF(timer, struct quiescence_watch, timer);
    struct quiescence all;
    int64_t until = read_all(watch, &all);
    int64_t since = until && until - all.since >= SHORTEST_NS ? all.since : 0;
    if (since != watch->reported_since) {
        struct buffer *frame = channel_begin(watch->head, CONTROL_QUIESCENT);
        wire_put_u32(frame, since != 0);
        wire_put_u32(frame, all.may_act);
        wire_put_u32(frame, all.is_in_fence);
        wire_put_i64(frame, since ? (int64_t)all.balance : 0);
        channel_end(watch->head);
        watch->reported_since = since;
        watch->round = 0;
    } else if (since && watch->round && until > watch->asked_at) {
        wire_put_u32(channel_begin(watch->head, CONTROL_STILL_QUIESCENT), watch->round);
        channel_end(watch->head);
        watch->round = 0;
    }
}

struct quiescence_watch *quiescence_watch_create(struct channel *head, int wait_table,
                                                 int rank_count)
{
    struct quiescence_watch *watch = alloc_zeroed(1, sizeof *watch);
    *watch = (struct quiescence_watch){ head, wait_table, .rank_count = rank_count };
    ev_timer_init(&watch->timer, look, LOOK_SECONDS, LOOK_SECONDS);
    ev_timer_start(EV_DEFAULT, &watch->timer);
    return watch;
}

void quiescence_watch_destroy(struct quiescence_watch *watch)
{
    ev_timer_stop(EV_DEFAULT, &watch->timer);
    free(watch);
}

void quiescence_watch_take(struct quiescence_watch *watch, struct wire_reader *body)
{
    watch->round = wire_get_u32(body);
    watch->asked_at = now_ns();
}
