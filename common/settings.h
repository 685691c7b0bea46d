/* settings.h - every setting of the launcher and the library, in one table.
 * A setting NAME is read from MUSTER_NAME (upper case), then from OMPI_MCA_NAME.
 * `mpirun --mca NAME VALUE` sets those variables. */
#pragma once

#include "common/message.h"

enum setting {
    SETTING_PML,
    SETTING_BTL,
    SETTING_SPIN_US,
    SETTING_EAGER_BUDGET,
    SETTING_RSH_AGENT,
    SETTING_RSH_ARGS,
    SETTING_LAUNCH_TIMEOUT,
    SETTING_GRACE,
    SETTING_COUNT
};

/* Checks the value of every setting. Returns 0 or -EINVAL. */
int settings_check(struct cause *cause);
const char *setting_text(enum setting setting);
/* Call settings_check first. */
long setting_number(enum setting setting);
/* Sets NAME in this process's environment; it need not be one of ours. Returns 0 or -errno. */
int setting_export(const char *name, const char *value);
