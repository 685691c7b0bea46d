/* proc_table.h - the processes that this one knows of, and the hosts that they are on.
 *
 * A process has two identifiers. Its name, which is its job and its rank there, means the same to
 * everyone, so only names go on a wire or into shared memory. A peer is an index into this table,
 * which is cheap to store and to look up but means nothing to another process.
 *
 * The table starts with the process's own job, in rank order, so there a peer equals the rank in
 * MPI_COMM_WORLD. Each job that is added later follows. Peers are never removed or renumbered, but
 * the table grows, so keep per-peer state in a peer_map and not in an array of a fixed size. */
#pragma once

#include <stdbool.h>

#include "common/util.h"

enum { PROC_UNKNOWN = -1 };

struct proc_name {
    uint32_t job;
    int32_t rank;
};

struct proc {
    struct proc_name name;
    int host; /* a number that the processes of one host share */
    /* Learnt when the process's address is first fetched. */
    enum { PROC_GPU_UNKNOWN, PROC_GPU_ABSENT, PROC_GPU_PRESENT } gpu_driver;
};

struct proc_table {
    struct proc *procs; /* by peer */
    int count;
    int self;       /* the peer that is this process */
    int world_size; /* the peers below this are the process's own job */
    struct proc_job *jobs;
    int job_count;
};

/* Makes the table of the process with this name. `host_of` has an entry for each rank of its job.
 */
struct proc_table *proc_table_create(struct proc_name self, int size, const int host_of[]);
void proc_table_destroy(struct proc_table *table);
/* Appends the ranks of a job that the table lacks, and returns the peer of its rank 0. */
int proc_table_add_job(struct proc_table *table, uint32_t job, int size, const int host_of[]);
/* Returns the peer with this name, or PROC_UNKNOWN. The name may come straight off a wire. */
int proc_table_find(const struct proc_table *table, struct proc_name name);

static inline struct proc_name proc_name_of(const struct proc_table *table, int peer)
{
    ASSERT(peer >= 0 && peer < table->count);
    return table->procs[peer].name;
}

static inline int proc_host_of(const struct proc_table *table, int peer)
{
    ASSERT(peer >= 0 && peer < table->count);
    return table->procs[peer].host;
}

/* Whether the peer is on this process's host. */
static inline bool proc_is_local(const struct proc_table *table, int peer)
{
    return proc_host_of(table, peer) == proc_host_of(table, table->self);
}

/* Unlike the order of their peers, the order of two names is the same in every process. */
static inline bool proc_name_precedes(struct proc_name a, struct proc_name b)
{
    return a.job != b.job ? a.job < b.job : a.rank < b.rank;
}
