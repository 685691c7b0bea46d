/* pmi_context.h - what one job's PMI-1 and PMIx services have in common: the connection to the
 * head, and the count of how often the ranks have initialized and finalized MPI.
 *
 * A rank that is a script may run several MPI programs in turn. The head compares the counts, to
 * tell a rank that has finished from one that has left while the others wait for it. */
#pragma once

#include "launcher/agent/pmi/library_check.h"
#include "launcher/control/launch_message.h"
#include "launcher/control/rpc.h"

enum pmi_dialect { PMI_DIALECT_PMI1, PMI_DIALECT_PMIX, PMI_DIALECTS };

/* What the services need of the ranks' output. */
struct pmi_output {
    void *context;
    /* Writes text to a rank's stream as if the rank had, for PMIx_Log. */
    void (*log)(void *context, int local_rank, enum stream stream, const struct buffer *text);
    /* Makes room for the last output of a rank that is aborting. */
    void (*take_last)(void *context, int local_rank);
};

struct pmi_context {
    struct rpc head;
    const struct launch_message *launch;
    struct pmi_output output;
    struct library_check *libraries;
    int wait_table;          /* the descriptor of common/wait_table.h; negative if there is none */
    int *finalizes;          /* for each local rank, how often it has finalized */
    bool *is_unfinished;     /* for each local rank, whether it has initialized since then */
    int inits[PMI_DIALECTS]; /* the most times that any local rank has initialized */
    int started;             /* in a spawned job, how many local ranks have initialized at all */
};

/* Records that a rank has initialized, and tells the head if it is the first here to get so far.
 * If the rank's last program has not finalized, the others are still in that one, so the job fails.
 */
void pmi_context_count_init(struct pmi_context *context, int local_rank, enum pmi_dialect dialect);
void pmi_context_count_finalize(struct pmi_context *context, int local_rank);
