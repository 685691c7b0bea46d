#include "launcher/head/report/outcome.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/fatal.h"
#include "common/message.h"
#include "launcher/job/program.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"
#include "pmi/abort.h"

/* Failures are ordered by time, but their times mislead: peers see a dead process's connections
 * close, and fail in turn, before its own death can be reported. So an ending that cannot be a
 * reaction to another counts as earlier than it was, and a likely reaction counts as later. */
#define PREEMPTED_SHIFT_NS (-2000 * NS_PER_MS)
#define KILLED_SHIFT_NS (-1000 * NS_PER_MS)
#define LOST_HOST_SHIFT_NS (-500 * NS_PER_MS)
#define EARLY_EXIT_SHIFT_NS (-250 * NS_PER_MS)
#define LIBRARY_ABORT_SHIFT_NS (250 * NS_PER_MS)
#define TOLD_TO_END_SHIFT_NS (1000 * NS_PER_MS)

enum { MAX_NAMES = 200 }; /* bytes of them in one line */

/* Returns NULL if the format is. */
__attribute__((format(printf, 1, 0))) static char *format_list(const char *format, va_list args)
{
    char *text = NULL;
    return format && vasprintf(&text, format, args) >= 0 ? text : NULL;
}

/* Keeps the earlier of this failure and the one on record. Consumes the failure's report. */
static void keep_earlier(struct outcome *outcome, struct failure failure)
{
    failure.at = failure.at ? failure.at : now_ns();
    if (outcome->failure.cause && outcome->failure.at <= failure.at) {
        free(failure.report);
        return;
    }
    free(outcome->failure.report);
    outcome->failure = failure;
}

void outcome_fail(struct outcome *outcome, const char *cause, int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    keep_earlier(outcome,
                 (struct failure){ cause, status, -1, .report = format_list(format, args) });
    va_end(args);
}

void outcome_blame(struct outcome *outcome, struct failure failure, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    failure.report = format_list(format, args);
    va_end(args);
    keep_earlier(outcome, failure);
}

void outcome_remark(struct outcome *outcome, const char *format, ...)
{
    char **line = &outcome->remarks[outcome->remarks[0] != NULL];
    va_list args;
    va_start(args, format);
    char *text = format_list(format, args);
    va_end(args);
    /* Several jobs may remark on the same host. */
    if (*line || (text && outcome->remarks[0] && strcmp(text, outcome->remarks[0]) == 0))
        free(text);
    else
        *line = text;
}

/* Exiting with status 0 is a failure only if MPI would wait for that rank, which may turn out
 * later. A rank that was told to stop is not blamed for doing so. */
static void check_early_exit(struct outcome *outcome)
{
    const struct failure *early = &outcome->early_exit;
    if (early->cause && outcome->inits > outcome->early_exit_finalizes && !outcome->interrupt)
        outcome_blame(outcome, *early, "rank %d on %s exited %s", early->rank, early->host,
                      outcome->early_exit_finalizes
                          ? "without finishing as many MPI programs as another"
                          : "without calling MPI_Finalize");
}

static struct failure with_cause(struct failure failure, const char *cause, int status)
{
    failure.cause = cause;
    failure.status = status;
    return failure;
}

static void blame_signal(struct outcome *outcome, const struct ending *ending, struct failure who)
{
    int number = ending->number;
    who = with_cause(who, "signal", STATUS_SIGNAL_BASE + (number & 0x7f));
    if (number == outcome->interrupt)
        outcome_blame(outcome, (struct failure){ "interrupt", who.status, -1, .at = who.at },
                      "the job was ended by %s", process_signal_name(number));
    else if (number == SIGKILL && ending->was_told && outcome->killed_because)
        outcome_blame(outcome, who, "rank %d on %s was killed by SIGKILL, %s", who.rank, who.host,
                      outcome->killed_because);
    else if (number == SIGKILL && ending->out_of_memory)
        outcome_blame(outcome, with_cause(who, "out_of_memory", who.status),
                      "rank %d on %s was killed by SIGKILL: out of memory, with %lld MiB in use",
                      who.rank, who.host, (long long)(ending->peak_bytes >> 20));
    else
        outcome_blame(outcome, who, "rank %d on %s was killed by %s", who.rank, who.host,
                      process_signal_name(number));
}

static int64_t shift_of(const struct ending *ending)
{
    if (ending->was_told)
        return TOLD_TO_END_SHIFT_NS;
    /* A rank may well get SIGABRT or SIGPIPE because a peer has gone. */
    if (ending->kind == ENDING_SIGNAL && ending->number != SIGABRT && ending->number != SIGPIPE)
        return KILLED_SHIFT_NS;
    /* MPICH and Intel MPI abort on losing a peer, with a code that no program would choose. */
    if (ending->kind == ENDING_ABORT && ending->number > UINT16_MAX)
        return LIBRARY_ABORT_SHIFT_NS;
    return ending->kind == ENDING_SUCCESS ? EARLY_EXIT_SHIFT_NS : 0;
}

void outcome_rank_ended(struct outcome *outcome, const struct ending *ending, const char *host,
                        const char *peer_host)
{
    int rank = ending->rank, number = ending->number;
    struct failure who = { .rank = rank, .host = host, .at = ending->at + shift_of(ending) };
    switch (ending->kind) {
    case ENDING_SUCCESS:
        if (!outcome->early_exit.cause || number < outcome->early_exit_finalizes) {
            outcome->early_exit = with_cause(who, "no_finalize", STATUS_FAILED);
            outcome->early_exit_finalizes = number;
        }
        check_early_exit(outcome);
        break;
    case ENDING_STATUS:
        outcome_blame(outcome,
                      with_cause(who, ending->out_of_memory ? "out_of_memory" : "exit",
                                 fatal_exit_status(number)),
                      "rank %d on %s exited with status %d%s", rank, host, number,
                      ending->out_of_memory ? ", after a process there was killed: out of memory"
                                            : "");
        break;
    case ENDING_SIGNAL:
        blame_signal(outcome, ending, who);
        break;
    case ENDING_ABORT:
        outcome_blame(outcome, with_cause(who, "abort", fatal_exit_status(number)),
                      "rank %d on %s aborted the job with code %d", rank, host, number);
        break;
    case ENDING_UNFINISHED_PROGRAM:
        if (!outcome->interrupt)
            outcome_blame(outcome, with_cause(who, "no_finalize", STATUS_FAILED),
                          "rank %d on %s started another MPI program, but its last one never "
                          "called MPI_Finalize",
                          rank, host);
        break;
    case ENDING_PEER_UNREACHABLE:
        if (!outcome->interrupt) /* Peers are free to exit once they are told to. */
            outcome_blame(outcome, with_cause(who, "network", ERROR_REPORT_STATUS),
                          "rank %d on %s cannot reach rank %d on %s: %s", rank, host, number,
                          peer_host, ending->detail);
        break;
    case ENDING_PEER_FINALIZED:
        outcome_blame(outcome,
                      (struct failure){ "early_finalize", ERROR_REPORT_STATUS, number, peer_host,
                                        .at = who.at },
                      "rank %d on %s called MPI_Finalize while rank %d on %s was waiting in %s",
                      number, peer_host, rank, host, ending->detail);
        break;
    default:
        outcome_blame(outcome, with_cause(who, "protocol", STATUS_FAILED),
                      "rank %d on %s sent a request that is not PMI-1", rank, host);
    }
}

void outcome_host_lost(struct outcome *outcome, const char *host, const char *problem,
                       int64_t broken_at)
{
    int64_t shift = outcome->failure.rank >= 0 && broken_at ? LOST_HOST_SHIFT_NS : 0;
    struct failure failure = { "host", STATUS_HOST_LOST, -1, host,
                               .at = (broken_at ? broken_at : now_ns()) + shift };
    /* Hosts tend to be lost alike, and their lines must leave room for the explanation. */
    if (outcome->lost_host) {
        size_t length = buffer_length(&outcome->also_lost);
        if (length < MAX_NAMES && outcome->lost_host != host)
            buffer_printf(&outcome->also_lost, "%s%s%s", length ? ", " : "", host,
                          length + 2 + strlen(host) < MAX_NAMES ? "" : " ...");
        return;
    }
    outcome->lost_host = host;
    /* A lost host is worth a line even if it is not the first failure. */
    if (outcome->failure.cause && outcome->failure.at <= failure.at)
        outcome_remark(outcome, "%s", problem);
    outcome_blame(outcome, failure, "%s", problem);
}

void outcome_host_preempted(struct outcome *outcome, const char *host, const char *report)
{
    if (!outcome->preemption.cause)
        outcome->preemption = (struct failure){ "preempted",
                                                STATUS_HOST_LOST,
                                                -1,
                                                host,
                                                now_ns() + PREEMPTED_SHIFT_NS,
                                                .report = alloc_format("%s", report) };
}

void outcome_host_out_of_memory(struct outcome *outcome, const char *host, const char *report)
{
    struct failure *failure = &outcome->failure;
    if (failure->cause && strcmp(failure->cause, "host") == 0 && failure->host == host)
        failure->cause = "out_of_memory";
    outcome_remark(outcome, "%s", report);
}

bool outcome_has_failed(const struct outcome *outcome)
{
    return outcome->failure.cause || outcome->preemption.cause;
}

void outcome_settle(struct outcome *outcome)
{
    if (buffer_length(&outcome->also_lost))
        outcome_remark(outcome, "also lost: %s", buffer_bytes(&outcome->also_lost));
    buffer_free(&outcome->also_lost);
    struct failure preemption = outcome->preemption;
    outcome->preemption = (struct failure){ 0 };
    /* Some callers signal all of mpirun's descendants, and an agent may be the first to say so. */
    int64_t reported_at = preemption.at - PREEMPTED_SHIFT_NS;
    if (preemption.cause &&
        !(outcome->interrupt && outcome->interrupted_at < reported_at + NS_PER_SECOND))
        keep_earlier(outcome, preemption);
    else
        free(preemption.report);
}

void outcome_merge(struct outcome *outcome, const struct outcome *spawned, int job_number)
{
    struct failure failure = spawned->failure;
    if (!failure.cause || (outcome->failure.cause && outcome->failure.at <= failure.at))
        return;
    if (failure.host) {
        strings_add(&outcome->hosts, failure.host);
        failure.host = outcome->hosts.items[outcome->hosts.count - 1];
    }
    failure.job_number = job_number;
    buffer_clear(&outcome->last_lines);
    buffer_append(&outcome->last_lines, buffer_bytes(&spawned->last_lines),
                  buffer_length(&spawned->last_lines));
    if (failure.rank >= 0 || strcmp(failure.cause, "deadlock") == 0)
        outcome_blame(outcome, failure, SPAWNED_JOB_LABEL "%s", job_number + 1, failure.report);
    else
        outcome_blame(outcome, failure, failure.report ? "%s" : NULL, failure.report);
    for (size_t i = 0; i < COUNT_OF(spawned->remarks) && spawned->remarks[i]; i++)
        outcome_remark(outcome, "%s", spawned->remarks[i]);
}

bool outcome_mpi_started(struct outcome *outcome, int inits, bool by_pmix)
{
    if (inits <= outcome->inits_by[by_pmix])
        return false;
    outcome->inits_by[by_pmix] = inits;
    outcome->inits = inits > outcome->inits ? inits : outcome->inits;
    check_early_exit(outcome);
    return outcome->inits_by[!by_pmix] == inits;
}

void outcome_print(const struct outcome *outcome)
{
    const char *lines[] = { outcome->failure.report, outcome->remarks[0], outcome->remarks[1] };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (lines[i])
            message("%s", lines[i]);
}

void outcome_free(struct outcome *outcome)
{
    free(outcome->failure.report);
    free(outcome->preemption.report);
    buffer_free(&outcome->also_lost);
    buffer_free(&outcome->last_lines);
    strings_free(&outcome->hosts);
    free(outcome->remarks[0]);
    free(outcome->remarks[1]);
}
