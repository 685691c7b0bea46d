#include "launcher/os/machine.h"

#include <glob.h>
#include <stdlib.h>

/* hwloc's plugins take longer to load than all the rest, and on Linux it finds PCI devices without
 * them. A path that the user has set is respected. */
static int open_without_plugins(hwloc_topology_t *out)
{
    static const char plugins[] = "HWLOC_PLUGINS_PATH";
    bool was_set = getenv(plugins);
    if (setenv(plugins, "/nonexistent", 0) < 0)
        return -1;
    int rc = hwloc_topology_init(out);
    return !was_set && unsetenv(plugins) < 0 ? -1 : rc;
}

int machine_load(hwloc_topology_t *out, bool with_devices, struct cause *cause)
{
    if (open_without_plugins(out) < 0)
        return cause_from_errno(cause, "cannot start hwloc");
    /* The x86 component is slow, since it runs on every CPU in turn. The call fails only where
     * there is no such component. */
    (void)hwloc_topology_set_components(*out, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if ((!with_devices ||
         hwloc_topology_set_io_types_filter(*out, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) == 0) &&
        hwloc_topology_load(*out) == 0)
        return 0;
    int rc = cause_from_errno(cause, "cannot read the topology");
    hwloc_topology_destroy(*out);
    return rc;
}

bool machine_has_devices(void)
{
    glob_t found = { 0 };
    int rc = glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &found); /* EFA is listed too */
    globfree(&found);
    return rc == 0;
}
