/* hardware.h - the hardware that a rank is bound to, and splitting communicators by it.
 * A rank has a resource, such as a package, if all the CPUs that the calling thread may run on are
 * in one of them. That needs only sysfs and the affinity mask, so it works under any launcher. */
#pragma once

#include "common/sysfs_cpus.h"
#include "mpi/core/comm.h"
#include "mpi/core/info.h"

/* MPI_Get_hw_resource_info. */
int hardware_describe(struct info **out);
/* Returns a color that the ranks with the same resource share. It is MPI_UNDEFINED if the name is
 * not known, or if this rank is not bound within one. */
int hardware_color(const struct comm *parent, const char *resource);
/* The same for a level below the host, but such a rank has a color of its own. */
int hardware_color_or_own(const struct comm *parent, int level);
/* MPI_COMM_TYPE_HW_UNGUIDED. It writes in `hints`, unless that is NULL, what it split by. */
int hardware_split_unguided(struct comm *parent, int key, struct info *hints, struct comm **out);
