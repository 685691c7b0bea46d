#include "common/cpus.h"

#include <sched.h>
#include <unistd.h>

#include "common/cgroup.h"

enum { MOST_CPUS = 8192 };

int cpus_usable(void)
{
    cpu_set_t mask[MOST_CPUS / CPU_SETSIZE];
    int cpus = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask)
                                                            : (int)sysconf(_SC_NPROCESSORS_ONLN);
    int quota = cgroup_cpu_quota(NULL);
    cpus = quota < cpus ? quota : cpus;
    return cpus > 0 ? cpus : 1;
}
