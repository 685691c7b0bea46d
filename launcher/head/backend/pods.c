#include "launcher/head/backend/pods.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/backend/agent_link.h"
#include "launcher/head/backend/pod_query.h"
#include "launcher/plan/placement.h"

#define ASK_EVERY_SECONDS 0.5
#define REPORT_EVERY_SECONDS 10.0

struct pods {
    struct backend *backend;
    struct job *job;
    struct pod_query query;
    ev_timer again;    /* for the next listing */
    ev_timer deadline; /* for launch_timeout; active for as long as the search is */
    ev_tstamp reported_at;

    /* The latest listing */
    bool has_listed;
    struct strings running; /* their names, in natural order */
    int pending;            /* how many more may yet run */

    /* The sample */
    int slots; /* of each pod; 0 until known */
    struct host sample;
    struct agent_link link;
};

static void decide(struct pods *pods);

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
}

static void on_sample_ended(struct agent_link *link, const char *problem)
{
    struct pods *pods = link->owner;
    if (problem)
        backend_notify(pods->backend, BACKEND_FAILED, "%s", problem);
    else if (pods->slots && ev_is_active(&pods->deadline))
        decide(pods);
}

/* The sample is the first running pod. One that refuses, and is no longer the first, is given up,
 * and the next listing starts another. */
static void keep_sampling(struct pods *pods)
{
    static const struct agent_link_events events = { on_sample_ready, on_sample_frame,
                                                     on_sample_ended, NULL };
    if (pods->link.state == AGENT_LINK_UNUSED || pods->link.state == AGENT_LINK_ENDED) {
        agent_link_free(&pods->link);
        free(pods->sample.name);
        pods->sample.name = alloc_format("%s", pods->running.items[0]);
        agent_link_start(&pods->link, pods->backend, &pods->sample, &events, pods,
                         pods->job->verbose);
    } else if (pods->link.retry_reason && strcmp(pods->sample.name, pods->running.items[0]) != 0) {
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

/* Returns how many pods must be running, or 0 if that depends on slots which are not known yet. */
static int pods_wanted(const struct pods *pods)
{
    const struct policy *policy = &pods->job->policy;
    int ranks = ranks_wanted(pods), running = (int)pods->running.count;
    int matching = running + pods->pending ? running + pods->pending : 1;
    int each = policy->per_host ? policy->per_host : policy->ppn;
    if (!each && policy->map_level == LEVEL_HOST)
        each = policy->per_object;
    if (pods->job->restart_count) /* A pod that has gone may have no replacement listed yet. */
        return pods->job->last_host_count;
    /* With a stated number of ranks for each pod, the count follows from that. */
    if (ranks && each)
        return (ranks - 1) / each + 1;
    if (!ranks || policy->per_object)
        return matching;
    /* Otherwise the job spreads over the matching pods, and needs enough slots among them. */
    int spread = matching < ranks ? matching : ranks;
    if (policy->oversubscribe == OVERSUBSCRIBE_FREELY || running >= ranks || !running)
        return spread;
    if (!pods->slots)
        return 0;
    int filled = (ranks - 1) / pods->slots + 1;
    return policy->hosts_by == HOSTS_BY_SLOT || filled > spread ? filled : spread;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static void stop_searching(struct pods *pods)
{
    ev_timer_stop(EV_DEFAULT, &pods->deadline);
    ev_timer_stop(EV_DEFAULT, &pods->again);
    pod_query_free(&pods->query);
    agent_link_release(&pods->link);
    *pods->backend->awaited.text = '\0';
}

static void add_hosts(struct pods *pods)
{
    struct cause cause;
    stop_searching(pods);
    for (size_t i = 0; i < pods->running.count; i++) {
        struct host_spec spec = { pods->running.items[i], UNSTATED, UNSTATED,
                                  .bare_slots = UNSTATED, .is_elsewhere = true };
        if (hosts_add(&pods->job->hosts, &spec, &cause) < 0) {
            backend_notify(pods->backend, BACKEND_FAILED, "%s", cause.text);
            return;
        }
    }
    pods->backend->on_event(pods->backend->owner, BACKEND_FOUND_HOSTS, NULL, NULL);
}

static void note_awaited(struct pods *pods, int wanted)
{
    const struct kubernetes *kubernetes = &pods->job->kubernetes;
    const char *where = "";
    for (size_t i = 0; i < kubernetes->options.count; i++)
        if (text_starts_with(kubernetes->options.items[i], "--namespace="))
            where = strchr(kubernetes->options.items[i], '=') + 1;
    cause_set(&pods->backend->awaited, 0,
              "pods with %.200s%s%.64s (%zu running, %d pending, %d needed%s)",
              kubernetes->selector, *where ? " in the namespace " : "", where, pods->running.count,
              pods->pending, wanted,
              pods->slots ? " for their slots; see -N and --oversubscribe" : "");
}

/* Ends the search if enough pods are running, and otherwise arranges for another listing. */
static void decide(struct pods *pods)
{
    int wanted = pods_wanted(pods);
    if (wanted && (int)pods->running.count >= wanted) {
        add_hosts(pods);
        return;
    }
    if (wanted)
        note_awaited(pods, wanted);
    else
        keep_sampling(pods);
    double left = ev_timer_remaining(EV_DEFAULT, &pods->deadline);
    if (!pods->job->quiet && (wanted || pods->link.retry_reason) && left >= 1 &&
        ev_now(EV_DEFAULT) >= pods->reported_at + REPORT_EVERY_SECONDS) {
        backend_notify(pods->backend, BACKEND_PROGRESS, "waiting up to %d s more for %s", (int)left,
                       pods->backend->awaited.text);
        pods->reported_at = ev_now(EV_DEFAULT);
    }
    if (!ev_is_active(&pods->query.command.child))
        ev_timer_again(EV_DEFAULT, &pods->again);
}

/* If the API server has answered before, a failure is likely to pass, and it is asked again. */
static void on_no_listing(struct pods *pods, const char *problem)
{
    struct diagnosis diagnosis = backend_diagnose(problem);
    if (pods->has_listed && diagnosis.verdict != VERDICT_FATAL) {
        cause_set(&pods->backend->awaited, 0, "a list of pods: %s", problem);
        ev_timer_again(EV_DEFAULT, &pods->again);
    } else if (diagnosis.meaning) {
        backend_notify(pods->backend, BACKEND_FAILED, "cannot list pods: %s (%s)",
                       diagnosis.meaning, problem);
    } else {
        backend_notify(pods->backend, BACKEND_FAILED, "cannot list pods: %s", problem);
    }
}

/* Each line is "NAME PHASE|TIME OF DELETION|TROUBLES". The troubles are the containers' reasons for
 * waiting and their exit statuses. They matter because a pod whose container keeps crashing is
 * "Running" too. */
static void on_listing(struct pod_query *query, char *output, const char *problem)
{
    struct pods *pods = CONTAINER_OF(query, struct pods, query);
    if (!output) {
        on_no_listing(pods, problem);
        return;
    }
    pods->has_listed = true;
    strings_free(&pods->running);
    pods->pending = 0;
    for (char *state; (state = strsep(&output, "\n"));) {
        const char *name = strsep(&state, " ");
        bool is_started = state && text_starts_with(state, "Running||");
        if (is_started && !state[strlen("Running||") + strspn(state + strlen("Running||"), " 0")])
            strings_add(&pods->running, name);
        else
            pods->pending += is_started || (state && text_starts_with(state, "Pending||"));
    }
    if (pods->running.count)
        qsort(pods->running.items, pods->running.count, sizeof(char *), compare_names);
    decide(pods);
}

static void ask(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pods *pods = CONTAINER_OF(timer, struct pods, again);
    ev_timer_stop(loop, timer);
    char *selector = alloc_format("--selector=%s", pods->job->kubernetes.selector);
    const char *container = pods->job->kubernetes.container;
    char *which = container ? alloc_format("?(@.name=='%s')", container) : alloc_format("*");
    char *fields = alloc_format(
        "{range .items[*]}{.metadata.name} {.status.phase}|{.metadata.deletionTimestamp}|"
        "{.status.containerStatuses[%s].state.waiting.reason} "
        "{.status.containerStatuses[%s].state.terminated.exitCode}{'\\n'}{end}",
        which, which);
    free(which);
    pod_query_start(&pods->query, selector, fields);
    free(fields);
    free(selector);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pods *pods = CONTAINER_OF(timer, struct pods, deadline);
    backend_notify(pods->backend, BACKEND_FAILED, "waited %ld s in vain for %s",
                   setting_number(SETTING_LAUNCH_TIMEOUT), pods->backend->awaited.text);
}

struct pods *pods_create(struct backend *backend)
{
    struct pods *pods = alloc_zeroed(1, sizeof *pods);
    *pods = (struct pods){ .backend = backend,
                           .job = backend->job,
                           .query = { .backend = backend, .answered = on_listing },
                           .slots = backend->job->policy.default_slots };
    cause_set(&backend->awaited, 0, "an answer from %s", backend->name);
    ev_timer_init(&pods->deadline, on_deadline, (double)setting_number(SETTING_LAUNCH_TIMEOUT), 0);
    ev_timer_start(EV_DEFAULT, &pods->deadline);
    ev_timer_init(&pods->again, ask, 0, ASK_EVERY_SECONDS);
    ask(EV_DEFAULT, &pods->again, 0);
    return pods;
}

void pods_destroy(struct pods *pods)
{
    if (!pods)
        return;
    stop_searching(pods);
    agent_link_free(&pods->link);
    free(pods->sample.name);
    strings_free(&pods->running);
    free(pods);
}
