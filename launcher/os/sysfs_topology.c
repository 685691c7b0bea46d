#include "launcher/os/sysfs_topology.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/text.h"

enum { MAX_FILE_BYTES = 65536, MAX_CACHES = 10, NONE = -1 };

/* No rank is mapped to these, but hwloc keeps their CPUs together. They continue enum level. */
enum { CLUSTER = LEVEL_HOST, DIE, L4, KIND_COUNT };

/* A hardware thread. Each object that holds it is named by that object's lowest CPU. */
struct thread {
    int objects[KIND_COUNT]; /* by kind; NONE where there is no such object */
    int path[KIND_COUNT];    /* the same names, from the outermost object inwards */
};

struct reader {
    const char *sysfs;
    struct buffer file;
    struct cpus online;
    struct thread *threads; /* by the kernel's number */
};

/* Returns a file's first line, which is valid until the next call, or "" if it cannot be read. */
PRINTF_LIKE(2) static const char *read_line(struct reader *reader, const char *format, ...)
{
    char name[128];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    char *path = alloc_format("%s/devices/system/%s", reader->sysfs, name);
    buffer_free(&reader->file);
    int rc = buffer_read_file(&reader->file, path, MAX_FILE_BYTES);
    free(path);
    const char *line = rc == 0 ? buffer_take_line(&reader->file) : NULL;
    return line ? line : "";
}

/* Records an object. Each of its CPUs lists it, so only the lowest one's list is used. `lister` is
 * NONE for a list that belongs to no CPU. */
static void add_object(struct reader *reader, int kind, const char *list, int lister)
{
    struct cpus members;
    if (!cpus_parse(list, &members))
        return;
    CPU_AND_S(sizeof members.mask, members.mask, members.mask, reader->online.mask);
    for (int cpu = 0, lowest = NONE, left = cpus_count(&members); left; cpu++) {
        if (!cpus_has(&members, cpu))
            continue;
        lowest = lowest == NONE ? cpu : lowest;
        if (lister != NONE && lister != lowest)
            return;
        reader->threads[cpu].objects[kind] = lowest;
        left--;
    }
}

static void read_cpu(struct reader *reader, int cpu)
{
    /* Linux 5.3 added other names for the first two files, but it keeps these. */
    static const struct {
        int kind;
        const char *file;
    } lists[] = { { LEVEL_CORE, "thread_siblings_list" },
                  { LEVEL_PACKAGE, "core_siblings_list" },
                  { CLUSTER, "cluster_cpus_list" },
                  { DIE, "die_cpus_list" } };
    static const int caches[] = { LEVEL_L1, LEVEL_L2, LEVEL_L3, L4 };
    const int *objects = reader->threads[cpu].objects;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (objects[lists[i].kind] == NONE)
            add_object(reader, lists[i].kind,
                       read_line(reader, "cpu/cpu%d/topology/%s", cpu, lists[i].file), cpu);
    for (int i = 0, level; i < MAX_CACHES; i++)
        if (text_to_int(read_line(reader, "cpu/cpu%d/cache/index%d/level", cpu, i), 1,
                        COUNT_OF(caches), &level) &&
            objects[caches[level - 1]] == NONE &&
            strcmp(read_line(reader, "cpu/cpu%d/cache/index%d/type", cpu, i), "Instruction") != 0)
            add_object(reader, caches[level - 1],
                       read_line(reader, "cpu/cpu%d/cache/index%d/shared_cpu_list", cpu, i), cpu);
}

static void read_nodes(struct reader *reader)
{
    struct cpus nodes; /* their list has the same form */
    if (!cpus_parse(read_line(reader, "node/online"), &nodes))
        return;
    for (int node = 0; node < MAX_CPUS; node++)
        if (cpus_has(&nodes, node))
            add_object(reader, LEVEL_NUMA, read_line(reader, "node/node%d/cpulist", node), NONE);
}

static int compare_numbers(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Machines nest the kinds differently: a NUMA node may hold several L3 caches, or half of one. But
 * an outer object's lowest CPU is never above an inner one's, so sorting gives the nesting. */
static void find_path(struct thread *thread)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        thread->path[kind] = thread->objects[thread->objects[kind] == NONE ? LEVEL_HWTHREAD : kind];
    qsort(thread->path, KIND_COUNT, sizeof(int), compare_numbers);
}

static int compare_paths(const void *a, const void *b)
{
    const struct thread *one = a, *other = b;
    int depth = 0;
    while (depth < KIND_COUNT - 1 && one->path[depth] == other->path[depth])
        depth++;
    return one->path[depth] - other->path[depth];
}

static bool share(const struct thread *one, const struct thread *other, enum level level)
{
    if (one->objects[level] != NONE || other->objects[level] != NONE)
        return one->objects[level] == other->objects[level];
    return topology_stand_in(level) == LEVEL_HOST || share(one, other, topology_stand_in(level));
}

void sysfs_topology_read(const char *sysfs, const struct cpus *allowed, struct topology *out)
{
    struct thread *threads = alloc_zeroed(MAX_CPUS, sizeof *threads);
    struct reader reader = { .sysfs = sysfs, .threads = threads };
    if (!cpus_parse(read_line(&reader, "cpu/online"), &reader.online) ||
        !cpus_count_shared(&reader.online, allowed))
        reader.online = *allowed;
    int end = 0, count = 0;
    for (int left = cpus_count(&reader.online); left; left -= cpus_has(&reader.online, end++))
        for (int kind = 0; kind < KIND_COUNT; kind++)
            threads[end].objects[kind] = kind == LEVEL_HWTHREAD ? end : NONE;
    /* CPUs that are not allowed are read too, since they decide the order of those that are. */
    for (int cpu = 0; cpu < end; cpu++)
        if (cpus_has(&reader.online, cpu))
            read_cpu(&reader, cpu);
    read_nodes(&reader);
    for (int cpu = 0; cpu < end; cpu++)
        if (cpus_has(&reader.online, cpu) && cpus_has(allowed, cpu)) {
            find_path(&threads[cpu]);
            threads[count++] = threads[cpu];
        }
    qsort(threads, (size_t)count, sizeof *threads, compare_paths);

    *out = (struct topology){ count, alloc_zeroed((size_t)count, sizeof(struct cpu)) };
    for (int i = 0; i < count; i++) {
        out->cpus[i].number = threads[i].objects[LEVEL_HWTHREAD];
        for (enum level level = 0; level < LEVEL_HOST; level++)
            if (i == 0 || !share(&threads[i - 1], &threads[i], level))
                out->cpus[i].starts |= 1U << level;
    }
    buffer_free(&reader.file);
    free(threads);
}
