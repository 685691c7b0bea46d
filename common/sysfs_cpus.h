/* sysfs_cpus.h - reads from Linux's sysfs which core, caches, NUMA node and package hold each CPU.
 * A file that is missing or malformed is passed over. */
#pragma once

#include "common/cpus.h"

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

/* The kinds of object are the levels below the host, and these, to which no rank is mapped. */
enum { SYSFS_CLUSTER = LEVEL_HOST, SYSFS_DIE, SYSFS_L4, SYSFS_KIND_COUNT };
enum { SYSFS_NONE = -1 };

struct sysfs_cpu {
    bool is_online; /* if not, `objects` means nothing */
    /* By kind, the lowest CPU of the object that holds this one, or SYSFS_NONE. */
    int objects[SYSFS_KIND_COUNT];
};

/* Returns MAX_CPUS entries, by the kernel's number, which the caller frees. `sysfs` is where that
 * is mounted. If it lists none of the `allowed` CPUs as online, they are taken to be the ones. */
struct sysfs_cpu *sysfs_cpus_read(const char *sysfs, const struct cpus *allowed);
