#include "launcher/job/slurm_allocation.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/job/hostfile.h"
#include "launcher/job/nodelist.h"

static const char *text_of(const char *variable)
{
    const char *text = getenv(variable);
    return text ? text : "";
}

static int refuse(const char *variable, const char *expected, struct cause *cause)
{
    return cause_set(cause, -EINVAL, "%s must be %s, not '%.80s'", variable, expected,
                     text_of(variable));
}

/* Leaves `*out` alone if the variable is unset. */
static int read_number(const char *variable, int *out, struct cause *cause)
{
    return !getenv(variable) || text_to_int(getenv(variable), 1, MAX_RANKS, out)
               ? 0
               : refuse(variable, "a positive number", cause);
}

/* Leaves zeros if the variable is unset, or if it may be for only some of the nodes, and is. */
static int read_counts(const char *variable, int nodes, bool may_be_fewer, int *out,
                       struct cause *cause)
{
    long count = nodelist_expand_counts(text_of(variable), nodes, out);
    if (count != nodes)
        memset(out, 0, (size_t)nodes * sizeof *out);
    return count == nodes || !getenv(variable) || (may_be_fewer && count > 0 && count < nodes)
               ? 0
               : refuse(variable, "a count for each of the job's nodes, as in 4(x2),1", cause);
}

/* Adds an entry for each name in the list. */
static int add_nodes(const char *variable, struct hosts *nodes, struct cause *cause)
{
    struct strings names = { 0 };
    bool valid = nodelist_expand(text_of(variable), MAX_RANKS, &names);
    for (size_t i = 0; valid && i < names.count; i++) {
        struct host_spec spec = { names.items[i], 1, UNSTATED, .is_elsewhere = true };
        valid = hosts_add(nodes, &spec, cause) == 0;
    }
    strings_free(&names);
    return valid ? 0 : refuse(variable, "a list of up to 100000 nodes, as in n[01-04,07]", cause);
}

int slurm_allocation_read(const char *variable, struct hosts *nodes, struct cause *cause)
{
    int cpus_each = 1;
    if (add_nodes(variable, nodes, cause) < 0 ||
        read_number("SLURM_CPUS_PER_TASK", &cpus_each, cause) < 0)
        return -EINVAL;
    /* In a step, Slurm counts that step's tasks, which may be just a shell or mpirun itself. */
    bool in_step = getenv("SLURM_STEP_ID");
    int *cpus = alloc_zeroed(2 * (size_t)nodes->count, sizeof(int)), *tasks = cpus + nodes->count;
    int rc = read_counts("SLURM_JOB_CPUS_PER_NODE", nodes->count, false, cpus, cause);
    if (rc == 0)
        rc = read_counts("SLURM_TASKS_PER_NODE", nodes->count, in_step, tasks, cause);
    for (int i = 0; i < nodes->count; i++) {
        struct host *node = nodes->items[i];
        int slots = tasks[i] ? tasks[i] : cpus[i] / cpus_each;
        node->slots = slots < 1 ? 1 : slots > MAX_RANKS ? MAX_RANKS : slots;
        node->slots_stated = !in_step || cpus[i] <= slots;
        node->job_cpus = cpus[i];
    }
    free(cpus);
    return rc;
}

/* With an arbitrary distribution, a list or a file names each task's node. */
static int follow_list(struct job *job, struct cause *cause)
{
    struct hosts listed = { 0 };
    const char *path = getenv("SLURM_HOSTFILE");
    const char *variable = path ? "SLURM_HOSTFILE" : "SLURM_ARBITRARY_NODELIST";
    struct cause fault;
    int rc = path ? hostfile_read(path, &listed, &fault) : add_nodes(variable, &listed, &fault);
    job->hosts.entry_count = 0;
    for (int i = 0; rc == 0 && i < listed.entry_count; i++) {
        const char *name = listed.entries[i].host->name;
        struct host *node = hosts_match(&job->hosts, name);
        if (node)
            hosts_add_entry(&job->hosts, node, 1);
        else
            rc = cause_set(&fault, -EINVAL, "%s is not in the allocation", name);
    }
    hosts_free(&listed);
    job->policy.hosts_by = HOSTS_BY_LINE;
    return rc < 0 ? cause_set(cause, rc, "%s: %s", variable, fault.text) : 0;
}

/* srun counts out its tasks to the nodes in turn, and then numbers them by its distribution. */
static int follow_tasks(struct job *job, struct cause *cause)
{
    const char *order = text_of("SLURM_DISTRIBUTION");
    struct policy *policy = &job->policy;
    bool in_planes = text_starts_with(order, "plane");
    int tasks = 0;
    if (read_number(getenv("SLURM_NTASKS") ? "SLURM_NTASKS" : "SLURM_NPROCS", &tasks, cause) < 0 ||
        (in_planes && read_number("SLURM_DIST_PLANESIZE", &job->plane_size, cause) < 0))
        return -EINVAL;
    bool is_uncounted = job->section_count == 1 && !job->sections[0].rank_count;
    if (is_uncounted)
        job->sections[0].rank_count = tasks;
    if (getenv("SLURM_HOSTFILE") || text_starts_with(order, "arbitrary"))
        return follow_list(job, cause);
    /* With no count, srun fills the slots if it knows a task's size, and else starts one a node. */
    if (is_uncounted && !tasks && !getenv("SLURM_NTASKS_PER_NODE") &&
        !getenv("SRUN_CPUS_PER_TASK") && !strstr(text_of("SLURM_TRES_PER_TASK"), "cpu"))
        job->sections[0].rank_count = job->hosts.count;
    if (in_planes || text_starts_with(order, "cyclic")) {
        policy->hosts_by = HOSTS_BY_NODE;
    } else if (is_uncounted) {
        policy->hosts_by = HOSTS_BY_NODE;
        policy->rank_by = policy->rank_by == RANK_AS_MAPPED ? RANK_BY_SLOT : policy->rank_by;
    }
    return 0;
}

/* Adds up the GPUs of a list such as "a100:2", or with `is_tres` "cpu=4,gres/gpu:a100=2". */
static int count_gpus(const char *variable, bool is_tres, int *out, struct cause *cause)
{
    struct strings items = { 0 };
    strings_add_words(&items, text_of(variable), ",");
    bool valid = items.count || !getenv(variable);
    for (size_t i = 0; valid && i < items.count; i++) {
        struct strings words = { 0 };
        strings_add_words(&words, items.items[i], "/:=");
        int count = 1; /* A resource with no count means one. */
        if (!is_tres || (words.count > 1 && strcmp(words.items[1], "gpu") == 0)) {
            valid = words.count && text_to_int(words.items[words.count - 1], 0, MAX_RANKS, &count);
            valid = (valid || is_tres) && (*out += count) <= MAX_GPUS;
        }
        strings_free(&words);
    }
    strings_free(&items);
    return valid ? 0 : refuse(variable, "a list with up to 256 GPUs", cause);
}

static bool names_gpus(const struct strings *variables)
{
    bool found = false;
    for (size_t i = 0; i < variables->count; i++)
        found |= text_starts_with(variables->items[i], VISIBLE_GPUS_VARIABLE "=");
    return found;
}

static int follow_gpus(struct job *job, struct cause *cause)
{
    const char *binding = strstr(text_of("SLURM_TRES_BIND"), "gpu:");
    binding = getenv("SLURM_GPU_BIND") || !binding ? text_of("SLURM_GPU_BIND") : binding;
    bool is_chosen = job->gpus_per_rank || strstr(binding, "none") || names_gpus(&job->variables);
    for (int i = 0; i < job->section_count; i++)
        is_chosen |= names_gpus(&job->sections[i].program.variables);
    if (is_chosen)
        return 0;
    if (*binding && !strstr(binding, "per_task") && !strstr(binding, "single") && !job->quiet)
        message("warning: Slurm's binding '%s' is not followed; use --gpus-per-rank", binding);
    bool is_tres = !getenv("SLURM_GPUS_PER_TASK");
    const char *variable = is_tres ? "SLURM_TRES_PER_TASK" : "SLURM_GPUS_PER_TASK";
    if (count_gpus(variable, is_tres, &job->gpus_per_rank, cause) < 0 ||
        (!job->gpus_per_rank &&
         read_number("SLURM_NTASKS_PER_GPU", &job->ranks_per_gpu, cause) < 0))
        return -EINVAL;
    job->gpus_per_rank += job->ranks_per_gpu > 0;
    job->gpus_are_implied = true;
    return 0;
}

int slurm_allocation_apply(struct job *job, bool whole, struct cause *cause)
{
    const struct policy *policy = &job->policy;
    bool is_mapped = policy->map_stated || policy->per_host || policy->ppn || policy->file ||
                     policy->cpus_per_rank || policy->hosts_by != HOSTS_BY_SLOT;
    /* A job with fewer ranks than tasks may be one of several at once, which would share the CPUs.
     */
    long spare = 0;
    for (int i = 0; i < job->hosts.count; i++)
        spare += job->hosts.items[i]->slots;
    for (int i = 0; i < job->section_count; i++)
        spare = job->sections[i].rank_count ? spare - job->sections[i].rank_count : 0;
    if (whole && spare <= 0 && !is_mapped && policy->bind == BIND_UNSTATED && !policy->cpu_set &&
        read_number("SLURM_CPUS_PER_TASK", &job->cpus_per_task, cause) < 0)
        return -EINVAL;
    if (whole && !is_mapped && !policy->skips_local && follow_tasks(job, cause) < 0)
        return -EINVAL;
    return follow_gpus(job, cause);
}
