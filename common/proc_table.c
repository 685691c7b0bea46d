#include "common/proc_table.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/alloc.h"

enum { VACANT = -1 }; /* the rank of a peer that has been removed */

struct proc_table *proc_table_create(struct proc_name self, int size, const int host_of[])
{
    ASSERT(self.rank >= 0 && self.rank < size);
    struct proc_table *table = alloc_zeroed(1, sizeof *table);
    *table = (struct proc_table){ alloc_resize(NULL, (size_t)size, sizeof *table->procs),
                                  .count = size, .self = self.rank, .world_size = size };
    for (int rank = 0; rank < size; rank++)
        table->procs[rank] = (struct proc){ .name = { self.job, rank }, .host = host_of[rank] };
    return table;
}

void proc_table_destroy(struct proc_table *table)
{
    if (!table)
        return;
    free(table->procs);
    free(table->host_keys);
    free(table);
}

int proc_table_add(struct proc_table *table, struct proc_name name, int host)
{
    ASSERT(name.rank >= 0 && proc_table_find(table, name) == PROC_UNKNOWN);
    int peer = table->world_size;
    while (peer < table->count && table->procs[peer].name.rank != VACANT)
        peer++;
    if (peer == table->count) {
        table->procs = alloc_resize(table->procs, (size_t)++table->count, sizeof *table->procs);
        table->host_keys = alloc_resize(table->host_keys, (size_t)table->count, sizeof(uint64_t));
    }
    table->procs[peer] = (struct proc){ .name = name, .host = host };
    return peer;
}

void proc_table_remove(struct proc_table *table, int peer)
{
    ASSERT(proc_is_foreign(table, peer));
    table->procs[peer].name.rank = VACANT;
}

int proc_table_find(const struct proc_table *table, struct proc_name name)
{
    if (name.job == table->procs[0].name.job)
        return name.rank >= 0 && name.rank < table->world_size ? name.rank : PROC_UNKNOWN;
    for (int peer = table->world_size; peer < table->count && name.rank >= 0; peer++)
        if (table->procs[peer].name.job == name.job && table->procs[peer].name.rank == name.rank)
            return peer;
    return PROC_UNKNOWN;
}

struct proc_label proc_label_of(const struct proc_table *table, int peer)
{
    struct proc_label label;
    snprintf(label.text, sizeof label.text, "rank %d%s", proc_name_of(table, peer).rank,
             proc_is_foreign(table, peer) ? " of another job" : "");
    return label;
}
