/* settings.h - every setting of the launcher and the library, in one table.
 * A setting NAME is read from MUSTER_NAME (upper case), then from OMPI_MCA_NAME and PRTE_MCA_NAME,
 * then under its other names. `mpirun --mca NAME VALUE` sets OMPI_MCA_NAME. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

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
    SETTING_REPORT_TRANSPORTS,
    SETTING_SPIN_US,
    SETTING_EAGER_BUDGET,
    SETTING_COLL_ALGORITHMS,
    SETTING_PMIX_LIBRARY,
    SETTING_GPU,
    SETTING_GPU_IPC,
    SETTING_GPU_FABRIC,
    SETTING_GPU_CACHE_SIZE,
    SETTING_GPU_NCCL,
    SETTING_GPU_NCCL_FROM,
    SETTING_NCCL_LIBRARY,
    /* Reaching hosts */
    SETTING_RSH_AGENT,
    SETTING_RSH_ARGS,
    SETTING_KUBECTL,
    SETTING_AGENT_NAME,
    SETTING_OOB_IF_INCLUDE,
    SETTING_OOB_IF_EXCLUDE,
    SETTING_OOB_PORTS,
    SETTING_LAUNCH_TIMEOUT,
    SETTING_HOST_TIMEOUT,
    SETTING_GRACE,
    /* Defaults for the command line */
    SETTING_PARAM_FILES,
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
    SETTING_WIDTH,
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
    SETTING_ENV_LIST,
    SETTING_ENV_LIST_DELIMITER,
    SETTING_TIMEOUT,
    /* Known only so that they are not dropped in silence */
    SETTING_ABORT_ON_FAILURE,
    SETTING_INTEL_PINNING,
    SETTING_COUNT
};

/* Checks the value of every setting that has a form. Returns 0 or -EINVAL. */
int settings_check(struct cause *cause);
const char *setting_name(enum setting setting);
/* Returns "" if it is unset and has no default. */
const char *setting_text(enum setting setting);
/* Whether it is set to anything but a way of saying no. */
bool setting_is_on(enum setting setting);
/* From now on, reads a setting only under its MCA names. */
void setting_ignore_whole_variables(enum setting setting);
/* Call settings_check first. */
long setting_number(enum setting setting);

/* Sets NAME in this process's environment; it need not be one of ours. Without `overwrite`, a value
 * that it has under any of its names stays. Returns 0 or -errno. */
int setting_export(const char *name, const char *value, bool overwrite);
