/* settings.h - every setting of the launcher and the library, in one table.
 *
 * A setting NAME is read from MUSTER_NAME (upper case), then from OMPI_MCA_NAME and PRTE_MCA_NAME,
 * then under its aliases. `mpirun --mca NAME VALUE` sets OMPI_MCA_NAME.
 *
 * Each setting is read and parsed once, because getenv is slow, and is unsafe while another thread
 * of the program calls setenv. settings_load does that for all of them: the launcher calls it when
 * it has read its options, and the library whenever MPI starts. A setting that is needed sooner is
 * read on first use. Any thread may call the accessors at any time. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

/* The categories of mpi/tool/tool.c are ranges of these. */
enum setting {
    /* The library */
    SETTING_PML,
    SETTING_BTL,
    SETTING_TCP_IF_INCLUDE,
    SETTING_TCP_IF_EXCLUDE,
    SETTING_TCP_PORT_MIN,
    SETTING_TCP_PORT_COUNT,
    SETTING_PORT_RANGE,
    SETTING_MTL,
    SETTING_OFI_INCLUDE,
    SETTING_OFI_EXCLUDE,
    SETTING_OFI_LIBRARY,
    SETTING_UCX_LIBRARY,
    SETTING_FABRIC_CHECK_TIMEOUT,
    SETTING_REPORT_TRANSPORTS,
    SETTING_SPIN_US,
    SETTING_PROGRESS_THREAD,
    SETTING_SHM_PULL,
    SETTING_BACKTRACE,
    SETTING_EAGER_BUDGET,
    SETTING_COLL_ALGORITHMS,
    SETTING_GPU,
    SETTING_GPU_IPC,
    SETTING_GPU_FABRIC,
    SETTING_GPU_CACHE_SIZE,
    SETTING_GPU_NCCL,
    SETTING_GPU_NCCL_FROM,
    SETTING_NCCL_LIBRARY,
    SETTING_PMIX_LIBRARY,
    /* Reaching hosts */
    SETTING_RSH_AGENT,
    SETTING_RSH_ARGS,
    SETTING_SLURM_ARGS,
    SETTING_PLM,
    SETTING_FORCE_SSH,
    SETTING_RAS,
    SETTING_ALLOCATION_REQUIRED,
    SETTING_KUBECTL,
    SETTING_AGENT_NAME,
    SETTING_OOB_IF_INCLUDE,
    SETTING_OOB_IF_EXCLUDE,
    SETTING_OOB_PORTS,
    SETTING_LAUNCH_TIMEOUT,
    SETTING_HOST_TIMEOUT,
    SETTING_CONNECT_TIMEOUT,
    SETTING_GRACE,
    SETTING_ON_DEADLOCK,
    SETTING_RESTART_BACKOFF,
    SETTING_FENCE_DATA_LIMIT,
    SETTING_LIBRARY,
    SETTING_PRELOAD_BINARY,
    SETTING_PRELOAD_FILES,
    SETTING_LAUNCH_AGENT,
    SETTING_FORK_AGENT,
    /* Defaults for the command line */
    SETTING_PARAM_FILES,
    SETTING_PARAM_SETS,
    SETTING_PARAM_PATH,
    SETTING_TUNE_FILES,
    SETTING_DEFAULT_HOSTFILE,
    SETTING_DEFAULT_HOSTS,
    SETTING_DEFAULT_SLOTS,
    SETTING_HYDRA_HOSTFILE,
    SETTING_HYDRA_PPN,
    SETTING_HYDRA_LAUNCHER,
    SETTING_PER_HOST,
    SETTING_ONE_PER_HOST,
    SETTING_PER_SOCKET,
    SETTING_PPR,
    SETTING_BY_NODE,
    SETTING_NO_LOCAL,
    SETTING_RANKFILE,
    SETTING_CPUS_PER_RANK,
    SETTING_CPU_SET,
    SETTING_MAP_BY,
    SETTING_RANK_BY,
    SETTING_BIND_TO,
    SETTING_HWTHREAD_CPUS,
    SETTING_OVERSUBSCRIBE,
    SETTING_NO_OVERSUBSCRIBE,
    SETTING_REPORT_BINDINGS,
    SETTING_DISPLAY_MAP,
    SETTING_OUTPUT_FOLDER,
    SETTING_TAG_OUTPUT,
    SETTING_TIMESTAMP_OUTPUT,
    SETTING_FWD_ENVIRONMENT,
    SETTING_ENV_LIST,
    SETTING_ENV_LIST_DELIMITER,
    SETTING_TIMEOUT,
    SETTING_MAX_RESTARTS,
    SETTING_MIN_RANKS,
    SETTING_TORCH_ENV,
    SETTING_MAPPERS,
    SETTING_BY_SLOT,
    SETTING_BY_CORE,
    SETTING_BIND_TO_CORE,
    SETTING_BIND_TO_SOCKET,
    SETTING_PIN,
    SETTING_PIN_DOMAIN,
    SETTING_PIN_LIST,
    SETTING_PIN_CELL,
    SETTING_PIN_ORDER,
    SETTING_DRY_RUN,
    SETTING_DISPLAY,
    SETTING_DISPLAY_HOSTS,
    SETTING_OUTPUT,
    SETTING_MERGE_STDERR,
    SETTING_SHOW_RANKS,
    SETTING_PROFILE,
    SETTING_TRACE,
    SETTING_STACK_TRACES,
    SETTING_NETWORK_CHECK_TIMEOUT,
    SETTING_COUNT
};

/* Reads every setting anew from the environment, and checks it. Returns 0 or -EINVAL. */
int settings_load(struct cause *cause);
/* Makes each setting be read again on its next use. Call it after changing the environment
 * directly. */
void settings_invalidate(void);
/* For tests: returns to the state at the start of the process. Texts handed out are freed. */
void settings_reset(void);

/* Returns its main MCA name, such as "btl_tcp_if_include". */
const char *setting_name(enum setting setting);
/* Returns its other names, with spaces between them. */
const char *setting_aliases(enum setting setting);
/* Returns "" if it is unset and has no default. The text stays valid if the setting changes. */
const char *setting_text(enum setting setting);
/* True unless it is empty or a word for no, such as 0, false or off. */
bool setting_is_on(enum setting setting);
/* False if it only has its default. */
bool setting_is_given(enum setting setting);
bool setting_is_number(enum setting setting);
/* Returns 0 if it is unset and has no default. It is in range if settings_load has succeeded. */
long setting_number(enum setting setting);

/* If `assignment`, which is NAME=VALUE, sets a variable of the setting's main name, or one that is
 * an alias, returns its value. Otherwise returns NULL. */
const char *setting_value_in(enum setting setting, const char *assignment);

/* Sets OMPI_MCA_NAME in this process's environment, for the accessors and for the ranks. NAME need
 * not be one of ours. Without `overwrite`, a value that the setting has under any of its names
 * stays. Returns 0 or -errno. */
int setting_export(const char *name, const char *value, bool overwrite);
/* Gives the setting a value in this process alone, which outranks the environment from now on.
 * Returns 0, or -EINVAL if the value is not valid. Only one thread may call it at a time. */
int setting_override(enum setting setting, const char *text);
/* From now on, ignores the aliases that are other MPIs' own variables, such as HYDRA_LAUNCHER. */
void setting_ignore_whole_variables(enum setting setting);
