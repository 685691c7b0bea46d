#include "launcher/os/host_info.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cgroup.h"
#include "launcher/os/lazy_hwloc.h"
#include "launcher/os/machine.h"
#include "launcher/os/sysfs_topology.h"

/* Returns the object of a level that holds a hardware thread, or its stand-in. */
static hwloc_obj_t object_at(hwloc_topology_t machine, hwloc_obj_t thread, enum level level)
{
    static const hwloc_obj_type_t types[] = {
        [LEVEL_CORE] = HWLOC_OBJ_CORE,       [LEVEL_L1] = HWLOC_OBJ_L1CACHE,
        [LEVEL_L2] = HWLOC_OBJ_L2CACHE,      [LEVEL_L3] = HWLOC_OBJ_L3CACHE,
        [LEVEL_PACKAGE] = HWLOC_OBJ_PACKAGE,
    };
    if (level == LEVEL_HWTHREAD)
        return thread;
    if (level == LEVEL_NUMA) { /* hwloc attaches memory to an ancestor */
        while (thread->parent && !thread->memory_arity)
            thread = thread->parent;
        return thread;
    }
    hwloc_obj_t found = hwloc_get_ancestor_obj_by_type(machine, types[level], thread);
    if (found || level == LEVEL_PACKAGE)
        return found;
    return object_at(machine, thread, topology_stand_in(level));
}

static void list_cpus(hwloc_topology_t machine, hwloc_const_cpuset_t allowed, struct topology *out)
{
    out->cpus = alloc_zeroed(MAX_CPUS, sizeof(struct cpu));
    hwloc_obj_t thread = NULL, previous = NULL;
    while ((thread = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_PU, thread))) {
        if (thread->os_index >= MAX_CPUS || !hwloc_bitmap_isset(allowed, thread->os_index))
            continue;
        struct cpu *cpu = &out->cpus[out->count++];
        cpu->number = (int)thread->os_index;
        for (enum level level = 0; level < LEVEL_HOST; level++)
            if (!previous ||
                object_at(machine, thread, level) != object_at(machine, previous, level))
                cpu->starts |= 1U << level;
        previous = thread;
    }
}

static int read_with_hwloc(struct topology *out, struct cause *cause)
{
    hwloc_topology_t machine;
    int rc = machine_load(&machine, false, cause);
    if (rc < 0)
        return rc;
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    if (!allowed || hwloc_get_cpubind(machine, allowed, HWLOC_CPUBIND_THREAD) < 0)
        rc = cause_from_errno(cause, "cannot read the topology");
    else
        list_cpus(machine, allowed, out);
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(machine);
    if (rc == 0 && out->count == 0)
        return cause_set(cause, -ENODEV, "hwloc finds no usable CPU");
    return rc;
}

/* Returns a variable by which hwloc would describe another machine, or NULL if none is set. */
static const char *find_override(void)
{
    static const char *const names[] = { "HWLOC_SYNTHETIC", "HWLOC_XMLFILE", "HWLOC_FSROOT" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value)
            return names[i];
    }
    return NULL;
}

static int read_topology(struct topology *out, struct cause *cause)
{
    const char *override = find_override();
    struct cause absence;
    /* With no sysfs to read, hwloc would complain, and guess the CPUs' numbers. */
    if ((override || cpus_have_topology()) && lazy_hwloc_load(NULL, &absence) == 0)
        return read_with_hwloc(out, cause);
    if (override)
        return cause_set(cause, -ENOENT,
                         "%s is set, but hwloc cannot be loaded (%s); install it, or unset the "
                         "variable",
                         override, absence.text);
    struct cpus allowed;
    if (sched_getaffinity(0, sizeof allowed.mask, allowed.mask) < 0)
        return cause_from_errno(cause, "cannot read which CPUs are allowed");
    sysfs_topology_read("/sys", &allowed, out);
    return 0;
}

int host_info_gather(struct host_info *out, struct cause *cause)
{
    *out = (struct host_info){ .cpu_quota = cgroup_cpu_quota(NULL) };
    return read_topology(&out->topology, cause);
}

void host_info_encode(const struct host_info *host_info, struct buffer *out)
{
    topology_encode(&host_info->topology, out);
    wire_put_u32(out, (uint32_t)host_info->cpu_quota - 1);
}

void host_info_decode(struct wire_reader *in, struct host_info *out)
{
    topology_decode(in, &out->topology);
    out->cpu_quota = wire_get_below(in, INT_MAX) + 1;
}

void host_info_free(struct host_info *host_info)
{
    topology_free(&host_info->topology);
}
