/* slurm.c - the backend for a Slurm allocation, in which srun starts the agents.
 *
 * One srun starts them all (slurm_step.h). A node gets an srun of its own, which carries the
 * channel as ssh would, only if its agent is missing or cannot connect back, or to probe it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/control/variable_group.h"
#include "launcher/head/backend/slurm_gpus.h"
#include "launcher/head/backend/slurm_step.h"

/* An agent must have all that the job has on its node, since it divides that among the ranks. It
 * must also outlive the other tasks, to clean up after a failure. */
#define STEP_OPTIONS                                                                               \
    "--whole --ntasks-per-node=1 --mpi=none --cpu-bind=none --kill-on-bad-exit=0 "                 \
    "--wait=0 --job-name=muster"

struct slurm {
    struct strings srun; /* the first words of every command */
    struct slurm_gpus gpus;
    struct slurm_step *step; /* NULL until a link starts */
};

static bool is_chosen(const struct job *job)
{
    return job->uses_srun;
}

static int open_slurm(struct backend *backend, struct cause *cause)
{
    struct slurm *slurm = backend->state = alloc_zeroed(1, sizeof *slurm);
    backend->name = "srun";
    backend->carries_channel = backend->takes_any_path = true;
    /* srun does not encrypt, so the ranks get the rest of their environment over the channel. */
    struct buffer exported = { 0 };
    buffer_printf(&exported, "--export=SLURM_JOB_ID"); /* An empty list is not allowed. */
    strings_add(&slurm->srun, "env");
    for (char **variable = environ; *variable; variable++) {
        char *name = alloc_format("%.*s", (int)strcspn(*variable, "="), *variable);
        if (variable_group_has(VARIABLES_SRUN_OPTIONS, *variable)) {
            strings_add(&slurm->srun, "-u");
            strings_add(&slurm->srun, name);
        } else if (variable_group_has(VARIABLES_FOR_AGENTS, *variable) &&
                   !variable_group_has(VARIABLES_CREDENTIALS, *variable) && !strchr(name, ',')) {
            buffer_printf(&exported, ",%s", name);
        }
        free(name);
    }
    strings_add_words(&slurm->srun, "srun " STEP_OPTIONS, " ");
    strings_add(&slurm->srun, buffer_bytes(&exported));
    buffer_free(&exported);
    if (!strings_add_quoted(&slurm->srun, setting_text(SETTING_SLURM_ARGS)))
        return cause_set(cause, -EINVAL, "a quote is not closed in the setting %s",
                         setting_name(SETTING_SLURM_ARGS));
    /* The nodes usually share their files, and --prefix often names another MPI's folder. */
    if (backend->agent_at_prefix && access(backend->agent_at_prefix, X_OK) < 0)
        backend->doubts_prefix = true;
    return slurm_gpus_count(backend->job, &slurm->gpus, cause);
}

static void close_slurm(struct backend *backend)
{
    struct slurm *slurm = backend->state;
    slurm_step_destroy(slurm->step);
    free(slurm->gpus.on_host);
    strings_free(&slurm->srun);
    free(slurm);
}

/* Where the nodes have different numbers of GPUs, Slurm 22.05 refuses a count for each node, and
 * gives out a total wrongly if the step is on several nodes and may overlap others. */
static void add_srun(const struct backend *backend, struct agent_link *const *links, int count,
                     struct strings *out)
{
    const struct slurm *slurm = backend->state;
    const struct slurm_gpus *gpus = &slurm->gpus;
    bool is_uneven = gpus->most > gpus->fewest;
    long total = 0;
    for (int i = 0; i < count; i++)
        total += gpus->on_host[links[i]->host->index];
    char option[32];
    snprintf(option, sizeof option, is_uneven ? "--gpus=%ld" : "--gres=gpu:%ld",
             is_uneven ? total : gpus->most);
    strings_add_all(out, &slurm->srun);
    if (gpus->most)
        strings_add(out, total ? option : "--gres=none");
    if (!is_uneven || count == 1 || backend->job->number) /* A spawned job shares its nodes. */
        strings_add(out, "--overlap");
}

static void add_task(struct backend *backend, struct agent_link *link)
{
    struct slurm *slurm = backend->state;
    if (!slurm->step)
        slurm->step = slurm_step_create(backend, add_srun);
    slurm_step_add(slurm->step, link);
}

static void command(const struct backend *backend, const struct host *host, bool is_fresh,
                    struct strings *out)
{
    add_srun(backend, (struct agent_link *[]){ &(struct agent_link){ .host = host } }, 1, out);
    strings_add_words(out, "--unbuffered --nodes=1 --ntasks=1 --nodelist", " ");
    strings_add(out, host->name);
}

static const struct diagnosis diagnoses[] = {
    { "srun: error: *: task *: Exited with exit code*", VERDICT_TRAILER, NULL },
    { "srun: *cpu binding", VERDICT_TRAILER, NULL },
    { "*slurmstepd*execve()*", VERDICT_NO_AGENT, NULL },
    { 0 },
};

const struct backend_ops slurm_backend = {
    .is_chosen = is_chosen,
    .open = open_slurm,
    .close = close_slurm,
    .command = command,
    .max_starting = 32, /* Each step is work for slurmctld, which the whole cluster shares. */
    .add_task = add_task,
    .diagnoses = diagnoses,
};
