/* proc_table.h - the processes that this one knows of, and the hosts that they are on.
 *
 * A process has two identifiers. Its name, which is its job and its rank there, means the same to
 * everyone, so only names go on a wire or into shared memory. A peer is an index into this table,
 * which is cheap to store and to look up but means nothing to another process.
 *
 * The table starts with the process's own job, in rank order, so there a peer equals the rank in
 * MPI_COMM_WORLD. The processes of other jobs, which are foreign, follow. They come and go one by
 * one, and their peers are used again, so keep per-peer state in a peer_map and release it. */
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
    int host; /* the launcher's number for it; a foreign process has ours or -1 */
    /* Learnt when the process's address is first fetched. */
    enum { PROC_GPU_UNKNOWN, PROC_GPU_ABSENT, PROC_GPU_PRESENT } gpu_driver;
};

struct proc_table {
    struct proc *procs; /* by peer */
    int count;
    int self;       /* the peer that is this process */
    int world_size; /* the peers below this are the process's own job */
    /* By peer, where jobs mix: these mean the same in all of them. NULL until it is needed. */
    uint64_t *host_keys;
};

/* Makes the table of the process with this name. `host_of` has an entry for each rank of its job.
 */
struct proc_table *proc_table_create(struct proc_name self, int size, const int host_of[]);
void proc_table_destroy(struct proc_table *table);
/* Adds a process of another job that the table lacks, and returns its peer. */
int proc_table_add(struct proc_table *table, struct proc_name name, int host);
void proc_table_remove(struct proc_table *table, int peer);
/* Returns the peer with this name, or PROC_UNKNOWN. The name may come straight off a wire. */
int proc_table_find(const struct proc_table *table, struct proc_name name);

/* What messages call a peer: "rank 3", or "rank 3 of another job". */
struct proc_label {
    char text[32];
} proc_label_of(const struct proc_table *table, int peer);

static inline bool proc_is_foreign(const struct proc_table *table, int peer)
{
    return peer >= table->world_size;
}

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
