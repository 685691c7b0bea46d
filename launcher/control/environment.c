#include "launcher/control/environment.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"
#include "common/descriptor.h"
#include "common/settings.h"
#include "common/wait_table.h"
#include "pmi/pmix/server.h"
#include "pmi/rejoin.h"

/* clang-format off */
/* Settings must agree across a job, so they override a host's own values. */
static const char *const mpi_settings[] = {
    "MUSTER_*", "OMPI_MCA_*", "PMIX_MCA_*", "MPIR_CVAR_*", "I_MPI_*", NULL
};

/* They would make a rank join the job that mpirun itself is a rank of. */
static const char *const of_enclosing_job[] = {
    "PMI_*", "PMIX_*", "OMPI_COMM_WORLD_*", "MPI_LOCALNRANKS", "MPI_LOCALRANKID", "HYDI_*", NULL
};

/* These fit a pattern above, but only say where PMIx is installed, or how it is tuned. */
static const char *const of_pmix_itself[] = {
    "PMIX_*PREFIX", "PMIX_*BINDIR", "PMIX_*LIBDIR", "PMIX_LIBEXECDIR", "PMIX_*DATADIR",
    "PMIX_DATAROOTDIR", "PMIX_SYSCONFDIR", "PMIX_*STATEDIR", "PMIX_*INCLUDEDIR", "PMIX_INFODIR",
    "PMIX_MANDIR", "PMIX_DESTDIR", "PMIX_MCA_*", NULL
};

/* They give a process its place in a PyTorch job. */
static const char *const of_torch_job[] = {
    "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE",
    "NODE_RANK", "ROLE_NAME", "ROLE_RANK", "ROLE_WORLD_SIZE", "TORCHELASTIC_*", NULL
};

/* What other MPI libraries are told about one job on one host. */
static const char *const of_one_host[] = {
    /* By an agent */
    "OMPI_MCA_mpi_oversubscribe", "OMPI_MCA_orte_bound_at_launch",
    /* By Open MPI 4's mpirun, or by its MPI_Init in a program that started without one */
    "OMPI_MCA_ess", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_ess_base_vpid", "OMPI_MCA_pmix",
    "OMPI_MCA_orte_ess_*", "OMPI_MCA_orte_launch", "OMPI_MCA_orte_local_daemon_uri",
    "OMPI_MCA_orte_*_session_dir", "OMPI_APP_CTX_NUM_PROCS", "OMPI_FIRST_RANKS", "OMPI_NUM_APP_CTX",
    "ORTE_SCHIZO_DETECTION", NULL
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
    /* What Horovod and the MPI Operator keep from their workers, and exported shell functions */
    "BASH_FUNC_*", "K_MPI_JOB_ROLE", "_HOROVOD_SECRET_KEY", NULL
};

/* For these, the launcher's value goes in front of the host's. */
static const char *const search_paths[] = { "PATH", "LD_LIBRARY_PATH", NULL };
/* clang-format on */

static bool matches(const char *const *patterns, const char *name)
{
    /* Each rank tries every variable on many patterns, and the first letter rules out most. */
    for (; *patterns; patterns++)
        if ((**patterns == *name || **patterns == '*') && fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

static bool is_of_enclosing_job(const char *name)
{
    return matches(of_enclosing_job, name) && !matches(of_pmix_itself, name);
}

static char *name_of(const char *assignment)
{
    return alloc_format("%.*s", (int)strcspn(assignment, "="), assignment);
}

void environment_collect(struct launch_message *launch)
{
    /* mpirun may itself be a rank, and then has what its agent told it. */
    bool is_nested = getenv("PMIX_NAMESPACE");
    for (char **variable = environ; *variable; variable++) {
        char *name = name_of(*variable);
        bool is_stale = is_nested && matches(of_one_host, name);
        if (matches(mpi_settings, name) && !is_stale)
            strings_add(&launch->forced, *variable);
        else if (!is_of_enclosing_job(name) && !matches(never_forwarded, name) && !is_stale)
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

static int set_if_setting(const char *name, const char *value)
{
    return matches(mpi_settings, name) ? set(name, value) : 0;
}

int environment_adopt_settings(const struct launch_message *launch)
{
    int rc = set_each(&launch->forced, set_if_setting);
    settings_invalidate();
    return rc;
}

static int unset_each(bool (*is_unwanted)(const char *name))
{
    int rc = 0;
    for (char **variable = environ; *variable && rc == 0;) {
        char *name = name_of(*variable);
        if (strchr(*variable, '=') && is_unwanted(name))
            rc = unsetenv(name) < 0 ? -errno : 0; /* The next moves into its place. */
        else
            variable++;
        free(name);
    }
    return rc;
}

static bool is_from_another_launch(const char *name)
{
    return is_of_enclosing_job(name) || matches(of_one_host, name);
}

static bool is_of_torch_job(const char *name)
{
    return matches(of_torch_job, name);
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

/* Frameworks believe RANK and WORLD_SIZE before MPI's variables. Either alone may mean something
 * else, and a job of one rank may be a part of a larger job, which they describe. */
static bool has_wrong_torch_rank(const struct launch_message *launch,
                                 const struct launch_rank *rank)
{
    /* mpirun's own RANK fits one rank at most, which must not be the only one to keep it. */
    bool is_forwarded = false;
    for (size_t i = 0; i < launch->defaults.count && !rank->program->skips_defaults; i++)
        is_forwarded |= text_starts_with(launch->defaults.items[i], "RANK=");
    int stated_rank, stated_size;
    return launch->job_size > 1 && text_to_int(getenv("RANK"), 0, INT_MAX, &stated_rank) &&
           text_to_int(getenv("WORLD_SIZE"), 1, INT_MAX, &stated_size) &&
           (is_forwarded || stated_rank != rank->rank || stated_size != launch->job_size);
}

/* Sets what torchrun would, except what the head has added to `forced` (plan/rendezvous.h). */
static int describe_torch_rank(const struct launch_message *launch, const struct rank_facts *facts)
{
    const struct launch_rank *rank = &launch->ranks[facts->local_rank];
    int rc = 0;
    if (launch->sets_torch_ranks || has_wrong_torch_rank(launch, rank))
        rc = unset_each(is_of_torch_job);
    if (rc < 0 || !launch->sets_torch_ranks)
        return rc;
    /* A group is the ranks that see the same GPUs, since scripts use LOCAL_RANK as a device's
     * number. So it is a host's ranks, unless each has GPUs of its own. */
    int group = rank->gpus ? rank->rank : launch->host_number;
    const struct number_variable numbers[] = {
        { "RANK", rank->rank },
        { "WORLD_SIZE", launch->job_size },
        { "LOCAL_RANK", rank->gpus ? 0 : facts->local_rank },
        { "LOCAL_WORLD_SIZE", rank->gpus ? 1 : launch->rank_count },
        { "GROUP_RANK", group },
        { "NODE_RANK", group }, /* torchrun lacks this name, which older scripts read. */
        { "GROUP_WORLD_SIZE", rank->gpus ? launch->job_size : launch->host_count },
        { "ROLE_RANK", rank->rank },
        { "ROLE_WORLD_SIZE", launch->job_size },
        { "TORCHELASTIC_RESTART_COUNT", 0 },
        { "TORCHELASTIC_MAX_RESTARTS", 0 },
    };
    /* If that were True, rank 0 would not start the store, but wait for torchrun's. */
    if ((rc = set("TORCHELASTIC_USE_AGENT_STORE", "False")) < 0 ||
        (rc = set("ROLE_NAME", "default")) < 0)
        return rc;
    return set_numbers(numbers, COUNT_OF(numbers));
}

/* Corrects the frameworks' defaults where they would be wrong. A value that the user has set is
 * kept. */
static int advise_frameworks(const struct launch_message *launch, const struct rank_facts *facts)
{
    const struct launch_rank *rank = &launch->ranks[facts->local_rank];
    int rc = 0;
    /* PyTorch starts a thread for each CPU that it may use. */
    if (launch->sets_torch_ranks && launch->rank_count > 1 && !rank->cpus &&
        !getenv("OMP_NUM_THREADS")) {
        int share = facts->host_cpus / launch->rank_count;
        rc = set_numbers(&(struct number_variable){ "OMP_NUM_THREADS", share ? share : 1 }, 1);
    }
    /* JAX uses the one GPU whose number is the local rank, but a rank's own count from 0. */
    if (rc == 0 && rank->gpus && !getenv("JAX_LOCAL_DEVICE_IDS")) {
        struct buffer ids = { 0 };
        int count = 0;
        for (const char *gpu = rank->gpus; gpu; gpu = strchr(gpu + 1, ','), count++)
            buffer_printf(&ids, "%s%d", count ? "," : "", count);
        rc = set("JAX_LOCAL_DEVICE_IDS", buffer_bytes(&ids));
        buffer_free(&ids);
    }
    /* JAX drops the brackets from an IPv6 address in that variable, and then cannot connect. */
    const char *uri = getenv("OMPI_MCA_orte_hnp_uri"), *address = uri ? strchr(uri, '[') : NULL;
    if (rc == 0 && address && !getenv("JAX_COORDINATOR_ADDRESS"))
        rc = set("JAX_COORDINATOR_ADDRESS", address);
    return rc;
}

/* Makes one environment that Open MPI, MPICH and Intel MPI can all start in. A value that the user
 * has set is kept. */
static int advise_other_libraries(const struct launch_message *launch,
                                  const struct rank_facts *facts)
{
    settings_invalidate(); /* The rank's own variables may name a binding policy. */
    bool is_oversubscribed = launch->rank_count > facts->host_cpus;
    const struct {
        const char *name, *value;
        bool applies;
    } advice[] = {
        { "OMPI_MCA_schizo", "ompi", true },    /* Without it, Open MPI 4 runs as a singleton. */
        { "MPIR_CVAR_PMI_VERSION", "1", true }, /* MPICH 5 refuses to choose PMI-1 or PMIx. */
        { "OMPI_MCA_mpi_oversubscribe", "1", is_oversubscribed },
        { "I_MPI_WAIT_MODE", "1", is_oversubscribed },
        { "OMPI_MCA_orte_bound_at_launch", "1",
          launch->ranks[facts->local_rank].cpus || *setting_text(SETTING_BIND_TO) },
    };
    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (advice[i].applies && setenv(advice[i].name, advice[i].value, 0) < 0)
            return -errno;
    return 0;
}

/* Sets what libpmix's server would set. That server is not loaded until a rank connects. */
static int point_to_pmix(const struct launch_message *launch, int port)
{
    char *address =
        alloc_format("%s" OPENPMIX_SERVER_SUFFIX ".0;tcp4://127.0.0.1:%d", launch->job_name, port);
    const char *const variables[][2] = {
        { "PMIX_NAMESPACE", launch->job_name },
        { "PMIX_HOSTNAME", launch->host_name },
        { "PMIX_SERVER_URI41", address },
        { "PMIX_SERVER_URI4", address },
        { "PMIX_SERVER_URI3", address },
        { "PMIX_SERVER_URI21", address },
        { "PMIX_SERVER_URI2", address },
        { "PMIX_GDS_MODULE", "hash" },
        { "PMIX_SECURITY_MODE", "native" },
        { "PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC" },
    };
    int rc = 0;
    for (size_t i = 0; i < COUNT_OF(variables) && rc == 0; i++)
        rc = set(variables[i][0], variables[i][1]);
    free(address);
    /* The server offers one component of each of these, so any other choice could only fail. */
    static const char *const fixed[] = { "PMIX_MCA_gds", "PMIX_MCA_psec", "PMIX_MCA_ptl" };
    for (size_t i = 0; i < COUNT_OF(fixed) && rc == 0; i++)
        rc = unsetenv(fixed[i]) < 0 ? -errno : 0;
    return rc;
}

static int describe_descriptors(const struct rank_facts *facts)
{
    char *text =
        alloc_format("%d %ju %ju %s", facts->pmi_fd, (uintmax_t)descriptor_inode(facts->pmi_fd),
                     (uintmax_t)descriptor_inode(facts->wait_table_fd), facts->rejoin_address);
    int rc = set(REJOIN_VARIABLE, text);
    free(text);
    return rc;
}

int environment_apply(const struct launch_message *launch, const struct rank_facts *facts)
{
    const struct launch_rank *rank = &launch->ranks[facts->local_rank];
    const struct number_variable own[] = {
        { "OMPI_COMM_WORLD_RANK", rank->rank },
        { "OMPI_COMM_WORLD_SIZE", launch->job_size },
        { "OMPI_COMM_WORLD_LOCAL_RANK", facts->local_rank },
        { "OMPI_COMM_WORLD_LOCAL_SIZE", launch->rank_count },
        { "OMPI_COMM_WORLD_NODE_RANK", facts->local_rank },
        { "OMPI_UNIVERSE_SIZE", launch->universe_size },
        { "PMIX_RANK", rank->rank },
        { "PMI_RANK", rank->rank },
        { "PMI_SIZE", launch->job_size },
        { "PMI_FD", facts->pmi_fd },
        { "MPI_LOCALRANKID", facts->local_rank },
        { "MPI_LOCALNRANKS", launch->rank_count },
        { HOST_CPUS_VARIABLE, facts->host_cpus },
        { WAIT_TABLE_VARIABLE, facts->wait_table_fd },
    };
    bool takes_defaults = !facts->has_defaults && !rank->program->skips_defaults;
    int rc;
    /* Each step overrides those before it, except for the advice. */
    if ((rc = unset_each(is_from_another_launch)) < 0 ||
        (takes_defaults && (rc = set_each(&launch->defaults, set_default)) < 0) ||
        (rc = describe_torch_rank(launch, facts)) < 0 ||
        (rc = set_each(&launch->forced, set)) < 0 ||
        (rc = set_each(&rank->program->variables, set)) < 0 ||
        (rank->gpus && (rc = set(VISIBLE_GPUS_VARIABLE, rank->gpus)) < 0) ||
        (rc = advise_frameworks(launch, facts)) < 0 ||
        (rc = advise_other_libraries(launch, facts)) < 0 ||
        (rc = point_to_pmix(launch, facts->pmix_port)) < 0 ||
        (rc = describe_descriptors(facts)) < 0)
        return rc;
    return set_numbers(own, COUNT_OF(own));
}
