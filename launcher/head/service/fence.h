/* fence.h - the head's part in a PMI fence, which is an allgather between hosts.
 *
 * Each host with a member sends its bytes. When all are in, each of those hosts gets them all,
 * except that PMI-1's keys go into the job's store, and are left there for the hosts to fetch if
 * they are many. The members may be of several jobs, and a host then takes part once for each.
 * Fences of different members, purposes or names are independent, and a host's fences of one kind
 * match the other hosts' in order. */
#pragma once

#include "launcher/head/service/job_store.h"
#include "launcher/plan/placement.h"

/* The fences of all of mpirun's jobs. All zeros is an empty table. */
struct fence_table {
    struct list jobs;
    struct list open; /* the oldest first */
    uint32_t last_context_id;
};

/* Lets a job take part in the table's fences. `rpc` has an entry for each host. */
struct fence_job *fence_job_create(struct fence_table *table, const char *name,
                                   const struct placement *placement, struct rpc *rpc,
                                   int host_count, struct job_store *store);
/* Fails the open fences in which it has members with ESRCH. */
void fence_job_destroy(struct fence_job *job);

/* Takes a REQUEST_FENCE, and answers it when the fence ends. */
void fence_enter(struct fence_job *job, int host, uint32_t call_id, struct wire_reader *body);
/* Fails every fence, now or later, that would wait for that host. */
void fence_forget_host(struct fence_job *job, int host);
