#include "launcher/os/topology.h"

#include <stdlib.h>

#include "common/alloc.h"

static bool starts(const struct topology *topology, enum level level, int cpu)
{
    return cpu == 0 || cpu == topology->count || topology->cpus[cpu].starts >> level & 1;
}

enum level topology_stand_in(enum level level)
{
    ASSERT(level > LEVEL_HWTHREAD);
    return level < LEVEL_L3 ? level - 1 : level == LEVEL_L3 ? LEVEL_PACKAGE : LEVEL_HOST;
}

struct span topology_around(const struct topology *topology, enum level level, int cpu)
{
    ASSERT(cpu >= 0 && cpu < topology->count);
    struct span span = { cpu, cpu + 1 };
    while (!starts(topology, level, span.first))
        span.first--;
    while (!starts(topology, level, span.end))
        span.end++;
    return span;
}

int topology_count(const struct topology *topology, enum level level, struct span within)
{
    int count = 1;
    for (int cpu = within.first + 1; cpu < within.end; cpu++)
        count += starts(topology, level, cpu);
    return count;
}

struct span topology_object(const struct topology *topology, enum level level, struct span within,
                            int index)
{
    for (int cpu = within.first; cpu < within.end; cpu++)
        if ((cpu == within.first || starts(topology, level, cpu)) && index-- == 0)
            return topology_around(topology, level, cpu);
    return (struct span){ 0, 0 };
}

void topology_narrow(const struct topology *topology, const bool *chosen, struct topology *out)
{
    *out = (struct topology){ .cpus = alloc_zeroed((size_t)topology->count, sizeof(struct cpu)) };
    unsigned started = 0; /* the objects that began at CPUs which were left out */
    for (int cpu = 0; cpu < topology->count; cpu++) {
        started |= topology->cpus[cpu].starts;
        if (!chosen[cpu])
            continue;
        out->cpus[out->count++] = (struct cpu){ topology->cpus[cpu].number, started };
        started = 0;
    }
    ASSERT(out->count > 0);
}

void topology_encode(const struct topology *topology, struct buffer *out)
{
    wire_put_u32(out, (uint32_t)topology->count);
    for (int cpu = 0; cpu < topology->count; cpu++) {
        wire_put_u32(out, (uint32_t)topology->cpus[cpu].number);
        wire_put_u32(out, topology->cpus[cpu].starts);
    }
}

void topology_decode(struct wire_reader *in, struct topology *out)
{
    out->count = wire_get_count(in, MAX_CPUS + 1);
    out->cpus = alloc_zeroed((size_t)out->count, sizeof(struct cpu));
    for (int cpu = 0; cpu < out->count; cpu++) {
        out->cpus[cpu].number = wire_get_below(in, MAX_CPUS);
        out->cpus[cpu].starts = (unsigned)wire_get_below(in, 1 << LEVEL_HOST);
    }
    in->failed |= out->count == 0;
}

void topology_free(struct topology *topology)
{
    free(topology->cpus);
    *topology = (struct topology){ 0 };
}
