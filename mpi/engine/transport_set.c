#include "mpi/engine/transport_set.h"

#include <errno.h>
#include <limits.h>

#include "common/settings.h"
#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/core/runtime.h"

enum {
    REPORT_MARGIN_SECONDS = 2,
    LOSS_NOT_TIMED = -1, /* the program has not been in MPI since */
    POLL_ALL_EVERY = 16,
    STANDBY_POLL_NS = 50000,
    /* Another thread's request to the launcher may read the word that a sleep is waiting for. */
    ADDRESS_SLEEP_MS = 500,
};

int transport_set_add(struct transport_set *set, const struct transport_ops *ops,
                      struct transport_address *address, struct cause *cause)
{
    ASSERT(set->count < TRANSPORT_SET_MAX);
    struct cause fault;
    address->length = 0;
    int rc = ops->create(set->user, &set->open[set->count], address, &fault);
    if (rc < 0)
        return cause_set(cause, rc, "%s transport: %s", ops->name, fault.text);
    set->count++;
    return 0;
}

int transport_set_start(struct transport_set *set, struct cause *cause)
{
    for (int i = 0; i < set->count; i++) {
        struct transport *transport = set->open[i];
        struct cause fault;
        int rc = transport->ops->start ? transport->ops->start(transport, &fault) : 0;
        if (rc < 0)
            return cause_set(cause, rc, "%s transport: %s", transport->ops->name, fault.text);
        set->last_stands_by = i > 0 && set->open[i - 1]->ops->fabric.agrees;
        if (transport->ops->progress.poll)
            set->polled[set->polled_count++] = transport;
    }
    return 0;
}

int transport_set_add_late(struct transport_set *set, const struct transport_ops *ops,
                           struct transport_address *address, struct cause *cause)
{
    int rc = transport_set_add(set, ops, address, cause);
    if (rc < 0)
        return rc;
    set->polled[set->polled_count++] = set->open[set->count - 1];
    /* One for this host goes just after self, and so TCP stays last. */
    for (int i = set->count - 1; ops->is_local && i > 1; i--) {
        SWAP(set->open[i], set->open[i - 1]);
        SWAP(set->polled[i - 1], set->polled[i - 2]);
    }
    return 0;
}

void transport_set_forget(struct transport_set *set, int peer)
{
    for (int i = 0; i < set->count; i++)
        if (set->open[i]->ops->forget)
            set->open[i]->ops->forget(set->open[i], peer);
}

bool transport_set_drain(struct transport_set *set)
{
    bool is_drained = true;
    for (int i = 0; i < set->count; i++)
        is_drained &= !set->open[i]->ops->drain || set->open[i]->ops->drain(set->open[i]);
    return is_drained;
}

void transport_set_close(struct transport_set *set)
{
    for (int i = 0; i < set->count; i++)
        set->open[i]->ops->destroy(set->open[i]);
    set->count = set->polled_count = 0;
}

/* Choosing */

static void *connect_later(struct transport *transport, int peer)
{
    return NULL;
}

static int send_later(void *link, const void *header, const void *payload, size_t length)
{
    return -EAGAIN;
}

/* Messages are queued by these limits, so every transport between hosts must have the same. */
static const struct transport_ops undecided_ops = {
    .name = "undecided",
    .frames = { TRANSPORT_MAX_FRAME, TRANSPORT_MAX_FRAME, connect_later, .send = send_later },
};
static struct transport undecided = { &undecided_ops };

struct transport *transport_set_find(const struct transport_set *set, int peer)
{
    for (int i = 0; i < set->count; i++) {
        const struct transport_ops *ops = set->open[i]->ops;
        struct transport_address address;
        bool needs_address =
            ops->fabric.agrees || (ops->forget && proc_is_foreign(set->user->procs, peer));
        int rc = needs_address ? set->user->address_of(set->user, ops->name, peer, &address) : 0;
        if (rc == -EAGAIN)
            return &undecided;
        if (rc == 0 && (ops->fabric.agrees ? ops->fabric.agrees(set->open[i], &address)
                                           : !ops->reaches || ops->reaches(set->user->procs, peer)))
            return set->open[i];
    }
    return NULL;
}

struct transport *transport_set_choose(struct transport_set *set, int peer)
{
    struct transport *transport = transport_set_find(set, peer);
    if (!transport)
        message_abort(
            MPI_ERR_OTHER,
            "%s has not opened the same fabric and provider, and the settings pml and btl "
            "leave no other way to it",
            proc_label_of(set->user->procs, peer).text);
    if (set->last_stands_by && transport == set->polled[set->polled_count - 1])
        set->last_stands_by = false;
    return transport;
}

bool transport_set_takes_gpu_memory(const struct transport_set *set)
{
    for (int i = 0; i < set->count; i++)
        if (set->open[i]->ops->gpu.takes_memory &&
            set->open[i]->ops->gpu.takes_memory(set->open[i]))
            return true;
    return false;
}

/* Polling */

static bool is_standby_due(struct transport_set *set)
{
    int64_t now = now_ns();
    if (now < set->standby_poll_at)
        return false;
    set->standby_poll_at = now + STANDBY_POLL_NS;
    return true;
}

/* Stops at the first transport that had work, so that a message in shared memory does not wait for
 * the network's system call. Now and then all are polled, so that none can starve. */
bool transport_set_poll(struct transport_set *set)
{
    bool moved = false, polls_all = ++set->polls % POLL_ALL_EVERY == 0;
    int count = set->polled_count;
    if (UNLIKELY(set->last_stands_by) && !(polls_all = is_standby_due(set) || polls_all))
        count--;
    for (int i = 0; i < count && (polls_all || !moved); i++)
        moved |= set->polled[i]->ops->progress.poll(set->polled[i]);
    return moved;
}

int transport_set_arm(struct transport_set *set, struct pollfd out[TRANSPORT_SET_MAX],
                      int *milliseconds)
{
    int most = *milliseconds < 0 ? INT_MAX : *milliseconds;
    for (int i = 0; i < set->polled_count; i++) {
        int fd = set->polled[i]->ops->progress.arm(set->polled[i], &most);
        if (fd < 0) {
            /* A last look at the outboxes may have completed other threads' receives. */
            lock_wake_sleepers();
            return fd;
        }
        out[i] = (struct pollfd){ .fd = fd == TRANSPORT_NO_DESCRIPTOR ? -1 : fd, .events = POLLIN };
    }
    int count = set->polled_count; /* There is room for one more, since self is never polled. */
    if (UNLIKELY(set->awaiting_address.first)) {
        out[count++] = (struct pollfd){ .fd = set->launcher_fd, .events = POLLIN };
        most = most < ADDRESS_SLEEP_MS ? most : ADDRESS_SLEEP_MS;
    }
    *milliseconds = most == INT_MAX ? -1 : most;
    return count;
}

/* Lost peers */

static int64_t time_to_report(void)
{
    return now_ns() + (setting_number(SETTING_GRACE) + REPORT_MARGIN_SECONDS) * NS_PER_SECOND;
}

/* A lost peer has usually died. The launcher then ends the job and names that rank, which is the
 * better report. But a wrapper script may delay it, and this rank may then be using its grace
 * period to save its work. So this rank reports the loss only if it is still alive after that. */
void transport_set_note_loss(struct transport_set *set, int peer, const char *why)
{
    if (peer == set->user->procs->self)
        message_abort(MPI_ERR_OTHER, "%s", why);
    if (set->peers_may_exit || set->loss.report_at)
        return;
    set->loss.report_at = set->user->program_is_away ? LOSS_NOT_TIMED : time_to_report();
    set->loss.peer = peer;
    cause_set(&set->loss.cause, 0, "%s", why);
}

int transport_set_check_loss(struct transport_set *set)
{
    if (!set->loss.report_at || set->loss.is_reported || set->peers_may_exit)
        return -1;
    if (set->loss.report_at == LOSS_NOT_TIMED)
        set->loss.report_at = time_to_report();
    int64_t left = set->loss.report_at - now_ns();
    if (left > 0)
        return (int)(left / NS_PER_MS + 1);
    const struct proc_table *procs = set->user->procs;
    int peer = set->loss.peer; /* the launcher would take a foreign one for a rank of this job */
    set->loss.is_reported =
        !proc_is_foreign(procs, peer) &&
        pmi_client_report_error(ERROR_REPORT_UNREACHABLE, peer, set->loss.cause.text);
    if (set->loss.is_reported)
        return -1;
    message_abort(ERROR_REPORT_STATUS, "cannot reach %s: %s", proc_label_of(procs, peer).text,
                  set->loss.cause.text);
}
