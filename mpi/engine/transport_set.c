#include "mpi/engine/transport_set.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "common/settings.h"
#include "mpi/core/error.h"
#include "mpi/core/runtime.h"

enum { BLAME_MARGIN_SECONDS = 2, FAIR_TURN = 16 };

/* How often TCP is polled while it only stands by for hosts that lack the fabric. */
#define STANDBY_NS 50000

static struct transport_user user;
static struct selection selection;
static const struct transport *polled[TRANSPORT_SET_MAX];
static int polled_count;
static bool last_stands_by;
static bool departures_expected;
static struct {
    int64_t blame_at; /* 0 while no peer is lost */
    bool is_reported;
    int peer;
    struct cause cause;
} loss;

const struct transport *transport_set_choose(int peer)
{
    const struct transport *transport = selection_choose(&selection, peer);
    if (!transport) {
        message("rank %d has not opened the same fabric and provider, and the settings pml and btl "
                "leave no other way to it",
                peer);
        runtime_end_job(MPI_ERR_OTHER);
    }
    last_stands_by = last_stands_by && transport != polled[polled_count - 1];
    return transport;
}

bool transport_set_peer_has_gpu_driver(int peer)
{
    return selection_peer_has_gpu_driver(&selection, peer);
}

bool transport_set_take_gpu_memory(void)
{
    bool takes = false;
    for (int i = 0; i < selection.count; i++)
        takes |= selection.open[i]->takes_gpu_memory && selection.open[i]->takes_gpu_memory();
    return takes;
}

/* A lost peer has usually died, and the launcher then ends the job and blames the right rank. But
 * a wrapper may put that off, and this rank may be using its grace period. So it complains only if
 * it outlasts that. */
void transport_set_note_loss(int peer, const char *why)
{
    if (peer == user.rank) {
        message("%s", why);
        runtime_end_job(MPI_ERR_OTHER);
    }
    if (departures_expected || loss.blame_at)
        return;
    long delay = setting_number(SETTING_GRACE) + BLAME_MARGIN_SECONDS;
    loss.blame_at = now_ns() + delay * NS_PER_SECOND;
    loss.peer = peer;
    cause_set(&loss.cause, 0, "%s", why);
}

int transport_set_check_losses(void)
{
    if (!loss.blame_at || loss.is_reported)
        return -1;
    int64_t left = loss.blame_at - now_ns();
    if (left > 0)
        return (int)(left / NS_PER_MS + 1);
    if ((loss.is_reported =
             pmi_client_report_error(ERROR_REPORT_UNREACHABLE, loss.peer, loss.cause.text)))
        return -1;
    message("cannot reach rank %d: %s", loss.peer, loss.cause.text);
    runtime_end_job(ERROR_REPORT_STATUS);
}

int transport_set_open(const struct pmi_job *job, const struct transport_user *upcalls,
                       struct cause *cause)
{
    user = *upcalls;
    user.rank = job->rank;
    user.size = job->size;
    user.host_of = job->host_of;
    int rc = selection_open(&user, &selection, cause);
    if (rc < 0)
        return rc;
    if (job->size > 1 &&
        ((rc = pmi_client_fence_begin()) < 0 || (rc = pmi_client_fence_end(true)) < 0))
        return cause_set(cause, rc, "cannot exchange addresses through the launcher: %s",
                         strerror(-rc));
    for (int i = 0; i < selection.count; i++) {
        const struct transport *transport = selection.open[i];
        struct cause fault;
        if (transport->start && (rc = transport->start(&fault)) < 0)
            return cause_set(cause, rc, "%s transport: %s", transport->name, fault.text);
        last_stands_by = polled_count && polled[polled_count - 1]->agrees;
        if (transport->progress)
            polled[polled_count++] = transport;
    }
    if (job->rank == 0 && setting_is_on(SETTING_REPORT_TRANSPORTS))
        selection_report(&selection);
    return 0;
}

bool transport_set_need_draining(void)
{
    return selection.may_drain;
}

bool transport_set_drain(void)
{
    bool is_drained = true;
    for (int i = 0; i < selection.count; i++)
        is_drained &= !selection.open[i]->drain || selection.open[i]->drain();
    return is_drained;
}

void transport_set_close(void)
{
    for (int i = 0; i < selection.count; i++)
        selection.open[i]->close();
    polled_count = 0;
    departures_expected = false;
}

void transport_set_expect_departures(void)
{
    departures_expected = true;
}

static bool is_turn_of_standby(void)
{
    static int64_t next_turn;
    int64_t now = now_ns();
    if (now < next_turn)
        return false;
    next_turn = now + STANDBY_NS;
    return true;
}

/* Stops at the first that had work, to spare shared memory a network's system call. Now and then
 * all get a turn, so that none can starve. */
bool transport_set_progress(void)
{
    static unsigned calls;
    bool moved = false, everyone = ++calls % FAIR_TURN == 0;
    int count = polled_count;
    if (UNLIKELY(last_stands_by) && !(everyone = is_turn_of_standby() || everyone))
        count--;
    for (int i = 0; i < count && (everyone || !moved); i++)
        moved |= polled[i]->progress();
    return moved;
}

int transport_set_arm(struct pollfd out[TRANSPORT_SET_MAX], int *milliseconds)
{
    int most = *milliseconds < 0 ? INT_MAX : *milliseconds;
    for (int i = 0; i < polled_count; i++) {
        int fd = polled[i]->arm(&most);
        if (fd < 0)
            return fd;
        out[i] = (struct pollfd){ .fd = fd == TRANSPORT_NO_DESCRIPTOR ? -1 : fd, .events = POLLIN };
    }
    *milliseconds = most == INT_MAX ? -1 : most;
    return polled_count;
}
