#include "launcher/head/host_search.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/backend/pending_hosts.h"
#include "launcher/job/allocation.h"

#define TICK_SECONDS 0.02
/* How long to wait for a better host that has neither answered nor failed. */
#define PATIENCE_NS (3 * NS_PER_SECOND)
#define SHUTDOWN_NS (30 * NS_PER_SECOND) /* for which a preempted host may still be answering */
#define REPORT_EVERY_NS (10 * NS_PER_SECOND)

enum preference { SERVED_LAST, SPARE, WAS_LOST, LAST_RESORT };

static void on_beat(struct heartbeat *heartbeat)
{
    if (heartbeat->silent_ticks == HEARTBEAT_TICKS)
        agent_link_lose(CONTAINER_OF(heartbeat->channel, struct agent_link, channel),
                        heartbeat->timeout);
}

static void on_ready(struct agent_link *link)
{
    struct heartbeat *beats = &((struct host_search *)link->owner)->heartbeats[link->host->index];
    *beats = (struct heartbeat){ &link->channel, .on_tick = on_beat };
    heartbeat_set(beats, (int)setting_number(SETTING_HOST_TIMEOUT));
}

static void on_frame(struct agent_link *link, enum control_type type, struct wire_reader *body)
{
    if (type == CONTROL_PREEMPTED)
        link->backend->job->hosts.items[link->host->index]->history.preempted_at = now_ns();
}

static void on_ended(struct agent_link *link, const char *problem)
{
    struct host_search *search = link->owner;
    ev_timer_stop(EV_DEFAULT, &search->heartbeats[link->host->index].timer);
    cause_set(&search->problem, 0, "%s", problem);
}

static void stop_asking(struct host_search *search)
{
    while (search->count) {
        ev_timer_stop(EV_DEFAULT, &search->heartbeats[--search->count].timer);
        agent_link_free(&search->links[search->count]);
    }
    free(search->heartbeats);
    backend_destroy(search->backend);
    free(search->links);
    search->backend = NULL;
    search->links = NULL;
    search->heartbeats = NULL;
}

/* A link retries what may pass by itself. So one that has ended is started again unless the host
 * has refused it, as with a wrong key. */
static void ask(struct host_search *search)
{
    static const struct agent_link_events events = { on_ready, on_frame, on_ended, NULL };
    struct job *job = search->job;
    if (!search->backend) {
        search->ops = *backend_choose(job);
        search->ops.add_task = NULL; /* One command for all hosts would fail with any of them. */
        if (backend_create(&search->ops, job, search->on_event, search->owner, &search->backend,
                           &search->problem) < 0)
            return;
        search->count = job->hosts.count;
        search->links = alloc_zeroed((size_t)search->count, sizeof *search->links);
        search->heartbeats = alloc_zeroed((size_t)search->count, sizeof *search->heartbeats);
    }
    for (int h = 0; h < search->count; h++) {
        struct agent_link *link = &search->links[h];
        if (link->state == AGENT_LINK_ENDED &&
            (link->answered_at ||
             (link->verdict != VERDICT_REFUSED && link->verdict != VERDICT_FATAL)))
            agent_link_free(link);
        if (link->state == AGENT_LINK_UNUSED && !job->hosts.items[h]->is_local)
            agent_link_start(link, search->backend, job->hosts.items[h], &events, search,
                             job->verbose);
    }
}

static enum preference preference_of(const struct host *host)
{
    const struct host_history *history = &host->history;
    if (host->is_unready ||
        (history->preempted_at && now_ns() - history->preempted_at < SHUTDOWN_NS))
        return LAST_RESORT;
    return history->was_lost ? WAS_LOST : history->ranks ? SERVED_LAST : SPARE;
}

/* No host counts for more ranks than the fullest one had at first, or is more oversubscribed. */
static int room_on(const struct host_search *search, const struct host *host)
{
    const struct job *job = search->job;
    int slots = host->slots == UNSTATED ? host->history.slots : host->slots, room = 0;
    for (int rank = 0; job->rankfile_size && rank < job->full_size; rank++)
        room += job->rankfile[rank].host == host->index;
    if (job->rankfile_size || host->slots == 0 || placement_skips(job, host->index))
        return room;
    room = max_int(search->restart->most_on_host, host->history.ranks);
    room = slots ? min_int(room, slots + search->restart->most_beyond_slots) : room;
    return host->max_slots == UNSTATED ? room : min_int(room, host->max_slots);
}

/* Takes the best hosts that have answered, down to `worst`. Returns how many ranks fit on them, or
 * -1 if it is worth waiting for a better host's first answer. */
static int choose(struct host_search *search, enum preference worst)
{
    const struct job *job = search->job;
    int size = 0, wanted = job->full_size;
    for (int i = 1; i < job->section_count; i++) /* One program's hosts are no use to another. */
        wanted = job->sections[i].hosts.count ? INT_MAX : wanted;
    for (enum preference level = 0; level <= LAST_RESORT; level++) {
        for (int h = 0; h < job->hosts.count; h++) {
            struct host *host = job->hosts.items[h];
            const struct agent_link *link = search->links ? &search->links[h] : NULL;
            if (preference_of(host) != level || (host->is_left_out = size >= wanted))
                continue;
            int room = room_on(search, host);
            if (link && link->state == AGENT_LINK_STARTING && !link->retry_reason && room &&
                (!link->first_run_at ||
                 ev_now(EV_DEFAULT) < link->first_run_at + (double)PATIENCE_NS / NS_PER_SECOND))
                return -1;
            host->is_left_out =
                level > worst || (link && !host->is_local && link->state != AGENT_LINK_READY);
            if (host->is_left_out && room && wanted == INT_MAX)
                return 0;
            size = min_int(size + (host->is_left_out ? 0 : room), job->full_size);
        }
    }
    return size;
}

static void tell(struct host_search *search, enum backend_event event, const char *text)
{
    const struct job *job = search->job;
    char *pending = pending_hosts_list(search->links, search->count);
    struct buffer line = { 0 };
    buffer_printf(&line, "%s%s%s", text, *pending ? "; missing: " : "", pending);
    for (int h = 0, named = 0; h < search->count && named < 3; h++)
        if (search->links[h].state == AGENT_LINK_READY &&
            job->hosts.items[h]->history.preempted_at &&
            preference_of(job->hosts.items[h]) == LAST_RESORT)
            buffer_printf(&line, "%s %s",
                          named++ ? "," : "; shutting down:", job->hosts.items[h]->name);
    if (job->finds_hosts && search->lister && *search->lister->awaited.text)
        buffer_printf(&line, "; %s", search->lister->awaited.text);
    if (*search->problem.text)
        buffer_printf(&line, "; %s", search->problem.text);
    search->on_event(search->owner, event, NULL, buffer_bytes(&line));
    buffer_free(&line);
    free(pending);
}

static int fewest_ranks(const struct job *job)
{
    return job->min_ranks ? min_int(job->min_ranks, job->full_size) : job->full_size;
}

static bool conclude(struct host_search *search, int size)
{
    struct cause fault;
    if (size >= fewest_ranks(search->job)) {
        restart_announce(search->restart, search->job, size, search->unread.text);
        return true;
    }
    cause_set(&fault, 0, "cannot restart: after %ld s there is room for %d of the %d ranks needed",
              setting_number(SETTING_LAUNCH_TIMEOUT), size, fewest_ranks(search->job));
    tell(search, BACKEND_FAILED, fault.text);
    return false;
}

/* A pod that is listed is not being deleted, so it need not be waited out. */
static void take_listed(struct host_search *search, struct hosts *listed)
{
    struct job *job = search->job;
    if (job->finds_hosts && hosts_carry_history(&job->hosts, listed)) {
        stop_asking(search);
        SWAP(job->hosts, *listed);
        listed = &job->hosts;
    }
    for (int h = 0; h < job->hosts.count; h++) {
        struct host *host = job->hosts.items[h], *found = hosts_find(listed, host->name);
        /* With a selector, or a name such as deploy/NAME, the list may not cover a host. */
        bool is_covered = !job->kubernetes.selector && !strchr(host->name, '/') && !host->is_local;
        host->is_unready = found ? job->finds_hosts && found->is_unready
                                 : is_covered || host->history.preempted_at;
        host->history.preempted_at = found ? 0 : host->history.preempted_at;
    }
}

/* Returns false if the backend has yet to give its first list. */
static bool list_again(struct host_search *search)
{
    struct job *job = search->job, old = { 0 };
    struct hosts listed = { 0 };
    const struct backend_ops *ops = backend_choose(job);
    if (!job->finds_hosts && allocation_refresh(job, &old, &search->unread))
        stop_asking(search);
    allocation_free(&old);
    if (!ops->list_hosts ||
        (!search->lister && backend_create(ops, job, search->on_event, search->owner,
                                           &search->lister, &search->problem) < 0))
        return true;
    int rc = ops->list_hosts(search->lister, &listed);
    if (rc == 0)
        take_listed(search, &listed);
    hosts_free(&listed);
    return rc != -EAGAIN;
}

/* Without one, it is no use to ask which of the last attempt's hosts answer. */
static bool has_alternative(const struct host_search *search)
{
    const struct hosts *hosts = &search->job->hosts;
    for (int h = 0; h < hosts->count; h++)
        if (!hosts->items[h]->history.ranks && room_on(search, hosts->items[h]))
            return true;
    return search->job->min_ranks;
}

/* Returns the size with which the search ends, or -1 if it goes on. */
static int look(struct host_search *search)
{
    const struct job *job = search->job;
    int64_t now = now_ns();
    if (now >= search->list_at && (now < search->give_up_at || !search->list_at)) {
        bool is_first = !search->list_at;
        if (!list_again(search) && now < search->restart->not_before + PATIENCE_NS)
            return -1;
        search->list_at = now + NS_PER_SECOND;
        if (is_first && !has_alternative(search) && choose(search, SERVED_LAST) == job->full_size)
            return job->full_size;
        ask(search);
    }
    int size = choose(search, WAS_LOST);
    if (now < search->give_up_at)
        return size >= search->restart->last_size ? size : -1;
    return size < 0 || size >= fewest_ranks(job) ? size : choose(search, LAST_RESORT);
}

static void on_tick(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct host_search *search = CONTAINER_OF(timer, struct host_search, tick);
    if (now_ns() < search->restart->not_before)
        return;
    int size = look(search);
    if (size < 0 && now_ns() >= search->report_at && !search->job->quiet)
        host_search_report(search);
    if (size < 0)
        return;
    bool goes_on = conclude(search, size);
    host_search_stop(search);
    if (goes_on)
        search->on_event(search->owner, BACKEND_FOUND_HOSTS, NULL, NULL);
}

void host_search_start(struct host_search *search)
{
    int64_t start = search->restart->not_before;
    search->give_up_at = start + setting_number(SETTING_LAUNCH_TIMEOUT) * NS_PER_SECOND;
    search->report_at = start + PATIENCE_NS + NS_PER_SECOND;
    ev_timer_init(&search->tick, on_tick, 0, TICK_SECONDS);
    ev_timer_start(EV_DEFAULT, &search->tick);
}

void host_search_postpone(struct host_search *search, int64_t nanoseconds)
{
    search->give_up_at += nanoseconds;
}

void host_search_stop(struct host_search *search)
{
    ev_timer_stop(EV_DEFAULT_UC, &search->tick);
    stop_asking(search);
    backend_destroy(search->lister);
    search->lister = NULL;
}

void host_search_report(struct host_search *search)
{
    struct cause text;
    cause_set(&text, 0, "%.400s; waiting up to %d s more to restart", search->restart->why,
              (int)((search->give_up_at - now_ns()) / NS_PER_SECOND));
    tell(search, BACKEND_PROGRESS, text.text);
    search->report_at = now_ns() + REPORT_EVERY_NS;
}
