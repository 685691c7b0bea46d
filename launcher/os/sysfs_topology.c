#include "launcher/os/sysfs_topology.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"

/* A hardware thread. Each object that holds it is named by that object's lowest CPU. */
struct thread {
    int objects[SYSFS_KIND_COUNT]; /* by kind */
    int path[SYSFS_KIND_COUNT];    /* the same names, from the outermost object inwards */
};

static int compare_numbers(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Machines nest the kinds differently: a NUMA node may hold several L3 caches, or half of one. But
 * an outer object's lowest CPU is never above an inner one's, so sorting gives the nesting. */
static void find_path(struct thread *thread)
{
    for (int kind = 0; kind < SYSFS_KIND_COUNT; kind++)
        thread->path[kind] =
            thread->objects[thread->objects[kind] == SYSFS_NONE ? LEVEL_HWTHREAD : kind];
    qsort(thread->path, SYSFS_KIND_COUNT, sizeof(int), compare_numbers);
}

static int compare_paths(const void *a, const void *b)
{
    const struct thread *one = a, *other = b;
    int depth = 0;
    while (depth < SYSFS_KIND_COUNT - 1 && one->path[depth] == other->path[depth])
        depth++;
    return one->path[depth] - other->path[depth];
}

static bool share(const struct thread *one, const struct thread *other, enum level level)
{
    if (one->objects[level] != SYSFS_NONE || other->objects[level] != SYSFS_NONE)
        return one->objects[level] == other->objects[level];
    return topology_stand_in(level) == LEVEL_HOST || share(one, other, topology_stand_in(level));
}

void sysfs_topology_read(const char *sysfs, const struct cpus *allowed, struct topology *out)
{
    struct sysfs_cpu *cpus = sysfs_cpus_read(sysfs, allowed);
    struct thread *threads = alloc_zeroed((size_t)cpus_count(allowed), sizeof *threads);
    int count = 0;
    for (int cpu = 0; cpu < MAX_CPUS; cpu++)
        if (cpus_has(allowed, cpu) && cpus[cpu].is_online) {
            memcpy(threads[count].objects, cpus[cpu].objects, sizeof cpus[cpu].objects);
            find_path(&threads[count++]);
        }
    qsort(threads, (size_t)count, sizeof *threads, compare_paths);

    *out = (struct topology){ count, alloc_zeroed((size_t)count, sizeof(struct cpu)) };
    for (int i = 0; i < count; i++) {
        out->cpus[i].number = threads[i].objects[LEVEL_HWTHREAD];
        for (enum level level = 0; level < LEVEL_HOST; level++)
            if (i == 0 || !share(&threads[i - 1], &threads[i], level))
                out->cpus[i].starts |= 1U << level;
    }
    free(cpus);
    free(threads);
}
