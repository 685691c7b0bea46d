#include "launcher/head/universe.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "launcher/head/report/deadlock.h"
#include "launcher/job/spawned_job.h"
#include "launcher/os/status.h"

/* How long a spawn that finds too few slots waits for others to end. A child that has disconnected
 * takes a while to exit, and its parent has no way to wait for that. */
#define ROOM_SECONDS 10.0

struct member {
    struct list_node node;
    struct job *job;
    struct attempt *attempt;

    /* For a spawned job */
    struct spawn_request request;
    ev_tstamp asked_at;
    int parent_number;
    bool has_started;      /* The spawn has been answered with success. */
    struct member *parent; /* NULL once that job has ended */
    struct rpc *caller;    /* one of the parent's */
    uint32_t call_id;
};

struct universe {
    struct attempt_shared shared;
    struct member first;
    struct list members; /* the first, and then the spawned jobs that have yet to be closed */
    struct list asked;   /* the spawned jobs that have yet to be started, the oldest first */
    ev_timer room_limit; /* active while those wait for room; it only wakes the loop */
    int spawns;
    bool is_failing;
    ev_timer time_limit;
};

#define EACH_MEMBER(member, universe)                                                              \
    LIST_EACH (node, &(universe)->members)                                                         \
        for (struct member * (member) = CONTAINER_OF(node, struct member, node); (member);         \
             (member) = NULL)

static struct outcome *outcome_of(const struct member *member)
{
    return &attempt_result(member->attempt)->outcome;
}

static bool has_children(const struct universe *universe)
{
    return universe->members.first != universe->members.last;
}

static bool is_ending(const struct universe *universe)
{
    return universe->is_failing || outcome_of(&universe->first)->interrupt;
}

static void refuse(const struct universe *universe, const struct member *child, const char *why)
{
    if (!child->parent)
        return;
    if (!universe->first.job->quiet && !is_ending(universe)) /* MPI_Error_string would not tell. */
        output_message(attempt_output(child->parent->attempt), "cannot spawn for rank %d: %s",
                       child->request.rank, why);
    struct buffer answer = { 0 };
    wire_put_text(&answer, why);
    rpc_answer(child->caller, child->call_id, ECHILD, &answer);
    buffer_free(&answer);
}

static void confirm(struct member *child)
{
    child->has_started = true;
    if (!child->parent)
        return;
    struct buffer answer = { 0 };
    wire_put_text(&answer, child->job->name);
    for (int i = 0; i < child->job->section_count; i++)
        wire_put_u32(&answer, (uint32_t)child->job->sections[i].rank_count);
    rpc_answer(child->caller, child->call_id, 0, &answer);
    buffer_free(&answer);
}

static void free_member(struct member *child)
{
    spawned_job_free(child->job);
    spawn_request_free(&child->request);
    free(child->job);
    free(child);
}

/* Adds what has become of a spawned job to the first job's result. */
static void merge_result(struct universe *universe, const struct member *child)
{
    struct job_result *first = attempt_result(universe->first.attempt);
    const struct job_result *result = attempt_result(child->attempt);
    if (child->job->summary && result->has_launched)
        summary_add_spawned(first, child->job, child->parent_number, result);
    profile_report_merge(first->profile, result->profile);
    first->forbids_restart |= result->forbids_restart;
    if (result->ranks_gone_at > first->ranks_gone_at)
        first->ranks_gone_at = result->ranks_gone_at;
    for (int h = 0; h < child->job->hosts.count; h++) {
        const struct host *host = child->job->hosts.items[h];
        struct host *known = hosts_find_same(&universe->first.job->hosts, host);
        if (known && host->history.was_lost)
            known->history = host->history;
    }
    if (child->has_started)
        outcome_merge(&first->outcome, &result->outcome, child->job->number);
}

static void close_child(struct universe *universe, struct member *child)
{
    attempt_close(child->attempt);
    const struct failure *failure = &outcome_of(child)->failure;
    if (!child->has_started)
        refuse(universe, child,
               failure->report ? failure->report : "its ranks exited without calling MPI_Init");
    merge_result(universe, child);
    list_remove(&universe->members, &child->node);
    EACH_MEMBER (member, universe)
        member->parent = member->parent == child ? NULL : member->parent;
    LIST_EACH (node, &universe->asked)
        if (CONTAINER_OF(node, struct member, node)->parent == child)
            CONTAINER_OF(node, struct member, node)->parent = NULL;
    ev_timer_stop(EV_DEFAULT, &universe->room_limit);
    attempt_destroy(child->attempt);
    free_member(child);
}

static void on_spawn(struct rpc_universe *rpcs, const struct job *job, int host, struct rpc *caller,
                     uint32_t call_id, struct wire_reader *body)
{
    struct universe *universe = CONTAINER_OF(rpcs, struct universe, shared.rpcs);
    struct member *child = alloc_zeroed(1, sizeof *child);
    *child = (struct member){ .job = alloc_zeroed(1, sizeof *child->job),
                              .asked_at = ev_now(EV_DEFAULT),
                              .parent_number = job->number,
                              .parent = &universe->first,
                              .caller = caller,
                              .call_id = call_id };
    EACH_MEMBER (member, universe)
        child->parent = member->job == job ? member : child->parent;
    const struct placement *placement = &attempt_result(child->parent->attempt)->placement;
    spawn_request_decode(body, &child->request);
    int rank = child->request.rank;
    if ((body->failed |= rank >= placement->size || placement->ranks[rank].host != host))
        free_member(child);
    else
        list_append(&universe->asked, &child->node);
}

/* Makes the child's job for the slots that are free now. Returns 0, or -EINVAL with the cause. */
static int describe(const struct universe *universe, struct member *child, struct cause *cause)
{
    const struct job *parent = child->parent->job;
    const struct placed_rank *rank =
        &attempt_result(child->parent->attempt)->placement.ranks[child->request.rank];
    spawned_job_free(child->job);
    spawned_job_begin(child->job, universe->first.job);
    EACH_MEMBER (member, universe)
        attempt_count_busy(member->attempt, &child->job->hosts);
    struct spawner spawner = { parent, &parent->sections[rank->section],
                               parent->hosts.items[rank->host] };
    return spawned_job_finish(child->job, &child->request, spawner, cause);
}

static bool lacks_room(const struct job *job)
{
    struct placement plan = { 0 };
    bool lacks = job->has_shrunk || (!placement_needs_host_info(job) &&
                                     placement_plan(job, NULL, &plan, &(struct cause){ "" }) < 0);
    placement_free(&plan);
    return lacks;
}

/* Starts or refuses the spawns that have been asked for, as far as one that is to wait. */
static void start_children(struct universe *universe)
{
    while (universe->asked.first && (!ev_is_active(&universe->room_limit) || is_ending(universe))) {
        struct member *child = CONTAINER_OF(universe->asked.first, struct member, node);
        struct cause cause = { "the job is ending" };
        bool is_valid =
            child->parent && !is_ending(universe) && describe(universe, child, &cause) == 0;
        double patience = child->asked_at + ROOM_SECONDS - ev_now(EV_DEFAULT);
        if (is_valid && patience > 0 && has_children(universe) && lacks_room(child->job)) {
            ev_timer_set(&universe->room_limit, patience, 0);
            ev_timer_start(EV_DEFAULT, &universe->room_limit);
            return;
        }
        list_remove(&universe->asked, &child->node);
        if (!is_valid) {
            refuse(universe, child, cause.text);
            free_member(child);
            continue;
        }
        child->job->number = ++universe->spawns;
        child->attempt = attempt_create(child->job, NULL, &universe->shared);
        list_append(&universe->members, &child->node);
        if (attempt_needs_start(child->attempt))
            attempt_start(child->attempt);
        else
            close_child(universe, child);
    }
}

static void on_room_limit(struct ev_loop *loop, ev_timer *timer, int events)
{
}

static void check_start(struct member *child)
{
    struct outcome *outcome = outcome_of(child);
    if (outcome->inits_by[child->request.client != SPAWN_BY_PMIX])
        outcome_fail(
            outcome, "library", STATUS_CANNOT_RUN,
            "the new ranks use another MPI library than their parent; use --library muster "
            "to run all on Muster's");
    if (!outcome_has_failed(outcome) && attempt_has_started_mpi(child->attempt))
        confirm(child);
}

static void check_deadlocks(struct universe *universe)
{
    bool some_work = universe->asked.first;
    EACH_MEMBER (member, universe)
        some_work |= attempt_is_running(member->attempt) &&
                     !deadlock_is_certain(attempt_deadlock(member->attempt));
    EACH_MEMBER (member, universe)
        if (!universe->is_failing && deadlock_is_certain(attempt_deadlock(member->attempt)))
            deadlock_act(attempt_deadlock(member->attempt), some_work);
}

bool universe_advance(struct universe *universe)
{
    check_deadlocks(universe);
    EACH_MEMBER (member, universe) {
        if (!member->has_started)
            check_start(member);
        universe->is_failing |= member->has_started && outcome_has_failed(outcome_of(member));
    }
    bool is_over = true;
    EACH_MEMBER (member, universe) {
        bool has_ended = attempt_advance(member->attempt, universe->is_failing);
        const struct output *output = attempt_output(member->attempt);
        if (has_ended && member != &universe->first && (!output || output_is_flushed(output)))
            close_child(universe, member);
        else
            is_over &= has_ended;
    }
    const struct list_node *newest = universe->members.last;
    start_children(universe);
    is_over &= !universe->asked.first && universe->members.last == newest;
    struct output *output = attempt_output(universe->first.attempt);
    bool has_report = universe->first.job->profiles || universe->first.job->trace;
    EACH_MEMBER (member, universe)
        has_report |= member->has_started && outcome_of(member)->failure.report;
    if (is_over && output && has_report)
        output_end_line(output);
    return is_over;
}

/* A job whose ranks have ended is not late, even if its output is still being read. */
static void on_time_limit(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct universe *universe = CONTAINER_OF(timer, struct universe, time_limit);
    bool is_running = false;
    EACH_MEMBER (member, universe)
        is_running |= attempt_is_running(member->attempt);
    if (!is_running || universe->is_failing)
        return;
    universe_take_signal(universe, SIGQUIT);
    outcome_fail(outcome_of(&universe->first), "timeout", STATUS_TIMEOUT,
                 "the job was ended at its time limit of %d s", universe->first.job->timeout);
}

struct universe *universe_create(struct job *job, struct restart *restart)
{
    struct universe *universe = alloc_zeroed(1, sizeof *universe);
    universe->shared.rpcs = (struct rpc_universe){ .on_spawn = on_spawn };
    ev_init(&universe->room_limit, on_room_limit);
    universe->first = (struct member){ .job = job, .has_started = true };
    universe->first.attempt = attempt_create(job, restart, &universe->shared);
    list_append(&universe->members, &universe->first.node);
    return universe;
}

bool universe_needs_start(const struct universe *universe)
{
    return attempt_needs_start(universe->first.attempt);
}

void universe_start(struct universe *universe, struct writer *writer)
{
    const struct job *job = universe->first.job;
    universe->shared.files.writer = writer;
    ev_now_update(EV_DEFAULT); /* The loop may have been idle since an earlier attempt. */
    ev_timer_init(&universe->time_limit, on_time_limit, job->timeout - job->seconds_spent, 0);
    if (job->timeout)
        ev_timer_start(EV_DEFAULT, &universe->time_limit);
    attempt_start(universe->first.attempt);
}

bool universe_has_given_up(const struct universe *universe)
{
    return attempt_has_given_up(universe->first.attempt);
}

struct job_result *universe_close(struct universe *universe)
{
    struct job *job = universe->first.job;
    if (universe->shared.files.writer) {
        ev_timer_stop(EV_DEFAULT, &universe->time_limit);
        job->seconds_spent = job->timeout - ev_timer_remaining(EV_DEFAULT, &universe->time_limit);
    }
    EACH_MEMBER (member, universe)
        if (member != &universe->first)
            close_child(universe, member);
    attempt_close(universe->first.attempt);
    output_files_close(&universe->shared.files);
    return attempt_result(universe->first.attempt);
}

void universe_destroy(struct universe *universe)
{
    attempt_destroy(universe->first.attempt);
    strings_free(&universe->shared.refusals);
    free(universe);
}

void universe_take_signal(struct universe *universe, int signal)
{
    /* Ctrl-C at a singleton's prompt is not meant for an mpirun that has nothing to interrupt. */
    if (signal == SIGINT && universe->first.job->is_for_singleton && !has_children(universe))
        return;
    EACH_MEMBER (member, universe)
        attempt_take_signal(member->attempt, signal);
}

void universe_suspend(struct universe *universe)
{
    EACH_MEMBER (member, universe)
        attempt_suspend(member->attempt);
}

void universe_resume(struct universe *universe)
{
    EACH_MEMBER (member, universe)
        attempt_resume(member->attempt);
}

void universe_note_written(struct universe *universe, int error)
{
    EACH_MEMBER (member, universe)
        attempt_note_written(member->attempt, member == &universe->first ? error : 0);
}
