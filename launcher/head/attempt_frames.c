/* attempt_frames.c - takes the frames that an attempt's agents send. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/head/attempt_state.h"
#include "launcher/head/service/trace_file.h"
#include "launcher/os/status.h"

/* A host whose ranks have all ended, or that has none, is no loss to the job. */
void attempt_note_preemption(struct attempt *attempt, const struct host *host, const char *sign)
{
    struct agent_link *link = &attempt->links[host->index];
    link->was_preempted = true;
    if (link->state == AGENT_LINK_UNUSED || link->released || link->is_done)
        return;
    char *report = alloc_format("%s was preempted: %s", host->name, sign);
    outcome_host_preempted(&attempt->result.outcome, host->name, report);
    free(report);
}

static void on_output(struct attempt *attempt, int host, struct wire_reader *body)
{
    const struct placement *placement = &attempt->result.placement;
    int rank = wire_get_below(body, placement->size);
    enum stream stream = (enum stream)wire_get_below(body, STREAM_COUNT);
    if (!(body->failed |= placement->ranks[rank].host != host))
        output_add(attempt->output, rank, stream, body->next, body->left);
}

static const char *host_name_of(const struct attempt *attempt, int rank)
{
    return attempt->job->hosts.items[attempt->result.placement.ranks[rank].host]->name;
}

static void on_rank_ended(struct attempt *attempt, int host, struct wire_reader *body)
{
    struct job_result *result = &attempt->result;
    struct ending ending = ending_decode(body, result->placement.size);
    if ((body->failed |= result->placement.ranks[ending.rank].host != host))
        return;
    ending.at = heartbeat_monitor_convert_time(attempt->monitor, host, ending.at);
    /* The exit that follows a rank's own abort must not take the abort's place in the report. */
    ending.was_told |= attempt->has_aborted[ending.rank];
    attempt->has_aborted[ending.rank] |= !ending_is_exit(&ending);
    bool names_peer = ending.kind >= ENDING_PEER_UNREACHABLE;
    outcome_rank_ended(&result->outcome, &ending, host_name_of(attempt, ending.rank),
                       names_peer ? host_name_of(attempt, ending.number) : NULL);
    ending.detail = NULL; /* It points into the frame. */
    if (result->exits && ending_is_exit(&ending))
        result->exits[ending.rank] = ending;
}

static void on_library(struct attempt *attempt, int host, struct wire_reader *body)
{
    const struct placement *placement = &attempt->result.placement;
    struct library_use use = library_use_decode(body, placement->size);
    if (!(body->failed |= placement->ranks[use.rank].host != host))
        library_report_take(attempt->library_report, &use, host_name_of(attempt, use.rank));
}

static void on_mpi_started(struct attempt *attempt, struct wire_reader *body)
{
    int inits = wire_get_below(body, INT_MAX);
    if (outcome_mpi_started(&attempt->result.outcome, inits, wire_get_u32(body)) &&
        !attempt->job->quiet && !attempt_has_failed(attempt))
        output_message(attempt->output,
                       "warning: some ranks speak PMIx and others PMI-1; programs built with "
                       "different MPI libraries cannot form one job, and will wait for each other; "
                       "use --library muster to run all on Muster's");
}

static void on_cannot_start(struct attempt *attempt, const char *name, struct wire_reader *body)
{
    int status = wire_get_below(body, STATUS_SIGNAL_BASE);
    const char *what = wire_get_text(body), *why = wire_get_text(body);
    if (!(body->failed |= status == 0))
        outcome_blame(&attempt->result.outcome,
                      (struct failure){ "start", status, -1, .host = name }, "cannot %s on %s: %s",
                      what, name, why);
}

static void on_program_missing(struct attempt *attempt, int host, struct wire_reader *body)
{
    const struct placement *placement = &attempt->result.placement;
    const struct placed_rank *rank = &placement->ranks[wire_get_below(body, placement->size)];
    const char *why = wire_get_text(body), *name = attempt->links[host].host->name;
    if ((body->failed |= rank->host != host) ||
        attempt->result.outcome.failure.status == STATUS_NOT_FOUND)
        return;
    const struct program *program = &attempt->job->sections[rank->section].program;
    outcome_blame(&attempt->result.outcome,
                  (struct failure){ "start", STATUS_NOT_FOUND, -1, .host = name },
                  "cannot start %s on %s: %s%s", program->argv.items[0], name, why,
                  attempt->links[host].host->is_local ? "" : preload_advice(program));
}

static void on_refusal(struct attempt *attempt, const char *what)
{
    struct strings *said = &attempt->shared->refusals;
    for (size_t i = 0; i < said->count; i++)
        if (strcmp(said->items[i], what) == 0)
            return;
    strings_add(said, what);
    if (!attempt->job->quiet)
        output_message(attempt->output, "warning: a rank asked %s, which is not supported", what);
}

void attempt_on_frame(struct agent_link *link, enum control_type type, struct wire_reader *body)
{
    struct attempt *attempt = link->owner;
    int host = attempt_host_of(link);
    bool needs_launch = type != CONTROL_HOST_INFO && type != CONTROL_GPUS &&
                        type != CONTROL_FILES_STORED && type != CONTROL_CANNOT_START &&
                        type != CONTROL_HEARTBEAT && type != CONTROL_SUSPENDED &&
                        type != CONTROL_PREEMPTED;
    if ((body->failed = needs_launch && !attempt->launched))
        return;
    switch (type) {
    case CONTROL_HEARTBEAT:
        heartbeat_monitor_take_heartbeat(attempt->monitor, host, body);
        break;
    case CONTROL_SUSPENDED:
        heartbeat_monitor_note_suspended(attempt->monitor, host, wire_get_u32(body));
        break;
    case CONTROL_PREEMPTED:
        attempt_note_preemption(attempt, link->host, PREEMPTED_BY_SIGTERM);
        break;
    case CONTROL_STATES:
        hang_report_take(attempt->hang_report, host, body);
        break;
    case CONTROL_QUIESCENT:
    case CONTROL_STILL_QUIESCENT:
        deadlock_take(attempt->deadlock, host, type, body);
        break;
    case CONTROL_STACKS:
    case CONTROL_CRASHES:
        stack_report_take(attempt->stack_report, host, type, body);
        break;
    case CONTROL_HOST_INFO:
        attempt_on_host_info(attempt, host, body);
        break;
    case CONTROL_GPUS:
        attempt_on_gpus(attempt, host, body);
        break;
    case CONTROL_FILES_STORED:
        if (!(body->failed =
                  !attempt->file_sender || !file_sender_take_answer(attempt->file_sender, host)))
            attempt_count_answer(attempt);
        break;
    case CONTROL_OUTPUT:
        on_output(attempt, host, body);
        break;
    case CONTROL_INPUT_TAKEN:
        input_taken(attempt->input, host, wire_get_u32(body));
        break;
    case CONTROL_MPI_STARTED:
        on_mpi_started(attempt, body);
        break;
    case CONTROL_ALL_STARTED:
        attempt->awaited_starts -= !link->has_started_mpi;
        link->has_started_mpi = true;
        break;
    case CONTROL_LIBRARY:
        on_library(attempt, host, body);
        break;
    case CONTROL_PROFILE:
        profile_report_take(attempt->result.profile, host, body);
        break;
    case CONTROL_TRACE:
        trace_file_take(&link->channel, body);
        break;
    case CONTROL_RANK_ENDED:
        on_rank_ended(attempt, host, body);
        break;
    case CONTROL_CANNOT_START:
        on_cannot_start(attempt, link->host->name, body);
        break;
    case CONTROL_PROGRAM_MISSING:
        on_program_missing(attempt, host, body);
        break;
    case CONTROL_WARNING:
        if (!attempt->job->quiet)
            output_message(attempt->output, "warning: on %s, %s", link->host->name,
                           wire_get_text(body));
        break;
    case CONTROL_REFUSAL:
        on_refusal(attempt, wire_get_text(body));
        break;
    case CONTROL_PIECE:
    case CONTROL_CALL:
    case CONTROL_ANSWER:
        rpc_server_receive(attempt->rpc_server, host, type, body);
        break;
    case CONTROL_DONE:
        link->is_done = true;
        rpc_server_host_done(attempt->rpc_server, host, wire_get_u32(body));
        break;
    default:
        body->failed = true;
    }
}
