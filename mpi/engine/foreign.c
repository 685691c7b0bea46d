#include "mpi/engine/foreign.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/hash.h"
#include "mpi/engine/credit.h"
#include "mpi/engine/finalize_query.h"
#include "mpi/engine/request.h"
#include "transport/gpu/ipc.h"

struct foreign {
    struct request request; /* it runs `settle` at the next poll, and so outside any upcall */
    struct foreign_card card;
    int peer;
    int holds, connections; /* the latter are the holds of communicators */
    bool is_due;            /* the request is on the ready list */
    bool is_left;           /* by this process's MPI_Finalize */
    bool has_parted;        /* no new link is needed until there is a new communicator */
    /* The rest describes the current link. */
    enum { BYE_UNSENT, BYE_QUEUED, BYE_SENT } bye;
    struct queued_frame bye_frame;
    bool has_heard_bye, has_failed;
    bool is_lost; /* it failed while it was needed, so requests may still point into it */
};

static struct foreign *foreign_of(const struct engine *engine, int peer)
{
    return peer_map_get(&engine->foreign, peer);
}

/* Closing a link */

static void schedule(struct foreign *foreign)
{
    if (foreign->is_due)
        return;
    foreign->is_due = true;
    request_hold(&foreign->request);
    request_release_hold(&foreign->request);
}

static void close_link(struct foreign *foreign)
{
    struct engine *engine = foreign->request.engine;
    struct peer *peer = peer_map_get(&engine->peers, foreign->peer);
    transport_set_forget(&engine->transports, foreign->peer);
    ipc_forget(foreign->peer);
    foreign->has_parted |= foreign->bye != BYE_UNSENT || foreign->has_heard_bye || foreign->is_lost;
    foreign->bye = BYE_UNSENT;
    foreign->has_heard_bye = foreign->has_failed = foreign->is_lost = false;
    if (!peer)
        return;
    peer_drop_queue(peer);
    credit_reset(peer);
    peer->ops = NULL;
    /* A query can get no other answer now, and this one has the same meaning. */
    peer->finalize_query.answered = foreign->has_parted ? UINT32_MAX : peer->finalize_query.sent;
    if (!foreign->connections) {
        peer_map_put(&engine->peers, foreign->peer, NULL);
        free(peer);
    }
}

/* An answer closes the link at once, since the peer may soon make a new one. So this always tells
 * its caller to leave the peer alone. */
static bool send_bye(struct peer *peer, struct queued_frame *queued)
{
    struct foreign *foreign = CONTAINER_OF(queued, struct foreign, bye_frame);
    if (!peer_send(peer, &(struct frame_header){ .kind = FRAME_BYE }, NULL, 0))
        return false;
    peer_dequeue(peer, queued);
    foreign->bye = BYE_SENT;
    if (foreign->has_heard_bye)
        close_link(foreign);
    schedule(foreign);
    return false;
}

static void settle(struct request *request)
{
    struct foreign *foreign = (struct foreign *)request;
    struct engine *engine = request->engine;
    struct peer *peer = peer_map_get(&engine->peers, foreign->peer);
    bool is_needed = foreign->holds && !foreign->is_left;
    foreign->is_due = false;
    if (foreign->is_lost && foreign->connections && !foreign->is_left)
        return;
    if (foreign->has_failed || (foreign->bye == BYE_SENT && foreign->has_heard_bye)) {
        close_link(foreign);
    } else if (peer && foreign->bye == BYE_UNSENT &&
               (foreign->has_heard_bye || (!is_needed && !foreign->has_parted))) {
        foreign->bye = BYE_QUEUED;
        peer_enqueue(peer, &foreign->bye_frame, send_bye);
    }
    if (foreign->holds || foreign->bye != BYE_UNSENT)
        return;
    close_link(foreign);
    proc_table_remove(engine->procs, foreign->peer);
    peer_map_put(&engine->foreign, foreign->peer, NULL);
    free(foreign);
}

bool foreign_on_bye(struct peer *peer)
{
    struct foreign *foreign = foreign_of(peer->engine, peer->index);
    if (foreign) {
        foreign->has_heard_bye = true;
        schedule(foreign);
    }
    return foreign;
}

/* A link that has carried only a query may lead to a process that has rightly forgotten this one.
 */
bool foreign_on_failure(struct peer *peer, const char *why)
{
    struct foreign *foreign = foreign_of(peer->engine, peer->index);
    if (!foreign)
        return false;
    foreign->has_failed = true;
    if (foreign->connections && !foreign->has_heard_bye && !peer->finalize_query.is_only_use &&
        !peer->engine->user.is_finishing) {
        foreign->is_lost = true;
        transport_set_note_loss(&peer->engine->transports, peer->index, why);
    }
    schedule(foreign);
    return true;
}

bool foreign_is_closing(const struct engine *engine, int peer)
{
    const struct foreign *foreign = foreign_of(engine, peer);
    return foreign && (foreign->is_due || foreign->bye != BYE_UNSENT);
}

bool foreign_leave(struct engine *engine, int peer, uint32_t query)
{
    struct foreign *foreign = foreign_of(engine, peer);
    if (foreign && !foreign->is_left) {
        if (foreign->connections && !foreign->has_parted && !foreign->is_lost &&
            !finalize_query_ask(peer_get(engine, peer), query))
            return false;
        foreign->is_left = true;
        schedule(foreign);
    }
    return !foreign_is_closing(engine, peer);
}

void foreign_free_all(struct engine *engine)
{
    for (int peer = 0; peer < engine->foreign.capacity; peer++)
        free(foreign_of(engine, peer));
    peer_map_free(&engine->foreign);
}

/* Holding */

static void add_connection(struct foreign *foreign, int change)
{
    struct engine *engine = foreign->request.engine;
    int was_connected = foreign->connections > 0;
    foreign->connections += change;
    if (proc_is_local(engine->procs, foreign->peer))
        engine->idle_cpus -= (foreign->connections > 0) - was_connected;
    engine->is_oversubscribed = engine->idle_cpus < 0;
    if (!foreign->connections && engine->transports.loss.peer == foreign->peer)
        engine->transports.loss.report_at = 0;
}

void foreign_hold(struct engine *engine, int peer, bool connects)
{
    struct foreign *foreign = foreign_of(engine, peer);
    if (!foreign)
        return;
    foreign->holds++;
    if (!connects)
        return;
    add_connection(foreign, 1);
    if (foreign->has_parted && peer_map_get(&engine->peers, peer))
        peer_get(engine, peer)->finalize_query.answered = 0;
    foreign->has_parted = false;
}

void foreign_release(struct engine *engine, int peer, bool connects)
{
    struct foreign *foreign = foreign_of(engine, peer);
    if (foreign && connects)
        add_connection(foreign, -1);
    if (foreign && (--foreign->holds == 0 || foreign->is_lost))
        schedule(foreign);
}

/* Meeting */

/* Sharing memory takes one kernel, one namespace of abstract sockets and one user. The name tells
 * apart machines that were restored from one snapshot. Without /proc, each process is a host. */
uint64_t foreign_host_key(void)
{
    struct buffer facts = { 0 };
    struct stat network = { 0 }, users = { 0 };
    char name[256] = "";
    bool is_known = buffer_read_file(&facts, "/proc/sys/kernel/random/boot_id", 64) == 0 &&
                    stat("/proc/self/ns/net", &network) == 0;
    (void)stat("/proc/self/ns/user", &users); /* a kernel may have no such namespaces */
    (void)gethostname(name, sizeof name - 1); /* the other facts nearly always suffice */
    buffer_printf(&facts, "%ju %ju %u %s %d", (uintmax_t)network.st_ino, (uintmax_t)users.st_ino,
                  geteuid(), name, is_known ? 0 : getpid());
    uint64_t key = hash_fnv1a_64(buffer_bytes(&facts), buffer_length(&facts));
    buffer_free(&facts);
    return key | 1;
}

int foreign_meet(struct engine *engine, const struct foreign_card *card, struct cause *cause)
{
    static const struct request_kind kind = { .advance = settle };
    const struct foreign_card *own = &engine->card;
    struct proc_table *procs = engine->procs;
    int peer = proc_table_find(procs, card->name);
    struct foreign *foreign = peer == PROC_UNKNOWN ? NULL : foreign_of(engine, peer);
    bool is_of_this_job = card->name.job == own->name.job;
    bool is_local = card->host_key == own->host_key;
    if ((is_of_this_job || foreign) && card->job_key != (foreign ? &foreign->card : own)->job_key)
        return cause_set(cause, -EEXIST, "two jobs have the id %u; start one of them again",
                         card->name.job);
    if (card->name.rank < 0 || (is_of_this_job && peer == PROC_UNKNOWN) ||
        card->tcp.length > sizeof card->tcp.bytes || card->shm.length > sizeof card->shm.bytes)
        return cause_set(cause, -EPROTO, "the other group has sent a malformed address");
    if (!is_of_this_job && !(is_local && card->shm.length && own->shm.length) &&
        !(card->tcp.length && own->tcp.length))
        return cause_set(cause, -EINVAL,
                         "the settings pml and btl of %s job leave no way to rank %d of another "
                         "job; jobs use shared memory or TCP, so allow pml ob1 and btl tcp",
                         own->allows_tcp ? "the other" : "this", card->name.rank);
    if (peer == PROC_UNKNOWN) {
        peer = proc_table_add(procs, card->name, is_local ? proc_host_of(procs, procs->self) : -1);
        foreign = request_create(engine, sizeof *foreign, &kind, NULL);
        foreign->peer = peer;
        peer_map_put(&engine->foreign, peer, foreign);
    }
    procs->host_keys[peer] = card->host_key;
    procs->procs[peer].gpu_driver = card->has_gpu_driver ? PROC_GPU_PRESENT : PROC_GPU_ABSENT;
    if (foreign) {
        foreign->card = *card;
        foreign->holds++;
    }
    return peer;
}

int foreign_address(const struct engine *engine, const char *name, int peer,
                    struct transport_address *out)
{
    const struct foreign_card *card = &((struct foreign *)engine->foreign.items[peer])->card;
    bool is_tcp = strcmp(name, "tcp") == 0;
    out->length = is_tcp ? card->tcp.length : strcmp(name, "shm") == 0 ? card->shm.length : 0;
    memcpy(out->bytes, is_tcp ? card->tcp.bytes : card->shm.bytes, out->length);
    return out->length ? 0 : -ENOENT;
}
