#include "common/proc_table.h"

#include <stdlib.h>

#include "common/alloc.h"

/* A job's ranks are consecutive peers, so a name is found without a search through the ranks. */
struct proc_job {
    uint32_t id;
    int first_peer, size;
};

struct proc_table *proc_table_create(struct proc_name self, int size, const int host_of[])
{
    ASSERT(self.rank >= 0 && self.rank < size);
    struct proc_table *table = alloc_zeroed(1, sizeof *table);
    table->self = proc_table_add_job(table, self.job, size, host_of) + self.rank;
    table->world_size = size;
    return table;
}

void proc_table_destroy(struct proc_table *table)
{
    if (!table)
        return;
    free(table->procs);
    free(table->jobs);
    free(table);
}

int proc_table_add_job(struct proc_table *table, uint32_t job, int size, const int host_of[])
{
    ASSERT(size > 0 && proc_table_find(table, (struct proc_name){ job, 0 }) == PROC_UNKNOWN);
    int first = table->count;
    table->jobs = alloc_resize(table->jobs, (size_t)table->job_count + 1, sizeof *table->jobs);
    table->jobs[table->job_count++] = (struct proc_job){ job, first, size };
    table->count += size;
    table->procs = alloc_resize(table->procs, (size_t)table->count, sizeof *table->procs);
    for (int rank = 0; rank < size; rank++)
        table->procs[first + rank] = (struct proc){ .name = { job, rank }, .host = host_of[rank] };
    return first;
}

int proc_table_find(const struct proc_table *table, struct proc_name name)
{
    for (int i = 0; i < table->job_count; i++) {
        const struct proc_job *job = &table->jobs[i];
        if (job->id == name.job)
            return name.rank >= 0 && name.rank < job->size ? job->first_peer + name.rank
                                                           : PROC_UNKNOWN;
    }
    return PROC_UNKNOWN;
}
