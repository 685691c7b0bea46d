/* topology.h - the CPUs that a host lets the job use, in the machine's own order.
 * In that order each core, cache and package is a run of adjacent CPUs. So hwloc's tree can be kept
 * as one array of hardware threads, in which an object is a span. Objects with no usable CPU are
 * left out, and so are not counted. */
#pragma once

#include "common/message.h"
#include "common/sysfs_cpus.h"
#include "common/wire.h"

struct cpu {
    int number;      /* the kernel's */
    unsigned starts; /* a bit for each level at which it is the first CPU of an object */
};

struct topology {
    int count; /* at least 1 */
    struct cpu *cpus;
};

/* The CPUs from index `first` up to, but not including, `end`. */
struct span {
    int first, end;
};

/* The level that stands in for one that the machine lacks. */
enum level topology_stand_in(enum level level);

/* The object of a level that holds the CPU at this index. */
struct span topology_around(const struct topology *topology, enum level level, int cpu);
/* How many objects of a level overlap `within`. */
int topology_count(const struct topology *topology, enum level level, struct span within);
/* One of those objects, counting from 0. Beyond the last, the span is empty. */
struct span topology_object(const struct topology *topology, enum level level, struct span within,
                            int index);

static inline struct span topology_all(const struct topology *topology)
{
    return (struct span){ 0, topology->count };
}

/* Makes a copy with only the chosen CPUs, of which there must be at least one. */
void topology_narrow(const struct topology *topology, const bool *chosen, struct topology *out);

void topology_encode(const struct topology *topology, struct buffer *out);
/* Call topology_free even if the reader fails. */
void topology_decode(struct wire_reader *in, struct topology *out);
void topology_free(struct topology *topology);
