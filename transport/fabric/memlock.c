#include "transport/fabric/memlock.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { LEAST_BYTES = 8 << 20 }; /* Linux's default since 5.16, with which UCX works */

int memlock_raise(struct cause *cause)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
        return cause_from_errno(cause, "getrlimit");
    struct rlimit raised = { limit.rlim_max, limit.rlim_max };
    if (setrlimit(RLIMIT_MEMLOCK, &raised) == 0)
        limit = raised;
    if (limit.rlim_cur >= LEAST_BYTES)
        return 0;
    /* CAP_IPC_LOCK lifts the limit, but not in a user namespace, so the kernel is asked. A mapping
     * that allows no access takes no memory. */
    void *trial =
        mmap(NULL, LEAST_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
    if (trial != MAP_FAILED)
        return munmap(trial, LEAST_BYTES) < 0 ? cause_from_errno(cause, "munmap") : 0;
    return cause_set(cause, -ENOMEM,
                     "ulimit -l allows only %llu KiB of locked memory, and RDMA needs at least %d; "
                     "make it unlimited",
                     (unsigned long long)limit.rlim_cur >> 10, LEAST_BYTES >> 10);
}
