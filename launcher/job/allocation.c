#include "launcher/job/allocation.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/job/hostfile.h"
#include "launcher/job/rankfile.h"
#include "launcher/job/scheduler.h"
#include "launcher/job/textfile.h"

static int read_source(struct job *job, struct host_source source, struct cause *cause)
{
    struct section *section = source.section < 0 ? NULL : &job->sections[source.section];
    return source.is_file
               ? hostfile_read(source.text, section ? &section->hostfile_hosts : &job->hosts, cause)
               : hosts_add_list(section ? &section->hosts : &job->hosts, source.text, cause);
}

int allocation_add(struct job *job, struct host_source source, struct cause *cause)
{
    source.text = alloc_format("%s", source.text);
    job->sources = alloc_resize(job->sources, (size_t)job->source_count + 1, sizeof source);
    return read_source(job, job->sources[job->source_count++] = source, cause);
}

/* If a section has both -H and a hostfile, -H chooses the hosts and their slots, and the hostfile
 * only adds their ports and limits. */
static void join_hostfile(struct section *section)
{
    if (!section->hosts.count) {
        section->hosts = section->hostfile_hosts;
        section->hostfile_hosts = (struct hosts){ 0 };
    }
    for (int i = 0; i < section->hosts.count && section->hostfile_hosts.count; i++) {
        struct host *host = section->hosts.items[i];
        const struct host *described = hosts_find(&section->hostfile_hosts, host->name);
        if (!described)
            continue;
        host->port = described->port;
        host->is_local = described->is_local;
        host->max_slots = described->max_slots;
    }
    hosts_free(&section->hostfile_hosts);
}

int allocation_promote(struct job *job, struct section *section, struct cause *cause)
{
    join_hostfile(section);
    int rc = hosts_merge(&job->hosts, &section->hosts, cause);
    hosts_free(&section->hosts);
    return rc;
}

static int gather_named_hosts(struct job *job, struct cause *cause)
{
    int rc = 0, naming = 0;
    for (int i = 0; i < job->section_count; i++) {
        join_hostfile(&job->sections[i]);
        naming += job->sections[i].hosts.count > 0;
    }
    /* When ranks follow the entries of the job's only host list, that list is given to the job, so
     * that each program carries on from the entry at which the one before it stopped. */
    bool follows_entries = job->policy.wraps || job->policy.hosts_by == HOSTS_BY_LINE;
    if (follows_entries && naming == 1 && !job->hosts.count && job->sections[0].hosts.count)
        return allocation_promote(job, &job->sections[0], cause);
    for (int i = 0; i < job->section_count && rc == 0; i++)
        rc = hosts_merge(&job->hosts, &job->sections[i].hosts, cause);
    return rc;
}

static int take_default_hosts(struct job *job, struct cause *cause)
{
    const char *list = setting_text(SETTING_DEFAULT_HOSTS), *path = job->default_hostfile;
    if (!path && *list && strcmp(list, "none") != 0)
        return hosts_add_list(&job->hosts, list, cause);
    /* The schedulers' variables are aliases only so that they outrank a settings file's value. */
    setting_ignore_whole_variables(SETTING_DEFAULT_HOSTFILE);
    if (!path)
        path = setting_text(SETTING_DEFAULT_HOSTFILE);
    if (!*path && *(path = setting_text(SETTING_HYDRA_HOSTFILE)))
        job->policy.wraps = true;
    return *path && strcmp(path, "none") != 0 ? hostfile_read(path, &job->hosts, cause) : 0;
}

/* If Slurm has several nodes whose list was not read, using this one alone is probably a mistake.
 */
static int use_this_machine(struct job *job, struct cause *cause)
{
    const char *count = getenv("SLURM_JOB_NUM_NODES");
    int nodes;
    if (text_to_int(count ? count : getenv("SLURM_NNODES"), 2, INT_MAX, &nodes))
        return cause_set(
            cause, -EINVAL,
            "this Slurm allocation has %d nodes, and the hosts must be named: use "
            "--hostfile <(scontrol show hostnames), or -H localhost for this one alone",
            nodes);
    return hosts_add(&job->hosts,
                     &(struct host_spec){ "localhost", UNSTATED, UNSTATED, .bare_slots = UNSTATED },
                     cause);
}

static int resolve_slots(struct job *job, struct cause *cause)
{
    struct policy *policy = &job->policy;
    const char *slots = setting_text(SETTING_DEFAULT_SLOTS);
    policy->counts_hwthreads |=
        strcmp(slots, "hwthreads") == 0 ||
        (policy->bind == BIND_TO_LEVEL && policy->bind_level == LEVEL_HWTHREAD);
    if (*slots && !text_has_word("cores hwthreads", slots) &&
        !text_to_int(slots, 1, MAX_RANKS, &policy->default_slots))
        return cause_set(cause, -EINVAL,
                         "the setting %s takes a number, cores or hwthreads, not '%s'",
                         setting_name(SETTING_DEFAULT_SLOTS), slots);

    /* If one of Open MPI's policies is given, it overrides Hydra's, and -ppn then means -N. */
    if (policy->hosts_by != HOSTS_BY_SLOT || policy->per_host || policy->per_object) {
        policy->per_host = policy->per_host ? policy->per_host : policy->ppn;
        policy->ppn = 0;
        policy->wraps = false;
    }
    const char *step = setting_text(SETTING_HYDRA_PPN);
    if (policy->wraps && !policy->ppn && text_has_word("all allcores", step)) {
        policy->wraps = false;
        policy->counts_hwthreads |= strcmp(step, "all") == 0;
        for (int i = 0; i < job->hosts.count; i++)
            if (!job->hosts.items[i]->slots_stated)
                job->hosts.items[i]->slots = UNSTATED;
    }
    if (policy->wraps && !policy->ppn && *step && !text_to_int(step, 1, MAX_RANKS, &policy->ppn))
        return cause_set(cause, -EINVAL, "I_MPI_PERHOST must be a number, not '%s'", step);
    return 0;
}

int allocation_resolve(struct job *job, struct cause *cause)
{
    const struct policy *policy = &job->policy;
    bool by_line = policy->hosts_by == HOSTS_BY_LINE;
    int rc = 0;
    job->stated_policy = *policy;
    if (policy->file && by_line) { /* the file of --map-by seq replaces -H */
        hosts_free(&job->sections[0].hosts);
        rc = hostfile_read(policy->file, &job->sections[0].hosts, cause);
    }
    bool has_shared_hosts = job->hosts.count;
    if (rc == 0)
        rc = gather_named_hosts(job, cause);
    int naming = 0;
    for (int i = 0; i < job->section_count; i++)
        naming += job->sections[i].hosts.count > 0;
    if (rc == 0 && job->kubernetes.selector) /* the head adds the pods later */
        return job->hosts.count || policy->file
                   ? cause_set(cause, -EINVAL,
                               "--pods chooses the hosts, so no others can be named")
                   : resolve_slots(job, cause);
    if (rc == 0 && !job->hosts.count)
        rc = take_default_hosts(job, cause);
    struct batch_job batch = { .is_wanted_whole =
                                   !has_shared_hosts && naming && naming < job->section_count };
    if (!job->kubernetes.is_used)
        scheduler_find_job(&batch);
    if (rc == 0 && policy->file && !by_line)
        rc = rankfile_read(policy->file, job, &batch.nodes, cause);
    if (rc == 0 && !job->kubernetes.is_used)
        rc = scheduler_apply(&batch, job, cause);
    hosts_free(&batch.nodes);
    if (rc == 0 && !job->hosts.count && job->kubernetes.is_used)
        rc = cause_set(cause, -EINVAL, "no pod is named; use --pods, -H or --hostfile");
    if (rc == 0 && !job->hosts.count)
        rc = use_this_machine(job, cause);
    for (int i = 0; rc == 0 && job->launcher == LAUNCHER_FORK && i < job->hosts.count; i++)
        if (!job->hosts.items[i]->is_local)
            rc = cause_set(cause, -EINVAL, "the launcher 'fork' cannot reach %s",
                           job->hosts.items[i]->name);
    /* A pod with this machine's name may be in another namespace, or another of its containers may
     * be meant. So it is reached through kubectl like the rest. */
    if (job->kubernetes.is_used && job->hosts.local)
        job->hosts.local->is_local = strcmp(job->hosts.local->name, "localhost") == 0;
    return rc < 0 ? rc : resolve_slots(job, cause);
}

/* Makes a job that has only hosts and a rankfile. It borrows the options that decide those. */
static int list_again(const struct job *job, struct job *copy, struct cause *cause)
{
    *copy = (struct job){ .section_count = job->section_count,
                          .policy = job->stated_policy,
                          .default_hostfile = job->default_hostfile,
                          .kubernetes = job->kubernetes,
                          .launcher = job->launcher,
                          .quiet = true };
    copy->sections = alloc_zeroed((size_t)job->section_count, sizeof *copy->sections);
    textfile_refuses_pipes = true;
    int rc = 0;
    for (int i = 0; i < job->source_count && rc == 0; i++)
        if ((rc = read_source(copy, job->sources[i], cause)) == 0 && i + 1 == job->leading_sources)
            rc = allocation_promote(copy, &copy->sections[0], cause);
    if (rc == 0 && (rc = allocation_resolve(copy, cause)) == 0 && job->rankfile_size &&
        copy->rankfile_size < job->full_size)
        rc = cause_set(cause, -EINVAL, "the rankfile has no line for rank %d", copy->rankfile_size);
    textfile_refuses_pipes = false;
    return rc;
}

bool allocation_refresh(struct job *job, struct job *old, struct cause *cause)
{
    int rc = list_again(job, old, cause);
    if (rc == 0 || rc == -ESPIPE)
        *cause->text = '\0';
    if (rc < 0)
        return false;
    bool has_changed = hosts_carry_history(&job->hosts, &old->hosts);
    SWAP(job->rankfile, old->rankfile);
    SWAP(job->rankfile_size, old->rankfile_size);
    for (int i = 0; i < job->section_count; i++)
        SWAP(job->sections[i].hosts, old->sections[i].hosts);
    if (has_changed)
        SWAP(job->hosts, old->hosts);
    return has_changed;
}

void allocation_free(struct job *job)
{
    for (int i = 0; i < job->section_count; i++) {
        hosts_free(&job->sections[i].hosts);
        hosts_free(&job->sections[i].hostfile_hosts);
    }
    for (int i = 0; i < job->rankfile_size; i++)
        free(job->rankfile[i].cpus);
    free(job->rankfile);
    free(job->sections);
    hosts_free(&job->hosts);
}
