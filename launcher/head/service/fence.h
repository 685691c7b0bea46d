/* fence.h - the head's part in a PMI fence, which is an allgather between hosts.
 *
 * Each host with a member of the group sends its bytes. When all are in, each of those hosts gets
 * them all, except that PMI-1's keys go into the job's store, and are left there for the hosts to
 * fetch if they are many. Fences of different groups or purposes are independent, and a host's
 * fences of one group match the other hosts' in order. */
#pragma once

#include "launcher/head/service/job_store.h"
#include "launcher/plan/placement.h"

/* The fences of one job that are under way. `rpc` has an entry for each host. */
struct fence_set *fence_set_create(const struct placement *placement, struct rpc *rpc,
                                   int host_count, struct job_store *store);
/* Fails those that are still open with ESRCH. */
void fence_set_destroy(struct fence_set *set);

/* Takes a REQUEST_FENCE, and answers it when the fence ends. */
void fence_enter(struct fence_set *set, int host, uint32_t call_id, struct wire_reader *body);
/* Fails every fence, now or later, that would wait for that host. */
void fence_forget_host(struct fence_set *set, int host);
