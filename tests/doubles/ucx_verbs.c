/* ucx_verbs.c - gives the real libucp the wake-ups that it has on a plain verbs device.
 * There, arming asks for an event at the next completion, and what has arrived already raises none.
 * The calls that are not here are found in libucp, which this is linked with. */
#include <dlfcn.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <ucp/api/ucp.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum { RACE_MS = 2 }; /* how long arming takes, so that a reply usually arrives just before it */

static int real_fd, own_fd;
static bool is_armed;

static void control(int operation, bool passes_events)
{
    struct epoll_event event = { .events = passes_events ? EPOLLIN : 0 };
    if (epoll_ctl(own_fd, operation, real_fd, &event) < 0)
        abort();
}

ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd)
{
    ucs_status_t status = REAL(ucp_worker_get_efd)(worker, &real_fd);
    *fd = own_fd = epoll_create1(EPOLL_CLOEXEC);
    control(EPOLL_CTL_ADD, true);
    return status;
}

ucs_status_t ucp_worker_arm(ucp_worker_h worker)
{
    ucs_status_t status = REAL(ucp_worker_arm)(worker);
    if (status)
        return status;
    struct pollfd watched = { .fd = real_fd, .events = POLLIN };
    bool has_arrived = poll(&watched, 1, is_armed ? 0 : RACE_MS) > 0;
    if (has_arrived && is_armed) { /* it raised an event, which disarms the queue */
        is_armed = false;
        return UCS_ERR_BUSY;
    }
    control(EPOLL_CTL_MOD, !has_arrived);
    is_armed = true;
    return UCS_OK;
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    unsigned count = REAL(ucp_worker_progress)(worker);
    is_armed &= !count;
    control(EPOLL_CTL_MOD, true);
    return count;
}
