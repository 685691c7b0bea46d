#include "common/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/text.h"

static const struct {
    const char *name;
    const char *fallback;
    long least, most; /* both 0 for text */
} table[SETTING_COUNT] = {
    [SETTING_PML] = { "pml", "", 0, 0 },
    [SETTING_BTL] = { "btl", "", 0, 0 },
    [SETTING_SPIN_US] = { "spin_us", "500", 0, 60000000 },
    [SETTING_EAGER_BUDGET] = { "eager_budget", "67108864", 0, 2147483647 },
    [SETTING_RSH_AGENT] = { "plm_rsh_agent", "ssh", 0, 0 },
    [SETTING_RSH_ARGS] = { "plm_rsh_args", "", 0, 0 },
    [SETTING_LAUNCH_TIMEOUT] = { "launch_timeout", "60", 1, 86400 },
    [SETTING_GRACE] = { "grace", "10", 0, 86400 },
};

static char *own_variable(const char *name)
{
    char *variable = alloc_format("MUSTER_%s", name);
    for (char *letter = variable; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return variable;
}

static char *open_mpi_variable(const char *name)
{
    return alloc_format("OMPI_MCA_%s", name);
}

/* These two consume `variable`. */
static const char *get_variable(char *variable)
{
    const char *value = getenv(variable);
    free(variable);
    return value && *value ? value : NULL;
}

static int set_variable(char *variable, const char *value)
{
    int rc = setenv(variable, value, 1) < 0 ? -errno : 0;
    free(variable);
    return rc;
}

const char *setting_text(enum setting setting)
{
    const char *value = get_variable(own_variable(table[setting].name));
    if (!value)
        value = get_variable(open_mpi_variable(table[setting].name));
    return value ? value : table[setting].fallback;
}

long setting_number(enum setting setting)
{
    return strtol(setting_text(setting), NULL, 10);
}

int settings_check(struct cause *cause)
{
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        long number;
        if (table[s].most && !text_to_long(setting_text(s), table[s].least, table[s].most, &number))
            return cause_set(cause, -EINVAL,
                             "the setting %s needs a whole number from %ld to %ld, not '%s'",
                             table[s].name, table[s].least, table[s].most, setting_text(s));
    }
    return 0;
}

int setting_export(const char *name, const char *value)
{
    int rc = set_variable(open_mpi_variable(name), value);
    for (enum setting s = 0; s < SETTING_COUNT && rc == 0; s++)
        if (strcmp(table[s].name, name) == 0)
            rc = set_variable(own_variable(name), value);
    return rc;
}
