#include "launcher/job/scheduler.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/settings.h"
#include "launcher/job/hostfile.h"
#include "launcher/job/slurm_allocation.h"
#include "launcher/job/textfile.h"
#include "launcher/os/process.h"

enum form {
    SLURM_COMPONENTS, /* of a heterogeneous job */
    SLURM_LIST,
    FILE_OF_SLOTS,  /* a line with a host's name for each slot */
    FILE_OF_NODES,  /* the same, but for whole nodes, so a job may put more ranks on each */
    FILE_OF_COUNTS, /* lines that start with a host's name and its slots */
    LIST_OF_SLOTS,
    LIST_OF_COUNTS,
};

/* The first variable that is set counts. Slurm's lead, since it also sets PBS's for old scripts. */
static const struct source {
    const char *variable;
    const char *names; /* of its scheduler, in the setting ras */
    enum form form;
} sources[] = {
    { "SLURM_HET_SIZE", "slurm", SLURM_COMPONENTS },
    { "SLURM_PACK_SIZE", "slurm", SLURM_COMPONENTS },
    { "SLURM_JOB_NODELIST", "slurm", SLURM_LIST },
    { "SLURM_NODELIST", "slurm", SLURM_LIST },
    { "PBS_NODEFILE", "pbs tm", FILE_OF_SLOTS },
    { "LSB_DJOB_HOSTFILE", "lsf", FILE_OF_SLOTS },
    { "LSB_MCPU_HOSTS", "lsf", LIST_OF_COUNTS },
    { "LSB_HOSTS", "lsf", LIST_OF_SLOTS },
    { "PE_HOSTFILE", "sge gridengine", FILE_OF_COUNTS },
    { "COBALT_NODEFILE", "cobalt tm", FILE_OF_NODES },
};

/* Adds the hosts of "NAME SLOTS NAME SLOTS ...", or only the first of them. */
static int add_counted(struct hosts *nodes, const char *text, bool only_first, struct cause *cause)
{
    struct strings words = { 0 };
    strings_add_words(&words, text, " \t");
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < words.count && !(i && only_first); i += 2) {
        struct host_spec spec = { words.items[i], .max_slots = UNSTATED };
        rc = text_to_int(words.items[i + 1], 0, MAX_RANKS, &spec.slots)
                 ? hosts_add(nodes, &spec, cause)
                 : cause_set(cause, -EINVAL, "a number of slots must follow '%.80s'", spec.name);
    }
    strings_free(&words);
    return rc;
}

static int read_counted_line(void *nodes, char *line, struct cause *cause)
{
    return add_counted(nodes, line, true, cause);
}

static int read_nodes(const struct source *source, const char *value, struct hosts *nodes,
                      struct cause *cause)
{
    struct cause fault = { "no host is named" };
    int rc = 0;
    if (source->form == SLURM_COMPONENTS)
        return cause_set(cause, -EINVAL,
                         "a heterogeneous Slurm job is not supported; start it with srun, or name "
                         "the hosts and give --launcher ssh");
    if (source->form == SLURM_LIST)
        return slurm_allocation_read(source->variable, nodes, cause);
    if (source->form == LIST_OF_SLOTS)
        rc = hosts_add_list(nodes, value, &fault);
    else if (source->form == LIST_OF_COUNTS)
        rc = add_counted(nodes, value, false, &fault);
    else if (*value && source->form == FILE_OF_COUNTS)
        rc = textfile_read(value, "hostfile", read_counted_line, nodes, &fault);
    else if (*value)
        rc = hostfile_read(value, nodes, &fault);
    for (int i = 0; i < nodes->count; i++) {
        struct host *node = nodes->items[i];
        node->slots = node->slots == UNSTATED ? 1 : node->slots;
        node->slots_stated = source->form != FILE_OF_NODES;
    }
    return rc == 0 && nodes->count
               ? 0
               : cause_set(cause, -EINVAL, "%s: %s", source->variable, fault.text);
}

/* A scheduler's name for this machine may differ from its host name. */
static void mark_local(struct batch_job *batch)
{
    char own[HOST_NAME_MAX + 1] = "localhost";
    const char *name = batch->is_slurm ? getenv("SLURMD_NODENAME") : NULL;
    (void)gethostname(own, sizeof own); /* It fails only if the buffer is too short. */
    if (!batch->nodes.local && (batch->nodes.local = hosts_match(&batch->nodes, name ? name : own)))
        batch->nodes.local->is_local = true;
}

void scheduler_find_job(struct batch_job *out)
{
    const char *allowed = setting_text(SETTING_RAS);
    for (const struct source *source = sources; source < sources + COUNT_OF(sources); source++) {
        const char *value = getenv(source->variable);
        if (!value || !text_list_allows(allowed, source->names) ||
            (source->form == SLURM_LIST && !getenv("SLURM_JOB_ID") && !getenv("SLURM_JOBID")))
            continue;
        out->is_slurm = source->form <= SLURM_LIST;
        struct cause fault;
        if (read_nodes(source, value, &out->nodes, &fault) < 0)
            out->fault = fault;
        mark_local(out);
        return;
    }
    if (*allowed != '^' &&
        !text_list_allows(allowed, "user slurm pbs tm lsf sge gridengine cobalt"))
        cause_set(&out->fault, 0,
                  "-rmk and the setting ras take user, slurm, pbs, lsf, sge or cobalt, not '%s'",
                  allowed);
}

/* A job that is `confined` can use no other hosts, and knows each by its node's name. */
static int match_hosts(struct hosts *hosts, const struct hosts *nodes, bool confined,
                       struct cause *cause)
{
    for (int i = 0; i < hosts->count; i++) {
        struct host *host = hosts->items[i];
        const struct host *node = host->port ? NULL : hosts_match(nodes, host->name);
        if (!node && confined)
            return cause_set(cause, -EINVAL,
                             "%s%s is not a node of this Slurm allocation; to reach it anyway, "
                             "give --launcher ssh",
                             host->name, host->port ? " with a port" : "");
        if (!node)
            continue;
        if (confined && !hosts_rename(hosts, host, node->name))
            return cause_set(cause, -EINVAL, "the node %s is also named as %s; use one name",
                             node->name, host->name);
        if (host->slots == UNSTATED) {
            host->slots = node->slots;
            host->slots_stated = node->slots_stated;
        }
        host->job_cpus = node->job_cpus;
        if (node->is_local && !hosts->local)
            (hosts->local = host)->is_local = true;
    }
    return 0;
}

/* match_hosts then gives each host its node's slots. */
static int add_other_nodes(struct hosts *hosts, const struct hosts *nodes, struct cause *cause)
{
    int rc = 0;
    for (int i = 0; i < nodes->count && rc == 0; i++) {
        struct host *host = hosts_match(hosts, nodes->items[i]->name);
        struct host_spec spec = { nodes->items[i]->name, UNSTATED, UNSTATED, .bare_slots = UNSTATED,
                                  .is_elsewhere = true };
        if (host)
            host->slots = UNSTATED;
        else if (!(nodes->items[i]->is_local && hosts->local))
            rc = hosts_add(hosts, &spec, cause);
    }
    return rc;
}

static bool has_srun(void)
{
    char *path = NULL;
    bool found = process_find("srun", NULL, false, &path) == 0;
    free(path);
    return found;
}

int scheduler_apply(struct batch_job *batch, struct job *job, struct cause *cause)
{
    struct hosts *hosts = &job->hosts, *nodes = &batch->nodes;
    bool is_asked = job->launcher == LAUNCHER_SLURM, whole = !hosts->count;
    bool confined =
        batch->is_slurm && (is_asked || (!job->launcher && !*setting_text(SETTING_RSH_AGENT)));
    if (is_asked && !batch->is_slurm)
        return cause_set(cause, -EINVAL,
                         "the launcher 'slurm' needs an allocation; run mpirun in salloc or "
                         "sbatch, or give --launcher ssh");
    if (setting_is_on(SETTING_ALLOCATION_REQUIRED) && !nodes->count && !*batch->fault.text)
        return cause_set(cause, -EINVAL, "the setting %s is on, and this is not a scheduler's job",
                         setting_name(SETTING_ALLOCATION_REQUIRED));
    if (hosts->count == 1 && hosts->local &&
        text_has_word("localhost 127.0.0.1 ::1", hosts->local->name))
        return 0;
    if (*batch->fault.text)
        return whole || confined || job->needs_batch_job
                   ? cause_set(cause, -EINVAL, "%s", batch->fault.text)
                   : 0;
    if (job->needs_batch_job && !nodes->count)
        return cause_set(cause, -EINVAL, "-rmk names a scheduler, but this is not one of its jobs");
    /* A step on the job's only node needs no other, and may be in a container that has no srun. A
     * batch script does, since Slurm sends its signals and its grace period only to steps. */
    bool is_in_script = getenv("SLURM_TASK_PID") && !getenv("SLURM_STEP_ID");
    bool is_all_here = nodes->count == 1 && nodes->local && getenv("SLURMD_NODENAME") &&
                       !is_in_script && !is_asked;
    job->in_slurm = batch->is_slurm;
    job->uses_srun = confined && !is_all_here && (is_asked || has_srun());
    /* Ranks that are to have more CPUs than Slurm's tasks leave room for fewer. */
    for (int i = 0, each = job->policy.cpus_per_rank; each && i < nodes->count; i++) {
        int room = nodes->items[i]->job_cpus / each;
        if (room && room < nodes->items[i]->slots)
            nodes->items[i]->slots = room;
    }
    if (whole) {
        *hosts = *nodes;
        *nodes = (struct hosts){ 0 };
        /* A scheduler may list a node several times, as for each of its queues. */
        hosts->entry_count = job->policy.ppn ? 0 : hosts->entry_count;
        for (int i = 0; job->policy.ppn && i < hosts->count; i++)
            hosts_add_entry(hosts, hosts->items[i], hosts->items[i]->slots);
    } else if (nodes->count &&
               ((batch->is_wanted_whole && add_other_nodes(hosts, nodes, cause) < 0) ||
                match_hosts(hosts, nodes, confined, cause) < 0)) {
        return -EINVAL;
    }
    if (job->uses_srun && hosts->local)
        hosts->local->is_local = false;
    return job->in_slurm ? slurm_allocation_apply(job, whole, cause) : 0;
}
