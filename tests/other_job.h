/* other_job.h - puts a whole job in a process table, for tests that have no engine to meet it. */
#pragma once

#include "common/proc_table.h"

/* Returns the peer of its rank 0. The jobs must number their hosts alike. */
static inline int add_other_job(struct proc_table *table, uint32_t job, int size,
                                const int host_of[])
{
    int first = table->count;
    for (int rank = 0; rank < size; rank++)
        proc_table_add(table, (struct proc_name){ job, rank }, host_of[rank]);
    for (int peer = 0; peer < table->count; peer++)
        table->host_keys[peer] = (uint64_t)proc_host_of(table, peer);
    return first;
}
