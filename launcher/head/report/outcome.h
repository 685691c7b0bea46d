/* outcome.h - decides, from what happens to a job, whether it has failed and why.
 * The failure that happened first is the one that counts, even if news of it arrives later. The
 * others are usually its effects. */
#pragma once

#include "launcher/control/ending.h"

struct failure {
    const char *cause; /* one word, for programs; NULL while the job is going well */
    int status;
    int rank;         /* or -1 */
    const char *host; /* or NULL */
    int64_t at;       /* as now_ns() tells time; 0 for now */
    char *report;     /* for the user; may be NULL */
};

/* All zeros is a job that is going well. */
struct outcome {
    struct failure failure;
    char *remarks[2];           /* further lines of the report */
    int interrupt;              /* the signal that mpirun was sent and has passed on, or 0 */
    const char *killed_because; /* why mpirun has had the ranks killed, or NULL */

    int inits;       /* the most MPI_Init calls that any rank has made */
    int inits_by[2]; /* the same, through PMI-1 and through PMIx */
    struct failure
        early_exit; /* of the ranks that have exited, the one with fewest MPI_Finalize calls */
    int early_exit_finalizes;
};

/* For a failure of no one rank or host. `format` may be NULL if the user needs no explanation. */
void outcome_fail(struct outcome *outcome, const char *cause, int status, const char *format, ...)
    PRINTF_LIKE(4);
void outcome_blame(struct outcome *outcome, struct failure failure, const char *format, ...)
    PRINTF_LIKE(3);
/* Adds a line, if there is room for it. */
void outcome_remark(struct outcome *outcome, const char *format, ...) PRINTF_LIKE(2);
/* `ending->at` is by our own clock. `peer_host` is that of the peer, if it names one. */
void outcome_rank_ended(struct outcome *outcome, const struct ending *ending, const char *host,
                        const char *peer_host);
void outcome_host_lost(struct outcome *outcome, const char *host, const char *problem,
                       bool is_sudden);
/* Returns true when it turns out that ranks have started that program by both protocols. */
bool outcome_mpi_started(struct outcome *outcome, int inits, bool by_pmix);
void outcome_print(const struct outcome *outcome);
void outcome_free(struct outcome *outcome);
