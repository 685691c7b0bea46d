#include "launcher/head/backend/pods.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/backend/agent_link.h"
#include "launcher/head/backend/diagnosis.h"
#include "launcher/head/backend/heartbeat_monitor.h"
#include "launcher/head/backend/pod_query.h"
#include "launcher/os/status.h"
#include "launcher/plan/placement.h"

#define ASK_EVERY_SECONDS 0.5
#define SPEAK_EVERY_SECONDS 10.0

static struct {
    struct job *job;
    struct outcome *outcome;
    void (*on_found)(void);
    struct pod_query query;
    ev_timer again, deadline;
    ev_tstamp spoke_at;

    struct strings running;
    int pending;
    bool has_listed;
    struct cause missing;

    /* One pod is asked for its slots, and the others are taken to be alike. */
    int slots; /* 0 until known */
    struct host sample;
    struct agent_link link;
} pods;

static void decide(void);

static void fail(const char *problem)
{
    outcome_fail(pods.outcome, "host", STATUS_HOST_LOST, "%s", problem);
}

static void on_sample_ready(struct agent_link *link)
{
    wire_put_u32(channel_begin(&link->channel, CONTROL_ASK_HOST_INFO), false);
    channel_end(&link->channel);
}

static void on_sample_frame(struct agent_link *link, enum control_type type,
                            struct wire_reader *body)
{
    if (type == CONTROL_HEARTBEAT)
        return;
    struct host_info host_info = { 0 };
    if (type == CONTROL_HOST_INFO)
        host_info_decode(body, &host_info);
    /* If it cannot say, the job's own survey will tell the user why. */
    pods.slots = type != CONTROL_HOST_INFO || body->failed
                     ? MAX_RANKS
                     : placement_slots_from_cpus(&pods.job->policy, &host_info.topology,
                                                 host_info.cpu_quota);
    host_info_free(&host_info);
    agent_link_release(link);
}

static void on_sample_ended(struct agent_link *link, const char *problem)
{
    if (problem)
        fail(problem);
    else if (pods.slots && ev_is_active(&pods.deadline))
        decide();
}

/* One that is no longer listed is given up, and the next listing chooses another. */
static void keep_sampling(void)
{
    static const struct agent_link_events events = { on_sample_ready, on_sample_frame,
                                                     on_sample_ended };
    if (pods.link.state == AGENT_LINK_UNUSED || pods.link.state == AGENT_LINK_ENDED) {
        agent_link_free(&pods.link);
        free(pods.sample.name);
        pods.sample.name = alloc_format("%s", pods.running.items[0]);
        agent_link_start(&pods.link, &pods.sample, &events, pods.job->verbose);
    } else if (pods.link.retry_reason && strcmp(pods.sample.name, pods.running.items[0]) != 0) {
        agent_link_release(&pods.link);
    }
    cause_set(&pods.missing, 0, "%s (%s)", pods.sample.name,
              pods.link.retry_reason ? pods.link.retry_reason : "no answer yet");
}

/* Returns 0 if the pods are to decide. */
static int ranks_wanted(void)
{
    int64_t ranks = 0;
    for (int i = 0; i < pods.job->section_count; i++)
        ranks += pods.job->sections[i].rank_count;
    return ranks < MAX_RANKS ? (int)ranks : MAX_RANKS;
}

/* Returns 0 if that depends on slots which are not known yet. */
static int pods_wanted(void)
{
    const struct policy *policy = &pods.job->policy;
    int ranks = ranks_wanted(), running = (int)pods.running.count;
    int matching = running + pods.pending ? running + pods.pending : 1;
    int each = policy->per_host ? policy->per_host : policy->ppn;
    if (!each && policy->map_level == LEVEL_HOST)
        each = policy->per_object;
    if (ranks && each)
        return (ranks - 1) / each + 1;
    if (!ranks || policy->per_object)
        return matching;
    int spread = matching < ranks ? matching : ranks;
    if (policy->oversubscribe == OVERSUBSCRIBE_FREELY || running >= ranks || !running)
        return spread;
    if (!pods.slots)
        return 0;
    int filled = (ranks - 1) / pods.slots + 1;
    return policy->hosts_by == HOSTS_BY_SLOT || filled > spread ? filled : spread;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static void add_hosts(void)
{
    struct cause cause;
    ev_timer_stop(EV_DEFAULT, &pods.deadline);
    ev_timer_stop(EV_DEFAULT, &pods.again);
    pod_query_free(&pods.query);
    agent_link_release(&pods.link);
    *pods.missing.text = '\0';
    for (size_t i = 0; i < pods.running.count; i++) {
        struct host_spec mention = { pods.running.items[i], UNSTATED, UNSTATED,
                                     .bare_slots = UNSTATED, .is_elsewhere = true };
        if (hosts_add(&pods.job->hosts, &mention, &cause) < 0) {
            fail(cause.text);
            return;
        }
    }
    pods.on_found();
}

static void note_missing(int wanted)
{
    const struct kubernetes *kubernetes = &pods.job->kubernetes;
    const char *where = "";
    for (size_t i = 0; i < kubernetes->options.count; i++)
        if (text_starts_with(kubernetes->options.items[i], "--namespace="))
            where = strchr(kubernetes->options.items[i], '=') + 1;
    cause_set(&pods.missing, 0, "pods with %.200s%s%.64s (%zu running, %d pending, %d needed%s)",
              kubernetes->selector, *where ? " in the namespace " : "", where, pods.running.count,
              pods.pending, wanted,
              pods.slots ? " for their slots; see -N and --oversubscribe" : "");
}

static void decide(void)
{
    int wanted = pods_wanted();
    if (wanted && (int)pods.running.count >= wanted) {
        add_hosts();
        return;
    }
    if (wanted)
        note_missing(wanted);
    else
        keep_sampling();
    double left = ev_timer_remaining(EV_DEFAULT, &pods.deadline);
    if (!pods.job->quiet && (wanted || pods.link.retry_reason) && left >= 1 &&
        ev_now(EV_DEFAULT) >= pods.spoke_at + SPEAK_EVERY_SECONDS) {
        heartbeat_monitor_message("waiting up to %d s more for %s", (int)left, pods.missing.text);
        pods.spoke_at = ev_now(EV_DEFAULT);
    }
    if (!ev_is_active(&pods.query.command.child))
        ev_timer_again(EV_DEFAULT, &pods.again);
}

/* An API server that has answered once is forgiven a lapse. */
static void on_no_listing(const char *problem)
{
    struct diagnosis diagnosis = diagnosis_of(problem);
    if (pods.has_listed && diagnosis.verdict != VERDICT_FATAL) {
        cause_set(&pods.missing, 0, "a list of pods: %s", problem);
        ev_timer_again(EV_DEFAULT, &pods.again);
    } else if (diagnosis.meaning) {
        outcome_fail(pods.outcome, "host", STATUS_HOST_LOST, "cannot list pods: %s (%s)",
                     diagnosis.meaning, problem);
    } else {
        outcome_fail(pods.outcome, "host", STATUS_HOST_LOST, "cannot list pods: %s", problem);
    }
}

/* A line is NAME PHASE|DELETED AT|TROUBLES, where the last has a container's reason for waiting, or
 * its exit status. A pod whose container keeps crashing is "Running" too. */
static void on_listing(struct pod_query *query, char *output, const char *problem)
{
    if (!output) {
        on_no_listing(problem);
        return;
    }
    pods.has_listed = true;
    strings_free(&pods.running);
    pods.pending = 0;
    for (char *state; (state = strsep(&output, "\n"));) {
        const char *name = strsep(&state, " ");
        bool is_started = state && text_starts_with(state, "Running||");
        if (is_started && !state[strlen("Running||") + strspn(state + strlen("Running||"), " 0")])
            strings_add(&pods.running, name);
        else
            pods.pending += is_started || (state && text_starts_with(state, "Pending||"));
    }
    if (pods.running.count)
        qsort(pods.running.items, pods.running.count, sizeof(char *), compare_names);
    decide();
}

static void ask(struct ev_loop *loop, ev_timer *timer, int events)
{
    ev_timer_stop(loop, timer);
    char *selector = alloc_format("--selector=%s", pods.job->kubernetes.selector);
    const char *container = pods.job->kubernetes.container;
    char *which = container ? alloc_format("?(@.name=='%s')", container) : alloc_format("*");
    char *fields = alloc_format(
        "{range .items[*]}{.metadata.name} {.status.phase}|{.metadata.deletionTimestamp}|"
        "{.status.containerStatuses[%s].state.waiting.reason} "
        "{.status.containerStatuses[%s].state.terminated.exitCode}{'\\n'}{end}",
        which, which);
    free(which);
    pod_query_start(&pods.query, selector, fields);
    free(fields);
    free(selector);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    outcome_fail(pods.outcome, "host", STATUS_HOST_LOST, "waited %ld s in vain for %s",
                 setting_number(SETTING_LAUNCH_TIMEOUT), pods.missing.text);
}

void pods_find(struct job *job, struct outcome *outcome, void (*on_found)(void))
{
    pods.job = job;
    pods.outcome = outcome;
    pods.on_found = on_found;
    pods.slots = job->policy.default_slots;
    pods.query.answered = on_listing;
    cause_set(&pods.missing, 0, "an answer from %s", rsh_name());
    ev_timer_init(&pods.deadline, on_deadline, (double)setting_number(SETTING_LAUNCH_TIMEOUT), 0);
    ev_timer_start(EV_DEFAULT, &pods.deadline);
    ev_timer_init(&pods.again, ask, 0, ASK_EVERY_SECONDS);
    ask(EV_DEFAULT, &pods.again, 0);
}

const char *pods_missing(void)
{
    return pods.missing.text;
}

void pods_close(void)
{
    if (!pods.job)
        return;
    pod_query_free(&pods.query);
    agent_link_release(&pods.link);
    agent_link_free(&pods.link);
    free(pods.sample.name);
    strings_free(&pods.running);
}
