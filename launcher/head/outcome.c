#include "launcher/head/outcome.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "launcher/process.h"
#include "launcher/status.h"
#include "pmi/abort.h"

void outcome_fail(struct outcome *outcome, int status, const char *format, ...)
{
    if (outcome->failed)
        return;
    outcome->failed = true;
    outcome->status = status;
    va_list args;
    va_start(args, format);
    if (format && vasprintf(&outcome->report, format, args) < 0)
        outcome->report = NULL;
    va_end(args);
}

/* Exiting with status 0 is a failure only if MPI would wait for that rank, which may turn out
 * later. A rank that was told to stop is not blamed for doing so. */
static void check_early_leaver(struct outcome *outcome)
{
    if (outcome->early_leaver && outcome->inits > outcome->leaver_finalizes && !outcome->interrupt)
        outcome_fail(outcome, STATUS_FAILED, "%s exited %s", outcome->early_leaver,
                     outcome->leaver_finalizes ? "without finishing as many MPI programs as another"
                                               : "without calling MPI_Finalize");
}

void outcome_rank_ended(struct outcome *outcome, int rank, const char *host,
                        enum rank_ending ending, int number)
{
    switch (ending) {
    case ENDING_SUCCESS:
        if (!outcome->early_leaver || number < outcome->leaver_finalizes) {
            free(outcome->early_leaver);
            outcome->early_leaver = alloc_format("rank %d on %s", rank, host);
            outcome->leaver_finalizes = number;
        }
        check_early_leaver(outcome);
        break;
    case ENDING_STATUS:
        outcome_fail(outcome, abort_exit_status(number), "rank %d on %s exited with status %d",
                     rank, host, number);
        break;
    case ENDING_SIGNAL:
        if (number == outcome->interrupt)
            outcome_fail(outcome, STATUS_SIGNAL_BASE + number, "the job was ended by %s",
                         signal_name(number));
        else
            outcome_fail(outcome, STATUS_SIGNAL_BASE + (number & 0x7f),
                         "rank %d on %s was killed by %s", rank, host, signal_name(number));
        break;
    case ENDING_ABORT:
        outcome_fail(outcome, abort_exit_status(number),
                     "rank %d on %s aborted the job with code %d", rank, host, number);
        break;
    case ENDING_BAD_PMI:
        outcome_fail(outcome, STATUS_FAILED, "rank %d on %s sent a request that is not PMI-1", rank,
                     host);
        break;
    default:
        break;
    }
}

bool outcome_mpi_started(struct outcome *outcome, int inits, bool by_pmix)
{
    if (inits <= outcome->inits_by[by_pmix])
        return false;
    outcome->inits_by[by_pmix] = inits;
    outcome->inits = inits > outcome->inits ? inits : outcome->inits;
    check_early_leaver(outcome);
    return outcome->inits_by[!by_pmix] == inits;
}

void outcome_free(struct outcome *outcome)
{
    free(outcome->report);
    free(outcome->early_leaver);
}
