#include "launcher/control/environment.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"
#include "common/descriptor.h"
#include "common/settings.h"
#include "common/wait_table.h"
#include "launcher/control/variable_group.h"
#include "pmi/pmix/server.h"
#include "pmi/rejoin.h"

/* In the head */

/* mpirun may itself be a rank, and then has what its agent told it. */
static bool is_stale(const char *assignment)
{
    return variable_group_has(VARIABLES_MPI_ADVICE, assignment) && getenv("PMIX_NAMESPACE");
}

/* Whether it is a credential, or states mpirun's own identity. */
static bool is_private(const char *assignment)
{
    /* Each of RayDP's ranks joins Ray, and RayDP's command line cannot name the token for that. */
    if (text_starts_with(assignment, "RAY_AUTH_TOKEN") && getenv("raydp_mpi_job_id"))
        return false;
    /* WORLD_SIZE and its like may be meant for every rank, unless they come with a RANK. */
    return variable_group_has(VARIABLES_CREDENTIALS, assignment) ||
           variable_group_has(VARIABLES_IDENTITY, assignment) ||
           (variable_group_has(VARIABLES_TORCH_TASK, assignment) && getenv("RANK") &&
            getenv("WORLD_SIZE"));
}

static bool is_of_this_task_or_node(const char *assignment)
{
    return variable_group_has(VARIABLES_TASK, assignment) ||
           variable_group_has(VARIABLES_NODE, assignment) || is_stale(assignment);
}

bool environment_is_default(const char *assignment, enum environment_scope scope)
{
    return !variable_group_has(VARIABLES_SETTINGS, assignment) &&
           !is_of_this_task_or_node(assignment) &&
           (!variable_group_has(VARIABLES_PROVIDED, assignment) ||
            variable_group_has(VARIABLES_SLURM_JOB, assignment)) &&
           (scope == ENVIRONMENT_OWN_HOST || !variable_group_has(VARIABLES_SESSION, assignment)) &&
           (scope != ENVIRONMENT_PUBLIC || !is_private(assignment));
}

void environment_add_settings(struct strings *forced)
{
    for (char **variable = environ; *variable; variable++)
        if (variable_group_has(VARIABLES_SETTINGS, *variable) && !is_stale(*variable))
            strings_add(forced, *variable);
}

void environment_add_defaults(struct strings *defaults, enum environment_scope scope,
                              bool with_search_paths)
{
    for (char **variable = environ; *variable; variable++)
        if (environment_is_default(*variable, scope) &&
            (with_search_paths || !variable_group_has(VARIABLES_SEARCH_PATHS, *variable)))
            strings_add(defaults, *variable);
    if (getenv("RANK")) /* A bare name sets nothing, but has_wrong_torch_rank needs to know. */
        strings_add(defaults, "RANK");
}

/* In an agent or a new rank */

static int set(const char *name, const char *value)
{
    return setenv(name, value, 1) < 0 ? -errno : 0;
}

static int compare_names(const void *a, const void *b)
{
    const char *first = *(char *const *)a, *second = *(char *const *)b;
    return strncmp(first, second, min_size(strcspn(first, "="), strcspn(second, "=")) + 1);
}

/* Returns the host's own assignment, with the launcher's entries in front if it is a search path.
 */
static char *merge_default(char *own, const char *offered)
{
    size_t start = strcspn(offered, "=") + 1;
    if (!variable_group_has(VARIABLES_SEARCH_PATHS, own) || !offered[start] ||
        strcmp(own, offered) == 0)
        return own;
    return alloc_format("%s%s%s", offered, own[start] ? ":" : "", own + start);
}

static void keep_node(void *unused)
{
}

/* Sets those of the assignments that are wanted, or all if that function is NULL. It replaces the
 * whole of `environ`, because a setenv for each would take quadratic time. */
static void set_each(const struct strings *assignments, bool (*is_wanted)(const char *assignment),
                     bool overrides)
{
    static struct strings kept; /* The environment outlasts the caller's list. */
    static char **current;
    size_t count = 0;
    if (!assignments->count)
        return;
    while (environ[count])
        count++;
    char **merged = alloc_zeroed(count + assignments->count + 1, sizeof *merged);
    void *by_name = NULL;
    for (size_t i = 0, used = 0; i < count + assignments->count; i++) {
        char *item = i < count ? environ[i] : assignments->items[i - count];
        if (i >= count) {
            if (*item == '=' || !strchr(item, '=') || (is_wanted && !is_wanted(item)))
                continue;
            strings_add(&kept, item);
            item = kept.items[kept.count - 1];
        }
        merged[used] = item;
        char ***found = tsearch(&merged[used], &by_name, compare_names);
        if (!found)
            message_fatal("out of memory");
        if (*found == &merged[used])
            used++;
        else if (i >= count)
            **found = overrides ? item : merge_default(**found, item);
        merged[used] = NULL;
    }
    tdestroy(by_name, keep_node);
    free(current);
    environ = current = merged;
}

static void unset_group(enum variable_group group)
{
    char **kept = environ;
    for (char **variable = environ; *variable; variable++)
        if (!variable_group_has(group, *variable))
            *kept++ = *variable;
    *kept = NULL;
}

static bool is_setting(const char *assignment)
{
    return variable_group_has(VARIABLES_SETTINGS, assignment);
}

void environment_adopt_settings(const struct launch_message *launch)
{
    set_each(&launch->forced, is_setting, true);
    settings_invalidate();
}

static bool has_default(const struct launch_message *launch, const char *name)
{
    size_t length = strlen(name);
    for (char **item = launch->defaults.items; item && *item; item++)
        if (text_starts_with(*item, name) && (!(*item)[length] || (*item)[length] == '='))
            return true;
    return false;
}

static bool is_of_slurm_job(const char *assignment)
{
    return variable_group_has(VARIABLES_SLURM_JOB, assignment);
}

/* The step that started an agent changes some of the job's variables, so mpirun's replace them. */
static void take_defaults(const struct launch_message *launch, bool takes_all)
{
    bool is_in_job = getenv("SLURM_JOB_ID") && has_default(launch, "SLURM_JOB_ID");
    if (is_in_job)
        unset_group(VARIABLES_SLURM_JOB);
    if (takes_all || is_in_job)
        set_each(&launch->defaults, takes_all ? NULL : is_of_slurm_job, false);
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
    bool launcher_has_rank = !rank->program->skips_defaults && has_default(launch, "RANK");
    int stated_rank, stated_size;
    return launch->job_size > 1 && text_to_int(getenv("RANK"), 0, INT_MAX, &stated_rank) &&
           text_to_int(getenv("WORLD_SIZE"), 1, INT_MAX, &stated_size) &&
           (launcher_has_rank || stated_rank != rank->rank || stated_size != launch->job_size);
}

/* Sets what torchrun would, except what the head has added to `forced` (plan/rendezvous.h). */
static int describe_torch_rank(const struct launch_message *launch, const struct rank_facts *facts)
{
    const struct launch_rank *rank = &launch->ranks[facts->local_rank];
    if (launch->sets_torch_ranks || has_wrong_torch_rank(launch, rank))
        unset_group(VARIABLES_TORCH_TASK);
    if (!launch->sets_torch_ranks)
        return 0;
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
    };
    /* If that were True, rank 0 would not start the store, but wait for torchrun's. */
    int rc = set("TORCHELASTIC_USE_AGENT_STORE", "False");
    if (rc < 0 || (rc = set("ROLE_NAME", "default")) < 0)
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
        /* Without some value, Open MPI 4 connects only jobs that its own mpirun has numbered. */
        { "OMPI_MCA_pmix_server_uri", "none", true },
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
        /* URI41 implies it, but without it libpmix 3.2 cannot get the data of another job's ranks.
         */
        { "PMIX_VERSION", "4.1.0" },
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
    /* Each step overrides those before it, except for the defaults and the advice. */
    unset_group(VARIABLES_TASK);
    unset_group(VARIABLES_MPI_ADVICE);
    if (!facts->has_defaults)
        take_defaults(launch, !rank->program->skips_defaults);
    /* If mpirun runs in a step, its SLURM_NNODES counts only that step's nodes. */
    const char *nodes = getenv("SLURM_JOB_NUM_NODES");
    int rc = nodes ? set("SLURM_NNODES", nodes) : 0;
    if (rc < 0 || (rc = describe_torch_rank(launch, facts)) < 0)
        return rc;
    set_each(&launch->forced, NULL, true);
    set_each(&rank->program->variables, NULL, true);
    if ((rank->gpus && (rc = set(VISIBLE_GPUS_VARIABLE, rank->gpus)) < 0) ||
        (rc = advise_frameworks(launch, facts)) < 0 ||
        (rc = advise_other_libraries(launch, facts)) < 0 ||
        (rc = point_to_pmix(launch, facts->pmix_port)) < 0 ||
        (rc = describe_descriptors(facts)) < 0)
        return rc;
    return set_numbers(own, COUNT_OF(own));
}
