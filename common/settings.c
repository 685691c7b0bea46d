#include "common/settings.h"

#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/netaddr.h"
#include "common/text.h"

enum { MAX_NAME = 256 };

/* What a text setting must look like. */
struct setting_syntax {
    bool (*accepts)(const char *text);
    const char *description;
};

static const struct setting_syntax interfaces = {
    netaddr_filter_is_valid, "interfaces or subnets, such as eth0,10.1.0.0/16"
};
static const struct setting_syntax ports = { netaddr_ports_are_valid,
                                             "ports up to 65535, such as 50000:50099" };

static bool is_library(const char *text)
{
    return !*text || strcmp(text, "muster") == 0 || strcmp(text, "own") == 0;
}

static const struct setting_syntax libraries = { is_library, "muster or own" };

static bool is_reaction(const char *text)
{
    return text_has_word("end report ignore", text);
}

static const struct setting_syntax reactions = { is_reaction, "end, report or ignore" };

static const struct {
    const char *name;
    /* Aliases, the strongest first: MCA names in lower case, and whole variables in upper case. */
    const char *aliases;
    const char *default_text;
    long min, max; /* the range of a number; both 0 if the setting is not one */
    const struct setting_syntax *syntax; /* NULL if any text will do */
} table[SETTING_COUNT] = {
    [SETTING_PML] = { .name = "pml" },
    [SETTING_BTL] = { .name = "btl" },
    [SETTING_TCP_IF_INCLUDE] = { .name = "btl_tcp_if_include",
                                 .aliases = "HYDRA_IFACE I_MPI_HYDRA_IFACE",
                                 .syntax = &interfaces },
    [SETTING_TCP_IF_EXCLUDE] = { .name = "btl_tcp_if_exclude", .syntax = &interfaces },
    [SETTING_TCP_PORT_MIN] = { .name = "btl_tcp_port_min_v4",
                               .aliases = "btl_tcp_port_min_v6",
                               .max = 65535 },
    [SETTING_TCP_PORT_COUNT] = { .name = "btl_tcp_port_range_v4",
                                 .aliases = "btl_tcp_port_range_v6",
                                 .min = 1,
                                 .max = 65536 },
    [SETTING_PORT_RANGE] = { .name = "port_range",
                             .aliases = "MPIR_CVAR_CH3_PORT_RANGE MPIR_CVAR_PORT_RANGE "
                                        "MPICH_PORT_RANGE I_MPI_PORT_RANGE",
                             .syntax = &ports },
    [SETTING_MTL] = { .name = "mtl" },
    [SETTING_OFI_INCLUDE] = { .name = "mtl_ofi_provider_include",
                              .aliases = "opal_common_ofi_provider_include" },
    [SETTING_OFI_EXCLUDE] = { .name = "mtl_ofi_provider_exclude",
                              .aliases = "opal_common_ofi_provider_exclude" },
    [SETTING_OFI_LIBRARY] = { .name = "ofi_library" },
    [SETTING_UCX_LIBRARY] = { .name = "ucx_library" },
    [SETTING_FABRIC_CHECK_TIMEOUT] = { .name = "fabric_check_timeout",
                                       .default_text = "5",
                                       .max = 86400 },
    [SETTING_REPORT_TRANSPORTS] = { .name = "report_transports" },
    [SETTING_SPIN_US] = { .name = "spin_us", .default_text = "500", .max = 60000000 },
    [SETTING_PROGRESS_THREAD] = { .name = "progress_thread", .default_text = "1" },
    [SETTING_SHM_PULL] = { .name = "shm_pull", .default_text = "1" },
    [SETTING_BACKTRACE] = { .name = "backtrace", .default_text = "1" },
    [SETTING_EAGER_BUDGET] = { .name = "eager_budget",
                               .default_text = "67108864",
                               .max = 2147483647 },
    [SETTING_COLL_ALGORITHMS] = { .name = "coll_algorithms" },
    [SETTING_PMIX_LIBRARY] = { .name = "pmix_library" },
    [SETTING_GPU] = { .name = "gpu",
                      .aliases = "opal_cuda_support mpi_cuda_support MPIR_CVAR_ENABLE_GPU",
                      .default_text = "1" },
    [SETTING_GPU_IPC] = { .name = "gpu_ipc",
                          .aliases = "btl_smcuda_use_cuda_ipc",
                          .default_text = "1" },
    [SETTING_GPU_FABRIC] = { .name = "gpu_fabric", .default_text = "1" },
    [SETTING_GPU_CACHE_SIZE] = { .name = "gpu_cache_size", .default_text = "64", .max = 65536 },
    [SETTING_GPU_NCCL] = { .name = "gpu_nccl", .default_text = "1" },
    /* Ranks agree on using NCCL with an allreduce, which must itself stay below this size. */
    [SETTING_GPU_NCCL_FROM] = { .name = "gpu_nccl_from",
                                .default_text = "65536",
                                .min = 1024,
                                .max = 2147483647 },
    [SETTING_NCCL_LIBRARY] = { .name = "nccl_library" },

    [SETTING_RSH_AGENT] = { .name = "plm_rsh_agent",
                            .aliases =
                                "plm_ssh_agent orte_rsh_agent prte_ssh_agent HYDRA_LAUNCHER_EXEC "
                                "HYDRA_BOOTSTRAP_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC" },
    [SETTING_RSH_ARGS] = { .name = "plm_rsh_args",
                           .aliases = "plm_ssh_args HYDRA_LAUNCHER_EXTRA_ARGS "
                                      "HYDRA_LAUNCH_EXTRA_ARGS "
                                      "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS" },
    [SETTING_SLURM_ARGS] = { .name = "plm_slurm_args" },
    [SETTING_PLM] = { .name = "plm" },
    [SETTING_FORCE_SSH] = { .name = "plm_rsh_force_rsh", .aliases = "plm_ssh_force_ssh" },
    [SETTING_RAS] = { .name = "ras", .aliases = "HYDRA_RMK I_MPI_HYDRA_RMK" },
    [SETTING_ALLOCATION_REQUIRED] = { .name = "orte_allocation_required",
                                      .aliases = "prte_allocation_required" },
    [SETTING_KUBECTL] = { .name = "kubectl", .default_text = "kubectl" },
    [SETTING_AGENT_NAME] = { .name = "agent_name" },
    [SETTING_OOB_IF_INCLUDE] = { .name = "oob_tcp_if_include",
                                 .aliases = "prte_if_include oob_tcp_include HYDRA_IFACE "
                                            "I_MPI_HYDRA_IFACE",
                                 .syntax = &interfaces },
    [SETTING_OOB_IF_EXCLUDE] = { .name = "oob_tcp_if_exclude",
                                 .aliases = "prte_if_exclude oob_tcp_exclude",
                                 .syntax = &interfaces },
    [SETTING_OOB_PORTS] = { .name = "oob_tcp_dynamic_ipv4_ports",
                            .aliases = "oob_tcp_dynamic_ipv6_ports oob_tcp_static_ipv4_ports "
                                       "oob_tcp_static_ipv6_ports "
                                       "MPIEXEC_PORT_RANGE MPIEXEC_PORTRANGE",
                            .syntax = &ports },
    [SETTING_LAUNCH_TIMEOUT] = { .name = "launch_timeout",
                                 .default_text = "60",
                                 .min = 1,
                                 .max = 86400 },
    [SETTING_HOST_TIMEOUT] = { .name = "host_timeout", .default_text = "20", .max = 86400 },
    [SETTING_CONNECT_TIMEOUT] = { .name = "connect_timeout",
                                  .aliases = "MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT",
                                  .default_text = "600",
                                  .max = INT32_MAX },
    [SETTING_GRACE] = { .name = "grace",
                        .aliases = "odls_base_sigkill_timeout",
                        .default_text = "10",
                        .max = 86400 },
    [SETTING_ON_DEADLOCK] = { .name = "on_deadlock", .default_text = "end", .syntax = &reactions },
    [SETTING_RESTART_BACKOFF] = { .name = "restart_backoff", .default_text = "30", .max = 86400 },
    [SETTING_FENCE_DATA_LIMIT] = { .name = "fence_data_limit",
                                   .default_text = "4194304",
                                   .max = 2147483647 },
    /* It has no default, because a host may choose if mpirun has not. */
    [SETTING_LIBRARY] = { .name = "library", .syntax = &libraries },
    [SETTING_PRELOAD_BINARY] = { .name = "preload_binary" },
    [SETTING_PRELOAD_FILES] = { .name = "preload_files" },
    [SETTING_LAUNCH_AGENT] = { .name = "orte_launch_agent", .aliases = "prte_launch_agent" },
    [SETTING_FORK_AGENT] = { .name = "orte_fork_agent", .aliases = "odls_base_exec_agent" },

    [SETTING_PARAM_FILES] = { .name = "mca_base_param_files", .aliases = "mca_param_files" },
    [SETTING_PARAM_PATH] = { .name = "mca_base_param_file_path" },
    [SETTING_PARAM_SETS] = { .name = "mca_base_param_file_prefix" },
    [SETTING_TUNE_FILES] = { .name = "mca_base_envar_file_prefix" },
    [SETTING_DEFAULT_HOSTFILE] = { .name = "orte_default_hostfile",
                                   .aliases =
                                       "prte_default_hostfile PBS_NODEFILE LSB_DJOB_HOSTFILE "
                                       "PE_HOSTFILE COBALT_NODEFILE SLURM_JOB_NODELIST" },
    [SETTING_DEFAULT_HOSTS] = { .name = "orte_default_dash_host",
                                .aliases = "prte_default_dash_host" },
    [SETTING_DEFAULT_SLOTS] = { .name = "orte_set_default_slots",
                                .aliases = "prte_set_default_slots" },
    [SETTING_HYDRA_HOSTFILE] = { .name = "hydra_host_file",
                                 .aliases = "HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE" },
    [SETTING_HYDRA_PPN] = { .name = "hydra_ppn", .aliases = "I_MPI_PERHOST" },
    [SETTING_HYDRA_LAUNCHER] = { .name = "hydra_launcher",
                                 .aliases = "HYDRA_LAUNCHER HYDRA_BOOTSTRAP "
                                            "I_MPI_HYDRA_BOOTSTRAP" },
    [SETTING_PER_HOST] = { .name = "rmaps_ppr_n_pernode", .aliases = "rmaps_base_n_pernode" },
    [SETTING_ONE_PER_HOST] = { .name = "rmaps_ppr_pernode", .aliases = "rmaps_base_pernode" },
    [SETTING_PER_SOCKET] = { .name = "rmaps_ppr_n_persocket", .aliases = "rmaps_base_n_persocket" },
    [SETTING_PPR] = { .name = "rmaps_ppr_pattern", .aliases = "rmaps_base_pattern" },
    [SETTING_BY_NODE] = { .name = "rmaps_base_bynode" },
    [SETTING_NO_LOCAL] = { .name = "rmaps_base_no_schedule_local" },
    [SETTING_RANKFILE] = { .name = "rmaps_rank_file_path", .aliases = "orte_rankfile" },
    [SETTING_CPUS_PER_RANK] = { .name = "rmaps_base_cpus_per_rank",
                                .aliases = "rmaps_base_cpus_per_proc" },
    [SETTING_CPU_SET] = { .name = "hwloc_base_cpu_list",
                          .aliases =
                              "hwloc_base_cpu_set hwloc_base_slot_list hwloc_default_cpu_list" },
    [SETTING_MAP_BY] = { .name = "rmaps_base_mapping_policy",
                         .aliases = "rmaps_default_mapping_policy rmaps_base_schedule_policy mapby "
                                    "map_by HYDRA_MAPPING" },
    [SETTING_RANK_BY] = { .name = "rmaps_base_ranking_policy",
                          .aliases = "rmaps_default_ranking_policy rankby rank_by" },
    [SETTING_BIND_TO] = { .name = "hwloc_base_binding_policy",
                          .aliases = "hwloc_default_binding_policy bindto bind_to HYDRA_BINDING" },
    [SETTING_HWTHREAD_CPUS] = { .name = "hwloc_base_use_hwthreads_as_cpus" },
    [SETTING_OVERSUBSCRIBE] = { .name = "rmaps_base_oversubscribe" },
    [SETTING_NO_OVERSUBSCRIBE] = { .name = "rmaps_base_no_oversubscribe" },
    [SETTING_REPORT_BINDINGS] = { .name = "hwloc_base_report_bindings" },
    [SETTING_DISPLAY_MAP] = { .name = "rmaps_base_display_map",
                              .aliases =
                                  "rmaps_base_display_devel_map rmaps_base_display_diffable_map" },
    [SETTING_OUTPUT_FOLDER] = { .name = "orte_output_filename" },
    [SETTING_TAG_OUTPUT] = { .name = "orte_tag_output", .aliases = "iof_tag_output" },
    [SETTING_TIMESTAMP_OUTPUT] = { .name = "orte_timestamp_output",
                                   .aliases = "iof_timestamp_output" },
    [SETTING_FWD_ENVIRONMENT] = { .name = "fwd_environment", .aliases = "prte_fwd_environment" },
    [SETTING_ENV_LIST] = { .name = "mca_base_env_list" },
    [SETTING_ENV_LIST_DELIMITER] = { .name = "mca_base_env_list_delimiter", .default_text = ";" },
    [SETTING_TIMEOUT] = { .name = "timeout",
                          .aliases = "MPIEXEC_TIMEOUT I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT" },
    [SETTING_MAX_RESTARTS] = { .name = "max_restarts",
                               .aliases =
                                   "orte_max_restarts prte_max_restarts state_base_max_restarts" },
    [SETTING_MIN_RANKS] = { .name = "min_np" },
    [SETTING_TORCH_ENV] = { .name = "torch_env" },
    [SETTING_SHOW_RANKS] = { .name = "show_ranks" },
    [SETTING_PROFILE] = { .name = "profile" },
    [SETTING_TRACE] = { .name = "trace" },
    [SETTING_STACK_TRACES] = { .name = "get_stack_traces" },
    [SETTING_NETWORK_CHECK_TIMEOUT] = { .name = "network_check_timeout",
                                        .default_text = "3",
                                        .min = 1,
                                        .max = 86400 },
    [SETTING_MAPPERS] = { .name = "rmaps" },
    [SETTING_BY_SLOT] = { .name = "rmaps_base_byslot" },
    [SETTING_BY_CORE] = { .name = "rmaps_base_bycore" },
    [SETTING_BIND_TO_CORE] = { .name = "hwloc_base_bind_to_core" },
    [SETTING_BIND_TO_SOCKET] = { .name = "hwloc_base_bind_to_socket" },
    [SETTING_PIN] = { .name = "intel_pin", .aliases = "I_MPI_PIN" },
    [SETTING_PIN_DOMAIN] = { .name = "intel_pin_domain", .aliases = "I_MPI_PIN_DOMAIN" },
    [SETTING_PIN_LIST] = { .name = "intel_pin_list",
                           .aliases = "I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_PROCS" },
    [SETTING_PIN_CELL] = { .name = "intel_pin_cell", .aliases = "I_MPI_PIN_CELL" },
    [SETTING_PIN_ORDER] = { .name = "intel_pin_order", .aliases = "I_MPI_PIN_ORDER" },
    [SETTING_DRY_RUN] = { .name = "orte_do_not_launch" },
    [SETTING_DISPLAY] = { .name = "prte_display", .aliases = "display" },
    [SETTING_DISPLAY_HOSTS] = { .name = "orte_display_alloc", .aliases = "ras_base_display_alloc" },
    [SETTING_OUTPUT] = { .name = "prte_output", .aliases = "output" },
    [SETTING_MERGE_STDERR] = { .name = "iof_base_redirect_app_stderr_to_stdout" },
};

/* A parsed value. It never changes and is not freed, so any thread may read it without a lock. */
struct setting_value {
    struct setting_value *next; /* among all the values that the setting has had */
    long number;
    bool is_on;
    char text[];
};

/* The settings mirror the environment, so like it they exist once in each process. */
static struct {
    const struct setting_value *_Atomic current; /* NULL until it is read from the environment */
    struct setting_value *history;               /* every value that it has had */
    const char *override;                        /* see setting_override */
    bool ignores_whole_variables;                /* see setting_ignore_whole_variables */
} states[SETTING_COUNT];

/* Two threads may be the first to use a setting at the same time. */
static pthread_mutex_t history_lock = PTHREAD_MUTEX_INITIALIZER;

struct variable_name {
    char text[MAX_NAME + 16];
};

static struct variable_name variable_for(const char *prefix, const char *name, size_t length)
{
    struct variable_name variable;
    ASSERT(strlen(prefix) + length < sizeof variable.text);
    *(char *)mempcpy(stpcpy(variable.text, prefix), name, length) = '\0';
    return variable;
}

/* Returns MUSTER_NAME. */
static struct variable_name own_variable(enum setting setting)
{
    const char *name = table[setting].name;
    struct variable_name variable = variable_for("MUSTER_", name, strlen(name));
    for (char *letter = variable.text; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return variable;
}

/* An empty variable counts as unset. */
static const char *get_variable(struct variable_name variable)
{
    const char *value = getenv(variable.text);
    return value && *value ? value : NULL;
}

static const char *get_by_mca_name(const char *name, size_t length)
{
    const char *value = get_variable(variable_for("OMPI_MCA_", name, length));
    return value ? value : get_variable(variable_for("PRTE_MCA_", name, length));
}

/* Returns the value of the strongest of a setting's variables, or NULL if none is set. */
static const char *look_up(enum setting setting)
{
    const char *value = states[setting].override, *names = table[setting].aliases;
    if (!value)
        value = get_variable(own_variable(setting));
    if (!value)
        value = get_by_mca_name(table[setting].name, strlen(table[setting].name));
    while (!value && names && *(names += strspn(names, " "))) {
        size_t length = strcspn(names, " ");
        if (!isupper((unsigned char)*names))
            value = get_by_mca_name(names, length);
        else if (!states[setting].ignores_whole_variables)
            value = get_variable(variable_for("", names, length));
        names += length;
    }
    return value;
}

static struct setting_value *parse(const char *text)
{
    size_t size = strlen(text) + 1;
    struct setting_value *value = alloc_zeroed(1, sizeof *value + size);
    memcpy(value->text, text, size);
    value->number = strtol(text, NULL, 10);
    value->is_on =
        *text &&
        !text_has_word("0 false False FALSE f no No NO n off Off OFF disable disabled", text);
    return value;
}

/* Reads a setting from the environment. An earlier value with the same text is used again, so that
 * loading many times takes no more memory. */
static NOINLINE const struct setting_value *load(enum setting setting)
{
    pthread_mutex_lock(&history_lock);
    const char *text = look_up(setting);
    if (!text)
        text = table[setting].default_text ? table[setting].default_text : "";
    struct setting_value *value = states[setting].history;
    while (value && strcmp(value->text, text) != 0)
        value = value->next;
    if (!value) {
        value = parse(text);
        value->next = states[setting].history;
        states[setting].history = value;
    }
    states[setting].current = value;
    pthread_mutex_unlock(&history_lock);
    return value;
}

static const struct setting_value *value_of(enum setting setting)
{
    const struct setting_value *value = states[setting].current;
    return value ? value : load(setting);
}

const char *setting_name(enum setting setting)
{
    return table[setting].name;
}

const char *setting_aliases(enum setting setting)
{
    return table[setting].aliases ? table[setting].aliases : "";
}

const char *setting_text(enum setting setting)
{
    return value_of(setting)->text;
}

bool setting_is_on(enum setting setting)
{
    return value_of(setting)->is_on;
}

bool setting_is_given(enum setting setting)
{
    return look_up(setting);
}

bool setting_is_number(enum setting setting)
{
    return table[setting].max;
}

long setting_number(enum setting setting)
{
    ASSERT(table[setting].max);
    return value_of(setting)->number;
}

static int check_value(enum setting s, const char *text, struct cause *cause)
{
    long number;
    if (table[s].syntax && !table[s].syntax->accepts(text))
        return cause_set(cause, -EINVAL, "the setting %s needs %s, not '%s'", table[s].name,
                         table[s].syntax->description, text);
    if (table[s].max && *text && !text_to_long(text, table[s].min, table[s].max, &number))
        return cause_set(cause, -EINVAL,
                         "the setting %s needs a whole number from %ld to %ld, not '%s'",
                         table[s].name, table[s].min, table[s].max, text);
    return 0;
}

int settings_load(struct cause *cause)
{
    int rc = 0;
    settings_invalidate();
    for (enum setting s = 0; s < SETTING_COUNT && rc == 0; s++)
        rc = check_value(s, setting_text(s), cause);
    return rc;
}

int setting_override(enum setting setting, const char *text)
{
    if (check_value(setting, text, &(struct cause){ 0 }) < 0)
        return -EINVAL;
    states[setting].override = text;
    states[setting].override = load(setting)->text; /* which lasts, unlike the caller's */
    return 0;
}

void settings_invalidate(void)
{
    for (enum setting s = 0; s < SETTING_COUNT; s++)
        states[s].current = NULL;
}

void settings_reset(void)
{
    settings_invalidate();
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        states[s].ignores_whole_variables = false;
        states[s].override = NULL;
        for (struct setting_value *value; (value = states[s].history); free(value))
            states[s].history = value->next;
    }
}

void setting_ignore_whole_variables(enum setting setting)
{
    states[setting].ignores_whole_variables = true;
    states[setting].current = NULL;
}

const char *setting_value_in(enum setting setting, const char *assignment)
{
    const char *name = table[setting].name;
    struct variable_name variables[] = { own_variable(setting),
                                         variable_for("OMPI_MCA_", name, strlen(name)),
                                         variable_for("PRTE_MCA_", name, strlen(name)) };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        size_t length = strlen(variables[i].text);
        if (text_starts_with(assignment, variables[i].text) && assignment[length] == '=')
            return assignment + length + 1;
    }
    size_t length = min_size(strcspn(assignment, "="), MAX_NAME);
    return isupper((unsigned char)*assignment) && assignment[length] == '=' &&
                   text_has_word(setting_aliases(setting),
                                 variable_for("", assignment, length).text)
               ? assignment + length + 1
               : NULL;
}

static int set_by_mca_name(const char *name, const char *value, bool overwrite)
{
    struct variable_name variable = variable_for("OMPI_MCA_", name, strlen(name));
    return setenv(variable.text, value, overwrite) < 0 ? -errno : 0;
}

int setting_export(const char *name, const char *value, bool overwrite)
{
    if (!*name || strlen(name) > MAX_NAME || strpbrk(name, " \t="))
        return -EINVAL;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (strcmp(table[s].name, name) != 0 && !text_has_word(setting_aliases(s), name))
            continue;
        if (!overwrite && look_up(s))
            return 0;
        states[s].current = NULL;
        /* Only MUSTER_NAME outranks the main MCA name, so this value wins once that is unset. */
        if (unsetenv(own_variable(s).text) < 0 || set_by_mca_name(table[s].name, value, true) < 0)
            return -errno;
    }
    return set_by_mca_name(name, value, overwrite);
}
