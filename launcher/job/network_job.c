#include "launcher/job/network_job.h"

#include <errno.h>
#include <stdlib.h>

#include "launcher/os/process.h"

int network_job_begin(struct job *job, struct cause *cause)
{
    struct section *section = &job->sections[0];
    const struct policy *policy = &job->policy;
    if (section->program.argv.count)
        return cause_set(cause, -EINVAL, "--check-network runs no program, so leave out %.80s",
                         section->program.argv.items[0]);
    if (section->rank_count || policy->per_host > 1 || policy->ppn > 1 || policy->per_object > 1 ||
        (policy->per_object && policy->map_level != LEVEL_HOST) || policy->file)
        return cause_set(cause, -EINVAL,
                         "--check-network runs one rank on each host, so give it hosts and no "
                         "count or file of ranks");
    if (job->max_restarts || job->output.shown_ranks || job->profiles || job->trace)
        return cause_set(
            cause, -EINVAL,
            "--check-network takes none of --max-restarts, --show-ranks, --profile and --trace");
    strings_add(&section->program.argv, OWN_PROGRAM);
    strings_add(&section->program.argv, NETWORK_JOB_OPTION);
    return 0;
}

void network_job_override_defaults(struct job *job)
{
    struct policy *policy = &job->policy;
    free(policy->file);
    free(job->output.shown_ranks);
    free(job->trace);
    policy->file = job->output.shown_ranks = job->trace = NULL;
    job->profiles = false;
    policy->hosts_by = HOSTS_BY_SLOT;
    policy->per_host = 1;
    policy->per_object = job->max_restarts = job->min_ranks = 0;
    job->sections[0].preloads_binary = false;
    job->stdin_rank = STDIN_TO_NONE;
}
