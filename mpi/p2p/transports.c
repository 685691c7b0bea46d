#include "mpi/p2p/transports.h"

#include <errno.h>
#include <string.h>

#include "common/settings.h"
#include "common/text.h"
#include "mpi/core/error.h"
#include "mpi/core/runtime.h"

enum { BLAME_MARGIN_SECONDS = 2, FAIR_TURN = 16 };

/* In order of preference. */
static const struct transport *const known[] = { &self_transport, &shm_transport, &tcp_transport };

_Static_assert(COUNT_OF(known) == TRANSPORTS_MOST, "every transport can be slept on");
_Static_assert(sizeof((struct transport_address){ 0 }.bytes) <= PMI_MAX_BLOB, "an address fits");

static struct transport_user user;
static bool allowed[COUNT_OF(known)], in_use[COUNT_OF(known)];
static const struct transport *polled[COUNT_OF(known)];
static int polled_count;
static bool departures_expected;
static struct {
    int64_t blame_at; /* 0 while no peer is lost */
    bool is_reported;
    int peer;
    struct cause cause;
} loss;

/* Open MPI's lists: empty allows everything, "a,b" only those, and "^a,b" all but those. */
static bool list_allows(const char *list, const char *names)
{
    bool excludes = *list == '^', listed = false;
    struct strings words = { 0 };
    strings_add_words(&words, names, " ");
    for (size_t i = 0; i < words.count; i++)
        listed |= text_has_word(list + excludes, words.items[i]);
    strings_free(&words);
    return !*list || listed != excludes;
}

static int first_to_reach(int peer)
{
    for (int i = 0; i < (int)COUNT_OF(known); i++)
        if (allowed[i] && known[i]->reaches(&user, peer))
            return i;
    return -1;
}

const struct transport *transports_choose(int peer)
{
    int choice = first_to_reach(peer); /* transports_open has made sure of one */
    return choice < 0 ? NULL : known[choice];
}

static int select_transports(struct cause *cause)
{
    const char *pml = setting_text(SETTING_PML), *btl = setting_text(SETTING_BTL);
    if (!list_allows(pml, "ob1"))
        return cause_set(cause, -EINVAL, "the setting pml is '%s', but ob1 is the only pml here",
                         pml);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        allowed[i] = !known[i]->btl_names || list_allows(btl, known[i]->btl_names);
    for (int peer = 0; peer < user.size; peer++) {
        int choice = first_to_reach(peer);
        if (choice < 0)
            return cause_set(cause, -EINVAL,
                             "the setting btl is '%s', which leaves no way to reach rank %d; "
                             "allow tcp",
                             btl, peer);
        in_use[choice] = true;
    }
    return 0;
}

static int fetch_address(const char *name, int peer, struct transport_address *out)
{
    int length = pmi_client_get(name, peer, out->bytes, sizeof out->bytes);
    if (length < 0)
        return length;
    out->length = (size_t)length;
    return 0;
}

/* A lost peer has usually died, and the launcher then ends the job and blames the right rank. But
 * a wrapper may put that off, and this rank may be using its grace period. So it complains only if
 * it outlasts that. */
void transports_note_loss(int peer, const char *why)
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

int transports_check_losses(void)
{
    if (!loss.blame_at || loss.is_reported)
        return -1;
    int64_t left = loss.blame_at - now_ns();
    if (left > 0)
        return (int)(left / NS_PER_MS + 1);
    if ((loss.is_reported = pmi_client_complain(COMPLAINT_UNREACHABLE, loss.peer, loss.cause.text)))
        return -1;
    message("cannot reach rank %d: %s", loss.peer, loss.cause.text);
    runtime_end_job(COMPLAINT_STATUS);
}

static int launcher_lost(struct cause *cause, int rc)
{
    return cause_set(cause, rc, "cannot exchange addresses through the launcher: %s",
                     strerror(-rc));
}

static int transport_failed(struct cause *cause, int rc, const struct transport *transport)
{
    struct cause own = *cause;
    return cause_set(cause, rc, "%s transport: %s", transport->name, own.text);
}

static int open_one(const struct transport *transport, struct cause *cause)
{
    struct transport_address address;
    int rc = transport->open(&user, &address, cause);
    if (rc < 0)
        return transport_failed(cause, rc, transport);
    if (address.length && (rc = pmi_client_put(transport->name, address.bytes, address.length)) < 0)
        return launcher_lost(cause, rc);
    if (transport->progress)
        polled[polled_count++] = transport;
    return 0;
}

int transports_open(const struct pmi_job *job, const struct transport_user *upcalls,
                    struct cause *cause)
{
    user = *upcalls;
    user.rank = job->rank;
    user.size = job->size;
    user.host_of = job->host_of;
    user.address_of = fetch_address;
    int rc = select_transports(cause);
    for (size_t i = 0; i < COUNT_OF(known) && rc == 0; i++)
        if (in_use[i])
            rc = open_one(known[i], cause);
    if (rc < 0 || job->size == 1)
        return rc;
    if ((rc = pmi_client_fence_begin()) < 0 || (rc = pmi_client_fence_end(true)) < 0)
        return launcher_lost(cause, rc);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (in_use[i] && known[i]->start && (rc = known[i]->start(cause)) < 0)
            return transport_failed(cause, rc, known[i]);
    return 0;
}

void transports_close(void)
{
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (in_use[i])
            known[i]->close();
    polled_count = 0;
    departures_expected = false;
}

void transports_expect_departures(void)
{
    departures_expected = true;
}

/* Stops at the first that had work, to spare shared memory a network's system call. Now and then
 * all get a turn, so that none can starve. */
bool transports_progress(void)
{
    static unsigned calls;
    bool moved = false, everyone = ++calls % FAIR_TURN == 0;
    for (int i = 0; i < polled_count && (everyone || !moved); i++)
        moved |= polled[i]->progress();
    return moved;
}

int transports_arm(struct pollfd out[TRANSPORTS_MOST])
{
    for (int i = 0; i < polled_count; i++) {
        int fd = polled[i]->arm();
        if (fd < 0)
            return fd;
        out[i] = (struct pollfd){ .fd = fd, .events = POLLIN };
    }
    return polled_count;
}
