#include "launcher/environment.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"

/* clang-format off */
static const char *const mpi_settings[] = {
    "MUSTER_*", "OMPI_MCA_*", "PMIX_MCA_*", "MPIR_CVAR_*", "I_MPI_*", NULL
};

/* They would make a rank join the job that mpirun itself is a rank of. */
static const char *const of_enclosing_job[] = {
    "PMI_*", "PMIX_*", "OMPI_COMM_WORLD_*", "MPI_LOCALNRANKS", "MPI_LOCALRANKID", "HYDI_*", NULL
};

static const char *const never_forwarded[] = {
    /* The host and the login */
    "HOST", "HOSTNAME", "HOME", "USER", "LOGNAME", "SHELL", "MAIL", "PWD", "OLDPWD", "SHLVL", "_",
    "TMPDIR", "DISPLAY", "XAUTHORITY", "KRB5CCNAME", "SSH_*", "SUDO_*", "XDG_RUNTIME_DIR",
    "XDG_SESSION_*", "DBUS_*", "TMUX*",
    /* Its GPUs */
    "*_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "GPU_DEVICE_ORDINAL",
    /* An enclosing allocation */
    "SLURM_*", "SLURMD_*", "PBS_*", "LSB_*", "FLUX_*",
    /* What callers leave out on purpose */
    "BASH_FUNC_*", "K_MPI_JOB_ROLE", "_HOROVOD_SECRET_KEY", NULL
};

static const char *const search_paths[] = { "PATH", "LD_LIBRARY_PATH", NULL };
/* clang-format on */

static bool matches(const char *const *patterns, const char *name)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

static char *name_of(const char *assignment)
{
    return alloc_format("%.*s", (int)strcspn(assignment, "="), assignment);
}

void environment_collect(struct launch *launch)
{
    for (char **variable = environ; *variable; variable++) {
        char *name = name_of(*variable);
        if (matches(mpi_settings, name))
            strings_add(&launch->forced, *variable);
        else if (!matches(of_enclosing_job, name) && !matches(never_forwarded, name))
            strings_add(&launch->defaults, *variable);
        free(name);
    }
}

static int set(const char *name, const char *value)
{
    return setenv(name, value, 1) < 0 ? -errno : 0;
}

static int set_default(const char *name, const char *value)
{
    const char *own = getenv(name);
    if (!own)
        return set(name, value);
    if (!matches(search_paths, name) || !*value || strcmp(own, value) == 0)
        return 0;
    char *joined = alloc_format("%s%s%s", value, *own ? ":" : "", own);
    int rc = set(name, joined);
    free(joined);
    return rc;
}

static int set_each(const struct strings *assignments, int (*setter)(const char *, const char *))
{
    int rc = 0;
    for (size_t i = 0; i < assignments->count && rc == 0; i++) {
        char *name = name_of(assignments->items[i]);
        const char *equals = assignments->items[i] + strlen(name);
        if (*name && *equals)
            rc = setter(name, equals + 1);
        free(name);
    }
    return rc;
}

static int leave_enclosing_job(void)
{
    int rc = 0;
    for (char **variable = environ; *variable && rc == 0;) {
        char *name = name_of(*variable);
        if (strchr(*variable, '=') && matches(of_enclosing_job, name))
            rc = unsetenv(name) < 0 ? -errno : 0; /* the next moves into its place */
        else
            variable++;
        free(name);
    }
    return rc;
}

struct number_variable {
    const char *name;
    int value;
};

static int set_numbers(const struct number_variable *variables, size_t count)
{
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++) {
        char text[16];
        snprintf(text, sizeof text, "%d", variables[i].value);
        rc = set(variables[i].name, text);
    }
    return rc;
}

int environment_apply(const struct launch *launch, const struct rank_facts *facts)
{
    const struct launch_rank *rank = &launch->ranks[facts->local_rank];
    const struct number_variable torch[] = {
        { "RANK", rank->rank },
        { "WORLD_SIZE", launch->job_size },
        { "LOCAL_RANK", facts->local_rank },
        { "LOCAL_WORLD_SIZE", launch->rank_count },
    };
    const struct number_variable own[] = {
        { "OMPI_COMM_WORLD_RANK", rank->rank },
        { "OMPI_COMM_WORLD_SIZE", launch->job_size },
        { "OMPI_COMM_WORLD_LOCAL_RANK", facts->local_rank },
        { "OMPI_COMM_WORLD_LOCAL_SIZE", launch->rank_count },
        { "OMPI_COMM_WORLD_NODE_RANK", facts->local_rank },
        { "OMPI_UNIVERSE_SIZE", launch->universe_size },
        { "PMI_RANK", rank->rank },
        { "PMI_SIZE", launch->job_size },
        { "PMI_FD", facts->pmi_fd },
        { "MPI_LOCALRANKID", facts->local_rank },
        { "MPI_LOCALNRANKS", launch->rank_count },
        { HOST_CPUS_VARIABLE, facts->host_cpus },
    };
    bool takes_defaults = !facts->has_defaults && !rank->program->skips_defaults;
    int rc;
    /* Each step outranks those before it. */
    if ((rc = leave_enclosing_job()) < 0 ||
        (takes_defaults && (rc = set_each(&launch->defaults, set_default)) < 0) ||
        (launch->sets_torch_ranks && (rc = set_numbers(torch, COUNT_OF(torch))) < 0) ||
        (rc = set_each(&launch->forced, set)) < 0 ||
        (rc = set_each(&rank->program->variables, set)) < 0)
        return rc;
    return set_numbers(own, COUNT_OF(own));
}
