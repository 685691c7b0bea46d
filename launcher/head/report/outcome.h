/* outcome.h - decides, from what happens to a job, whether it has failed and why.
 *
 * The failure that happened first is the one that counts, even if news of it arrives later, because
 * the others are usually its effects. It gives mpirun its exit status and its last message. */
#pragma once

#include "launcher/control/ending.h"

struct failure {
    const char *cause; /* one word, for the summary; NULL while the job is going well */
    int status;        /* mpirun's exit status */
    int rank;          /* or -1 */
    const char *host;  /* borrowed; or NULL */
    int64_t at;        /* by now_ns(); 0 stands for now */
    char *report;      /* a line for the user; or NULL */
    int job_number;    /* of the spawned job that has failed; or 0 */
};

/* All zeros is a job that is going well. */
struct outcome {
    struct failure failure;
    char *remarks[2];           /* further lines of the report */
    int interrupt;              /* the signal that mpirun was sent and has passed on, or 0 */
    const char *killed_because; /* why mpirun has sent the ranks SIGKILL, or NULL */
    int64_t interrupted_at;     /* when mpirun was first sent one, by now_ns() */
    struct failure preemption;  /* the first, until outcome_settle has weighed it */
    const char *lost_host;      /* the one whose loss has a line of its own; or NULL */
    struct strings hosts;       /* the names that spawned jobs' failures have borrowed */
    struct buffer last_lines;   /* of the failed rank's stderr, if --show-ranks has hidden them */
    struct buffer also_lost;    /* the names of the others, until outcome_settle */

    /* For telling whether a rank that exits with status 0 has left the others waiting. A rank may
     * be a script that runs several MPI programs in turn, so these are counts. */
    int inits;                 /* the most MPI_Init calls that any rank has made */
    int inits_by[2];           /* the same, through PMI-1 and through PMIx */
    struct failure early_exit; /* of the ranks that have exited, the one with fewest finalizes */
    int early_exit_finalizes;  /* its count of MPI_Finalize calls */
};

/* Records a failure of no one rank or host. `format` may be NULL if the user needs no message. */
void outcome_fail(struct outcome *outcome, const char *cause, int status, const char *format, ...)
    PRINTF_LIKE(4);
/* Records a failure in full. The format gives its report. */
void outcome_blame(struct outcome *outcome, struct failure failure, const char *format, ...)
    PRINTF_LIKE(3);
/* Adds a line to the report, if there is room for it. */
void outcome_remark(struct outcome *outcome, const char *format, ...) PRINTF_LIKE(2);
/* `ending->at` must be by the head's clock. `peer_host` is the host of the peer that the ending
 * names, if it names one. */
void outcome_rank_ended(struct outcome *outcome, const struct ending *ending, const char *host,
                        const char *peer_host);
/* `broken_at` is when its stream ended, by now_ns(), or 0 after a silence. A sudden loss may be the
 * cause of a rank's failure that was reported a moment before. */
void outcome_host_lost(struct outcome *outcome, const char *host, const char *problem,
                       int64_t broken_at);
/* Notes that a host is about to be taken away. The job must then be ended. */
void outcome_host_preempted(struct outcome *outcome, const char *host, const char *report);
/* Says that the host's loss, which is on record, came from a lack of memory. */
void outcome_host_out_of_memory(struct outcome *outcome, const char *host, const char *report);
/* Whether the job has failed, or a host has been preempted. */
bool outcome_has_failed(const struct outcome *outcome);
/* Call it once the ranks have ended. */
void outcome_settle(struct outcome *outcome);
/* Adds the failure of a spawned job, whose outcome is settled. */
void outcome_merge(struct outcome *outcome, const struct outcome *spawned, int job_number);
/* Notes that a rank has called MPI_Init `inits` times. Returns true when it turns out that ranks
 * have started that program through both protocols. */
bool outcome_mpi_started(struct outcome *outcome, int inits, bool by_pmix);
/* Prints the report and the remarks on stderr. It may block. */
void outcome_print(const struct outcome *outcome);
void outcome_free(struct outcome *outcome);
