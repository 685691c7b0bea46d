#include "common/sysfs_cpus.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/text.h"

enum { MAX_FILE_BYTES = 65536, MAX_CACHES = 10 };

struct reader {
    const char *sysfs;
    struct buffer file;
    struct cpus online;
    struct sysfs_cpu *cpus;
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
 * SYSFS_NONE for a list that belongs to no CPU. */
static void add_object(struct reader *reader, int kind, const char *list, int lister)
{
    struct cpus members;
    if (!cpus_parse(list, &members))
        return;
    CPU_AND_S(sizeof members.mask, members.mask, members.mask, reader->online.mask);
    for (int cpu = 0, lowest = SYSFS_NONE, left = cpus_count(&members); left; cpu++) {
        if (!cpus_has(&members, cpu))
            continue;
        lowest = lowest == SYSFS_NONE ? cpu : lowest;
        if (lister != SYSFS_NONE && lister != lowest)
            return;
        reader->cpus[cpu].objects[kind] = lowest;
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
                  { SYSFS_CLUSTER, "cluster_cpus_list" },
                  { SYSFS_DIE, "die_cpus_list" } };
    static const int caches[] = { LEVEL_L1, LEVEL_L2, LEVEL_L3, SYSFS_L4 };
    const int *objects = reader->cpus[cpu].objects;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (objects[lists[i].kind] == SYSFS_NONE)
            add_object(reader, lists[i].kind,
                       read_line(reader, "cpu/cpu%d/topology/%s", cpu, lists[i].file), cpu);
    for (int i = 0, level; i < MAX_CACHES; i++)
        if (text_to_int(read_line(reader, "cpu/cpu%d/cache/index%d/level", cpu, i), 1,
                        COUNT_OF(caches), &level) &&
            objects[caches[level - 1]] == SYSFS_NONE &&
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
            add_object(reader, LEVEL_NUMA, read_line(reader, "node/node%d/cpulist", node),
                       SYSFS_NONE);
}

struct sysfs_cpu *sysfs_cpus_read(const char *sysfs, const struct cpus *allowed)
{
    struct reader reader = { .sysfs = sysfs, .cpus = alloc_zeroed(MAX_CPUS, sizeof *reader.cpus) };
    if (!cpus_parse(read_line(&reader, "cpu/online"), &reader.online) ||
        !cpus_count_shared(&reader.online, allowed))
        reader.online = *allowed;
    int end = 0;
    for (int left = cpus_count(&reader.online); left; left -= reader.cpus[end++].is_online) {
        reader.cpus[end].is_online = cpus_has(&reader.online, end);
        for (int kind = 0; kind < SYSFS_KIND_COUNT; kind++)
            reader.cpus[end].objects[kind] = kind == LEVEL_HWTHREAD ? end : SYSFS_NONE;
    }
    for (int cpu = 0; cpu < end; cpu++)
        if (reader.cpus[cpu].is_online)
            read_cpu(&reader, cpu);
    read_nodes(&reader);
    buffer_free(&reader.file);
    return reader.cpus;
}
