/* outcome.h - decides, from what happens to a job, whether it has failed and why.
 * The first failure is the one that counts. Later ones are usually its effects. */
#pragma once

#include <stdbool.h>

#include "common/util.h"
#include "launcher/frames.h"

/* All zeros is a job that is going well. */
struct outcome {
    bool failed;
    int status;
    char *report;  /* for the user; may be NULL */
    int interrupt; /* the signal that mpirun was sent and has passed on, or 0 */

    int inits;          /* the most MPI_Init calls that any rank has made */
    int inits_by[2];    /* the same, through PMI-1 and through PMIx */
    char *early_leaver; /* of the ranks that have exited, the one with fewest MPI_Finalize calls */
    int leaver_finalizes;
};

/* `format` may be NULL if the user needs no explanation. */
void outcome_fail(struct outcome *outcome, int status, const char *format, ...) PRINTF_LIKE(3);
void outcome_rank_ended(struct outcome *outcome, int rank, const char *host,
                        enum rank_ending ending, int number);
/* Returns true when it turns out that ranks have started that program by both protocols. */
bool outcome_mpi_started(struct outcome *outcome, int inits, bool by_pmix);
void outcome_free(struct outcome *outcome);
