/* yield.c - preloaded into ranks that run on Debian's MPICH, which spins even when ranks outnumber
 * cores. A message would then take a whole time slice, and a test of one second many minutes. */
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker);

unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*progress)(void *worker);
    if (!progress)
        progress = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = progress(worker);
    if (events == 0)
        sched_yield();
    return events;
}
