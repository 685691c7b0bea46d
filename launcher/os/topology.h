/* topology.h - the CPUs that a host lets the job use, in the machine's own order.
 * In that order every core, cache and package is a run of neighbours, so the whole tree is one
 * array, and an object is a span of it. Objects are numbered among those that are allowed. */
#pragma once

#include "common/cpus.h"
#include "common/message.h"
#include "common/wire.h"

enum level {
    LEVEL_HWTHREAD,
    LEVEL_CORE,
    LEVEL_L1,
    LEVEL_L2,
    LEVEL_L3,
    LEVEL_NUMA,
    LEVEL_PACKAGE,
    LEVEL_HOST,
    LEVEL_COUNT
};

struct cpu {
    int number;      /* the kernel's */
    unsigned starts; /* a bit for each level at which it is the first CPU of an object */
};

struct topology {
    int count; /* at least 1 */
    struct cpu *cpus;
};

struct span {
    int first, end;
};

/* The object that holds a CPU, given by its place in the array. */
struct span topology_around(const struct topology *topology, enum level level, int cpu);
/* These two deal with the objects that overlap `within`. Past the last, the span is empty. */
int topology_count(const struct topology *topology, enum level level, struct span within);
struct span topology_object(const struct topology *topology, enum level level, struct span within,
                            int index);

static inline struct span topology_all(const struct topology *topology)
{
    return (struct span){ 0, topology->count };
}

/* Makes a copy with only the chosen CPUs, of which there must be one. */
void topology_narrow(const struct topology *topology, const bool *chosen, struct topology *out);

void topology_encode(const struct topology *topology, struct buffer *out);
/* Call topology_free even if the reader fails. */
void topology_decode(struct wire_reader *in, struct topology *out);
void topology_free(struct topology *topology);
