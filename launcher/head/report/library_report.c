#include "launcher/head/report/library_report.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/os/status.h"

/* The rank that has got furthest with Muster's library, or with another. */
struct user {
    const char *host; /* NULL if there is none */
    int rank, turn;
};

struct library_report {
    const struct job *job;
    bool swaps;
    struct outcome *outcome;
    struct output *output;
    struct user ours, other;
    struct strings printed; /* the cases so far */
};

struct library_report *library_report_create(const struct job *job, bool swaps,
                                             struct outcome *outcome, struct output *output)
{
    struct library_report *report = alloc_zeroed(1, sizeof *report);
    *report =
        (struct library_report){ .job = job, .swaps = swaps, .outcome = outcome, .output = output };
    return report;
}

void library_report_destroy(struct library_report *report)
{
    if (!report)
        return;
    strings_free(&report->printed);
    free(report);
}

/* It is dated before all else, since the failures that it causes could otherwise displace it. */
static struct failure failure_of(int rank, const char *host)
{
    return (struct failure){ "library", STATUS_CANNOT_RUN, rank, host, .at = INT64_MIN };
}

static void blame_unswapped(struct outcome *outcome, const struct library_use *use,
                            const char *host)
{
    const char *why = "Muster has no front for that library, or other code needs its internals";
    const char *remedy = "build the program with Muster's mpicc";
    if (use->kind == LIBRARY_STATIC) {
        why = "its MPI library is linked statically";
        remedy = "link it to a shared one";
    } else if (use->kind == LIBRARY_UNAUDITED) {
        why = "a wrapper has dropped LD_AUDIT, or the loader ignores it";
        remedy = "pass LD_AUDIT on to the program";
    }
    outcome_blame(outcome, failure_of(use->rank, host),
                  "--library muster has not taken effect in rank %d on %s, which uses %s: %s; %s, "
                  "or use --library own",
                  use->rank, host, use->detail, why, remedy);
}

/* A rank may be a script, whose programs may each have a different library. */
static void check_mixture(struct library_report *report, const struct library_use *use,
                          const char *host)
{
    struct user *ours = &report->ours, *other = &report->other;
    struct user *user = use->kind == LIBRARY_MUSTER ? ours : other;
    if (!user->host || use->turn > user->turn)
        *user = (struct user){ host, use->rank, use->turn };
    if (ours->host && other->host && ours->turn == other->turn && ours->rank != other->rank)
        outcome_blame(report->outcome, failure_of(other->rank, other->host),
                      "rank %d on %s uses Muster's MPI library and rank %d on %s does not, so they "
                      "cannot form one job%s",
                      ours->rank, ours->host, other->rank, other->host,
                      report->swaps ? "" : "; use --library muster to run all on Muster's");
}

/* Returns the line that is due for this case, which the caller frees, or NULL. */
static char *describe(const struct library_report *report, const struct library_use *use)
{
    if (use->kind == LIBRARY_NOT_FOUND && report->swaps && !report->job->quiet)
        return alloc_format("warning: --library muster has no effect on a program that uses PMI or "
                            "PMIx, and in which no MPI library can be found");
    if (!setting_is_on(SETTING_REPORT_TRANSPORTS))
        return NULL;
    if (use->kind == LIBRARY_MUSTER)
        return alloc_format("library: Muster's, with the %s ABI", use->detail);
    if (!library_use_is_other_mpi(use))
        return alloc_format("library: none that can be found, so Muster does not choose the "
                            "transports");
    return alloc_format("library: %s%s, so Muster does not choose the transports",
                        use->kind == LIBRARY_STATIC ? "one that is linked into " : "", use->detail);
}

static void print_if_new(struct library_report *report, const struct library_use *use,
                         const char *host)
{
    char *line = describe(report, use);
    bool is_new = line;
    for (size_t i = 0; is_new && i < report->printed.count; i++)
        is_new = strcmp(report->printed.items[i], line) != 0;
    if (is_new) {
        strings_add(&report->printed, line);
        output_message(report->output, "%s (first seen in rank %d on %s)", line, use->rank, host);
    }
    free(line);
}

void library_report_take(struct library_report *report, const struct library_use *use,
                         const char *host)
{
    if (report->outcome->failure.cause)
        return;
    print_if_new(report, use, host);
    if (report->swaps && library_use_is_other_mpi(use))
        blame_unswapped(report->outcome, use, host);
    else
        check_mixture(report, use, host);
}
