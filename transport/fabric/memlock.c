#include "transport/fabric/memlock.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* UCX pins about 70 MiB of buffers for a device, and so does EFA. Both can be configured to use
 * less. libfabric reports a shortage, but UCX prints errors and retries for ever. */
enum { USUAL_BYTES = 128 << 20, LEAST_BYTES = 8 << 20 };

int memlock_raise(bool may_try_less, struct cause *cause)
{
    size_t needed = may_try_less ? LEAST_BYTES : USUAL_BYTES;
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
        return cause_from_errno(cause, "getrlimit");
    struct rlimit raised = { limit.rlim_max, limit.rlim_max };
    if (setrlimit(RLIMIT_MEMLOCK, &raised) == 0)
        limit = raised;
    if (limit.rlim_cur >= needed)
        return 0;
    /* CAP_IPC_LOCK lifts the limit, but not in a user namespace, so the kernel is asked. A mapping
     * that allows no access takes no memory. */
    void *trial = mmap(NULL, needed, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
    if (trial != MAP_FAILED)
        return munmap(trial, needed) < 0 ? cause_from_errno(cause, "munmap") : 0;
    return cause_set(cause, -ENOMEM,
                     "ulimit -l allows only %llu KiB of locked memory, which is too little for "
                     "RDMA; make it unlimited",
                     (unsigned long long)limit.rlim_cur >> 10);
}
