#include "launcher/head/backend/pods.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/backend/agent_link.h"
#include "launcher/head/backend/pod_watch.h"
#include "launcher/plan/placement.h"

#define DECIDE_EVERY_SECONDS 0.2
#define REPORT_EVERY_SECONDS 10.0
#define REPLAY_SECONDS 1.0 /* A watch that has been silent for this long has printed every pod. */
#define NAMES_LENGTH 200   /* of a list of pods in a message, after which it names no more */

struct pod {
    struct pod_line line;
    ev_tstamp seen_at;
};

struct pods {
    struct backend *backend;
    struct job *job;
    struct pod_watch watch;
    ev_timer again;    /* for the next decision */
    ev_timer deadline; /* for launch_timeout; active while a first attempt searches */
    ev_tstamp reported_at;

    struct pod **items; /* in natural order */
    int count;
    ev_tstamp heard_at;
    ev_tstamp listed_at;  /* A pod that has not been seen since has gone. */
    struct cause problem; /* why kubectl last failed, if it has printed nothing since */

    /* From the latest census */
    int ready, running, matching; /* Each includes those before it. */
    const struct pod_line *first; /* that is running; or NULL */

    /* The sample */
    int slots; /* of each pod; 0 until known */
    struct host sample;
    struct agent_link link;
};

static void on_sample_ready(struct agent_link *link)
{
    channel_send(&link->channel, CONTROL_ASK_HOST_INFO, NULL, 0);
}

static void on_sample_frame(struct agent_link *link, enum control_type type,
                            struct wire_reader *body)
{
    struct pods *pods = link->owner;
    if (type == CONTROL_HEARTBEAT)
        return;
    struct host_info host_info = { 0 };
    if (type == CONTROL_HOST_INFO)
        host_info_decode(body, &host_info);
    /* If the pod cannot say, the search goes on as if it had room. The job will ask it again, and
     * then tell the user why. */
    pods->slots = type != CONTROL_HOST_INFO || body->failed
                      ? MAX_RANKS
                      : placement_slots_from_cpus(&pods->job->policy, &host_info.topology,
                                                  host_info.cpu_quota);
    host_info_free(&host_info);
    agent_link_release(link);
    ev_feed_event(EV_DEFAULT, &pods->again, EV_TIMER);
}

static void on_sample_ended(struct agent_link *link, const char *problem)
{
    struct pods *pods = link->owner;
    if (problem)
        backend_notify(pods->backend, BACKEND_FAILED, "%s", problem);
}

/* The sample is the first running pod. One that refuses, and is no longer the first, is given up,
 * and the next decision starts another. */
static void keep_sampling(struct pods *pods)
{
    static const struct agent_link_events events = { on_sample_ready, on_sample_frame,
                                                     on_sample_ended, NULL };
    if (pods->link.state == AGENT_LINK_UNUSED || pods->link.state == AGENT_LINK_ENDED) {
        agent_link_free(&pods->link);
        free(pods->sample.name);
        pods->sample.name = alloc_format("%s", pods->first->name);
        agent_link_start(&pods->link, pods->backend, &pods->sample, &events, pods,
                         pods->job->verbose);
    } else if (pods->link.retry_reason && strcmp(pods->sample.name, pods->first->name) != 0) {
        agent_link_release(&pods->link);
    }
    cause_set(&pods->backend->awaited, 0, "%s (%s)", pods->sample.name,
              pods->link.retry_reason ? pods->link.retry_reason : "no answer yet");
}

/* Returns 0 if the job takes as many ranks as the pods have room for. */
static int ranks_wanted(const struct pods *pods)
{
    int64_t ranks = 0;
    for (int i = 0; i < pods->job->section_count; i++)
        ranks += pods->job->sections[i].rank_count;
    return ranks < MAX_RANKS ? (int)ranks : MAX_RANKS;
}

/* CPUs do not say how many ranks a pod is meant for if it has the whole node's, or has GPUs. */
static bool spreads(const struct pods *pods)
{
    const struct policy *policy = &pods->job->policy;
    return !(policy->map_stated || policy->per_host || policy->wraps || policy->default_slots) &&
           ranks_wanted(pods) && pods->first &&
           (!pods->first->has_cpu_limit || pods->first->has_gpus || pods->job->gpus_per_rank);
}

/* Returns how many pods are needed, or 0 if that depends on slots which are not known yet. */
static int pods_wanted(const struct pods *pods, int usable, bool must_spread)
{
    const struct policy *policy = &pods->job->policy;
    int ranks = ranks_wanted(pods), matching = pods->matching ? pods->matching : 1;
    int each = policy->per_host ? policy->per_host : policy->ppn;
    if (!each && policy->map_level == LEVEL_HOST)
        each = policy->per_object;
    /* With a stated number of ranks for each pod, the count follows from that. */
    if (ranks && each)
        return (ranks - 1) / each + 1;
    if (!ranks || policy->per_object)
        return matching;
    /* Otherwise the job spreads over the matching pods, and needs enough slots among them. */
    int spread = matching < ranks ? matching : ranks;
    if (policy->oversubscribe == OVERSUBSCRIBE_FREELY || usable >= ranks || !pods->first)
        return spread;
    if (!pods->slots)
        return 0;
    int filled = (ranks - 1) / pods->slots + 1;
    must_spread |= policy->map_stated && policy->hosts_by != HOSTS_BY_SLOT;
    return !must_spread || filled > spread ? filled : spread;
}

static void take_census(struct pods *pods)
{
    if (ev_is_active(&pods->watch.query.reader) && pods->heard_at >= pods->watch.started_at &&
        ev_now(EV_DEFAULT) > pods->heard_at + REPLAY_SECONDS)
        pods->listed_at = pods->watch.started_at;
    pods->ready = pods->running = pods->matching = 0;
    pods->first = NULL;
    for (int i = pods->count; i-- > 0;) {
        struct pod_line *pod = &pods->items[i]->line;
        pod->state = pods->items[i]->seen_at < pods->listed_at ? POD_ENDED : pod->state;
        pods->ready += pod->state == POD_READY;
        pods->running += pod->state >= POD_RUNNING;
        pods->matching += pod->state >= POD_PENDING;
        pods->first = pod->state >= POD_RUNNING ? pod : pods->first;
    }
}

static void stop_searching(struct pods *pods)
{
    ev_timer_stop(EV_DEFAULT, &pods->deadline);
    ev_timer_stop(EV_DEFAULT, &pods->again);
    pod_watch_stop(&pods->watch);
    agent_link_release(&pods->link);
    *pods->backend->awaited.text = '\0';
}

static int list(const struct pods *pods, enum pod_state least, struct hosts *out,
                struct cause *cause)
{
    for (int i = 0; i < pods->count; i++) {
        const struct pod_line *pod = &pods->items[i]->line;
        struct host_spec spec = { pod->name, UNSTATED, UNSTATED, .bare_slots = UNSTATED,
                                  .is_elsewhere = true };
        if (pod->state < least)
            continue;
        if (hosts_add(out, &spec, cause) < 0)
            return -EIO;
        out->items[out->count - 1]->is_unready = pod->state != POD_READY;
    }
    return 0;
}

int pods_list(const struct pods *pods, struct hosts *out)
{
    if (pods->watch.must_list)
        return *pods->problem.text ? -EIO : -EAGAIN;
    return list(pods, POD_RUNNING, out, &pods->backend->awaited);
}

static void add_hosts(struct pods *pods, enum pod_state least)
{
    struct policy *policy = &pods->job->policy;
    struct cause cause;
    stop_searching(pods);
    if (spreads(pods)) {
        policy->hosts_by = HOSTS_BY_NODE;
        policy->rank_by = policy->rank_by == RANK_AS_MAPPED ? RANK_BY_SLOT : policy->rank_by;
    }
    if (list(pods, least, &pods->job->hosts, &cause) < 0)
        backend_notify(pods->backend, BACKEND_FAILED, "%s", cause.text);
    else
        pods->backend->on_event(pods->backend->owner, BACKEND_FOUND_HOSTS, NULL, NULL);
}

/* Names the pods that are not ready. Neighbours that have the same reason share it. */
static void list_unready(const struct pods *pods, struct buffer *out)
{
    int left = pods->matching - pods->ready;
    const char *why = NULL;
    for (int i = 0; i < pods->count && buffer_length(out) < NAMES_LENGTH; i++) {
        const struct pod_line *pod = &pods->items[i]->line;
        if (pod->state != POD_PENDING && pod->state != POD_RUNNING)
            continue;
        if (why && strcmp(why, pod->why) != 0)
            buffer_printf(out, " (%s)", why);
        buffer_printf(out, "%s %s", why ? "," : ":", pod->name);
        why = pod->why;
        left--;
    }
    if (why)
        buffer_printf(out, left ? " (%s) and %d more" : " (%s)", why, left);
}

static void note_unready(const struct pods *pods)
{
    struct buffer unready = { 0 };
    if (pods->job->finds_hosts)
        list_unready(pods, &unready);
    cause_set(&pods->backend->awaited, 0, "%s%s", buffer_length(&unready) ? "not ready" : "",
              buffer_bytes(&unready));
    buffer_free(&unready);
}

static void note_awaited(struct pods *pods, int wanted)
{
    const struct kubernetes *kubernetes = &pods->job->kubernetes;
    const char *where = "";
    for (size_t i = 0; i < kubernetes->options.count; i++)
        if (text_starts_with(kubernetes->options.items[i], "--namespace="))
            where = strchr(kubernetes->options.items[i], '=') + 1;
    struct buffer unready = { 0 };
    list_unready(pods, &unready);
    cause_set(
        &pods->backend->awaited, 0, "pods with %.200s%s%.64s (%d ready, %d pending, %d needed%s)%s",
        kubernetes->selector, *where ? " in the namespace " : "", where, pods->ready,
        pods->matching - pods->ready, wanted,
        pods->slots && wanted > pods->matching ? " for their slots; see -N and --oversubscribe"
                                               : "",
        buffer_bytes(&unready));
    buffer_free(&unready);
}

/* Ends the search if enough pods are ready, and otherwise notes what it waits for. */
static void decide(struct pods *pods)
{
    take_census(pods);
    int wanted = pods_wanted(pods, pods->ready, spreads(pods));
    if (*pods->problem.text)
        cause_set(&pods->backend->awaited, 0, "a list of pods: %.480s", pods->problem.text);
    else if (pods->watch.must_list)
        return;
    else if (pods->job->restart_count)
        note_unready(pods);
    else if (wanted && pods->ready >= wanted)
        add_hosts(pods, POD_READY);
    else if (wanted || !pods->first)
        note_awaited(pods, wanted);
    else
        keep_sampling(pods);
    double left = ev_timer_remaining(EV_DEFAULT, &pods->deadline);
    if (!pods->job->quiet && (wanted || pods->link.retry_reason) && left >= 1 &&
        ev_is_active(&pods->deadline) &&
        ev_now(EV_DEFAULT) >= pods->reported_at + REPORT_EVERY_SECONDS) {
        backend_notify(pods->backend, BACKEND_PROGRESS, "waiting up to %d s more for %s", (int)left,
                       pods->backend->awaited.text);
        pods->reported_at = ev_now(EV_DEFAULT);
    }
}

static void on_pod(struct pod_watch *watch, const struct pod_line *pod)
{
    struct pods *pods = CONTAINER_OF(watch, struct pods, watch);
    int low = 0;
    for (int high = pods->count, middle; middle = (low + high) / 2, low < high;)
        if (strverscmp(pods->items[middle]->line.name, pod->name) < 0)
            low = middle + 1;
        else
            high = middle;
    if (low == pods->count || strcmp(pods->items[low]->line.name, pod->name) != 0) {
        pods->items = alloc_resize(pods->items, (size_t)pods->count + 1, sizeof(struct pod *));
        memmove(pods->items + low + 1, pods->items + low,
                (size_t)(pods->count++ - low) * sizeof(struct pod *));
        pods->items[low] = alloc_zeroed(1, sizeof(struct pod));
    }
    pods->heard_at = ev_now(EV_DEFAULT);
    *pods->items[low] = (struct pod){ *pod, pods->heard_at };
    *pods->problem.text = '\0';
}

/* Only the first answer can be fatal. An API server that is starting refuses even those who may. */
static void on_kubectl_end(struct pod_watch *watch, const char *problem)
{
    struct pods *pods = CONTAINER_OF(watch, struct pods, watch);
    struct diagnosis diagnosis = backend_diagnose(problem ? problem : "");
    bool is_fatal = !pods->job->restart_count && watch->must_list && !*pods->problem.text &&
                    diagnosis.verdict != VERDICT_RETRY;
    cause_set(&pods->problem, 0, "%s", problem && !is_fatal ? problem : "");
    pods->listed_at = problem ? pods->listed_at : watch->started_at;
    if (!is_fatal)
        decide(pods);
    else if (diagnosis.meaning)
        backend_notify(pods->backend, BACKEND_FAILED, "cannot list pods: %s (%s)",
                       diagnosis.meaning, problem);
    else
        backend_notify(pods->backend, BACKEND_FAILED, "cannot list pods: %s", problem);
}

static void on_again(struct ev_loop *loop, ev_timer *timer, int events)
{
    decide(CONTAINER_OF(timer, struct pods, again));
}

/* A pod's probe may pass only once ranks run in it, so running is enough in the end. */
static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pods *pods = CONTAINER_OF(timer, struct pods, deadline);
    take_census(pods);
    int wanted = pods_wanted(pods, pods->running, false);
    bool goes_on = !pods->watch.must_list && wanted && pods->running >= wanted;
    if (!goes_on || !pods->job->quiet)
        backend_notify(pods->backend, goes_on ? BACKEND_PROGRESS : BACKEND_FAILED,
                       "%swaited %ld s in vain for %s",
                       goes_on ? "warning: using the pods that are running, having " : "",
                       setting_number(SETTING_LAUNCH_TIMEOUT), pods->backend->awaited.text);
    if (goes_on)
        add_hosts(pods, POD_RUNNING);
}

struct pods *pods_create(struct backend *backend)
{
    struct pods *pods = alloc_zeroed(1, sizeof *pods);
    *pods =
        (struct pods){ .backend = backend,
                       .job = backend->job,
                       .watch = { on_pod, on_kubectl_end, .must_list = true, .longest_pause = 1 },
                       .slots = backend->job->policy.default_slots };
    cause_set(&backend->awaited, 0, "an answer from %s", backend->name);
    ev_timer_init(&pods->deadline, on_deadline, (double)setting_number(SETTING_LAUNCH_TIMEOUT), 0);
    if (!backend->job->restart_count)
        ev_timer_start(EV_DEFAULT, &pods->deadline);
    ev_timer_init(&pods->again, on_again, 0, DECIDE_EVERY_SECONDS);
    ev_timer_start(EV_DEFAULT, &pods->again);
    pod_watch_start(&pods->watch, backend, 0);
    return pods;
}

void pods_destroy(struct pods *pods)
{
    if (!pods)
        return;
    stop_searching(pods);
    agent_link_free(&pods->link);
    free(pods->sample.name);
    for (int i = 0; i < pods->count; i++)
        free(pods->items[i]);
    free(pods->items);
    free(pods);
}
