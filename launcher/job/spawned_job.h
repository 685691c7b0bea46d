/* spawned_job.h - turns a rank's request to spawn into a job.
 *
 * The new job has the hosts, the options and the variables of the one that the user started, and
 * borrows them from it. It is not bound, is given no GPUs of its own, and reads no stdin. */
#pragma once

#include "launcher/job/job.h"
#include "pmi/spawn_request.h"

/* The rank that asks. */
struct spawner {
    const struct job *job;
    const struct section *section;
    const struct host *host;
};

/* Starts a job that has the hosts of `first`, and no program. The caller then counts each host's
 * `busy` slots. */
void spawned_job_begin(struct job *job, const struct job *first);
/* Adds the request's programs. Returns 0, or -EINVAL with the cause. */
int spawned_job_finish(struct job *job, const struct spawn_request *request, struct spawner spawner,
                       struct cause *cause);
void spawned_job_free(struct job *job);
