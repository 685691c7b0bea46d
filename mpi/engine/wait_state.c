#include "mpi/engine/wait_state.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/buffer.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/finalize_query.h"
#include "mpi/engine/protocol.h"

#define LOOK_EVERY_NS (100 * NS_PER_MS)
/* Asking may take a connection that the job would not otherwise make. */
#define ASK_AFTER_NS NS_PER_SECOND

/* Of the requests of an MPI_Waitall. Each look goes through all unmatched messages. */
enum { MOST_LOOKED_AT = 32 };

/* A message that a wait cannot end without. */
struct need {
    bool exists, is_receive;
    struct envelope envelope;
    int peer; /* or WAIT_NO_PEER */
    const struct comm *comm;
    int finalized_peer; /* which shows that it cannot come; or WAIT_NO_PEER */
};

struct search {
    const struct wait_state *state;
    const struct request *request; /* NULL for sends */
    const struct comm *comm;
    struct need found;
};

static const struct comm *as_comm(const struct object *owner)
{
    return owner && owner->kind == HANDLE_COMM ? (const struct comm *)owner : NULL;
}

static bool is_between_two(const struct envelope *envelope)
{
    return envelope->context % SUBCONTEXTS == SUBCONTEXT_P2P ||
           envelope->context % SUBCONTEXTS == SUBCONTEXT_PARTITIONED;
}

static bool has_finalized(int peer, const struct wait_state *state)
{
    return state->question && peer != runtime_job.rank && finalize_query_ask(peer, state->question);
}

static bool other_threads_may_call(void)
{
    struct stat tasks; /* a link for each thread, and two more */
    return runtime_allows_threads() && (stat("/proc/self/task", &tasks) < 0 || tasks.st_nlink != 3);
}

/* Asks one rank at a time. Returns the last of them if all have finalized. */
static int last_to_finalize(const struct team *senders, const struct wait_state *state)
{
    int last = WAIT_NO_PEER;
    for (int i = 0; i < senders->size; i++) {
        int peer = senders->members[i].peer;
        if (peer == runtime_job.rank ? other_threads_may_call() : !has_finalized(peer, state))
            return WAIT_NO_PEER;
        last = peer == runtime_job.rank ? last : peer;
    }
    return last;
}

static int sender_of(const struct envelope *wanted, const struct comm *comm)
{
    if (!is_between_two(wanted))
        return wanted->source;
    return comm && wanted->source != MPI_ANY_SOURCE ? comm->remote.members[wanted->source].peer
                                                    : WAIT_NO_PEER;
}

/* Keeps the first need, unless a later one is hopeless. */
static void consider(struct search *search, const struct envelope *envelope, bool is_receive,
                     int peer)
{
    struct need need = { true, is_receive, *envelope, peer, search->comm, WAIT_NO_PEER };
    if (search->found.exists && search->found.finalized_peer != WAIT_NO_PEER)
        return;
    if (peer != WAIT_NO_PEER && has_finalized(peer, search->state))
        need.finalized_peer = peer;
    else if (peer == WAIT_NO_PEER && need.comm)
        need.finalized_peer = last_to_finalize(&need.comm->remote, search->state);
    if (!search->found.exists || need.finalized_peer != WAIT_NO_PEER)
        search->found = need;
}

static void consider_request(const struct p2p_request *req, void *context)
{
    struct search *search = context;
    const struct request *parent = &req->request;
    while (parent != search->request && parent->parent)
        parent = parent->parent;
    const struct envelope *envelope = &req->match.envelope;
    bool is_awaited_send =
        !req->is_receive && (search->state->sends == ALL_SENDS || req->request.abandoned);
    if (search->request ? parent == search->request : is_awaited_send)
        consider(search, envelope, req->is_receive,
                 req->is_receive ? sender_of(envelope, search->comm) : req->peer);
}

static struct need need_of_request(const struct wait_state *state, const struct request *request,
                                   const struct object *owner)
{
    struct search search = { state, request, as_comm(owner), { .finalized_peer = WAIT_NO_PEER } };
    protocol_each_unmatched(consider_request, &search);
    return search.found;
}

/* Another thread may cancel a receive that the program holds. */
static struct need need_of_handle(const struct wait_state *state, const struct request *request)
{
    struct need need = need_of_request(state, request, request->owner);
    if (need.finalized_peer != WAIT_NO_PEER && need.is_receive && is_between_two(&need.envelope) &&
        other_threads_may_call())
        need.finalized_peer = WAIT_NO_PEER;
    return need;
}

/* Returns the first that settles whether the wait is hopeless, or else the first of all. */
static struct need need_of_handles(const struct wait_state *state)
{
    struct need first = { .finalized_peer = WAIT_NO_PEER };
    for (int i = 0, seen = 0; i < state->count && (!state->needs_all || seen < MOST_LOOKED_AT);
         i++) {
        const struct request *request = handle_find(state->handles[i], HANDLE_REQUEST);
        if (!request || request->inactive || request->done)
            continue;
        struct need need = need_of_handle(state, request);
        if ((need.finalized_peer != WAIT_NO_PEER) == state->needs_all)
            return need;
        first = seen++ ? first : need;
    }
    return first;
}

static struct need need_of(const struct wait_state *state)
{
    if (state->request || state->sends)
        return need_of_request(state, state->request, state->owner);
    if (!state->probed)
        return need_of_handles(state);
    struct search search = { state, .comm = as_comm(state->owner) };
    consider(&search, state->probed, true, sender_of(state->probed, search.comm));
    return search.found;
}

static void name_comm(const struct comm *comm, struct buffer *out)
{
    if (comm && comm->object.name && *comm->object.name)
        buffer_printf(out, ", on %s", comm->object.name);
    else if (comm)
        buffer_printf(out, ", on a communicator of %d ranks", comm->local.size);
}

/* A collective's own peers and tags would only keep ranks in the same call from looking alike. */
static struct wait_text describe(const struct wait_state *state, const struct need *need)
{
    bool has_peer = need->exists && is_between_two(&need->envelope);
    struct wait_text text = { .peer = has_peer ? need->peer : WAIT_NO_PEER };
    const char *direction = !has_peer ? "" : need->is_receive ? " to receive from" : " to send to";
    snprintf(text.before, sizeof text.before, "%s%s", runtime_call, direction);
    struct buffer after = { 0 };
    bool is_internal = need->comm && !need->comm->object.handle; /* as a window's is */
    if (has_peer && need->peer == WAIT_NO_PEER)
        buffer_printf(&after, " any rank");
    if (has_peer && need->envelope.tag == MPI_ANY_TAG)
        buffer_printf(&after, ", any tag");
    else if (has_peer && need->envelope.context % SUBCONTEXTS == SUBCONTEXT_P2P && !is_internal)
        buffer_printf(&after, ", tag %d", need->envelope.tag);
    name_comm(need->exists ? need->comm : as_comm(state->owner), &after);
    snprintf(text.after, sizeof text.after, "%s", buffer_bytes(&after));
    buffer_free(&after);
    return text;
}

static _Noreturn void give_up(const struct wait_text *text, int finalized_peer)
{
    struct cause wait;
    cause_set(&wait, 0, "%s%s%s", text->before, text->peer == WAIT_NO_PEER ? "" : " it",
              text->after);
    fflush(NULL); /* before the launcher ends this rank */
    if (!pmi_client_report_error(ERROR_REPORT_FINALIZED, finalized_peer, wait.text))
        message("rank %d called MPI_Finalize while this one was waiting in %s", finalized_peer,
                wait.text);
    runtime_end_job(ERROR_REPORT_STATUS);
}

static void set_state(enum wait_table_state state)
{
    if (runtime_job.wait_table)
        atomic_store_explicit(&runtime_job.wait_table->state, state, memory_order_release);
}

COLD static void look(struct wait_state *state, int64_t now)
{
    static uint32_t questions;
    if (!state->question && now - state->since >= ASK_AFTER_NS)
        state->question = ++questions;
    struct need need = need_of(state);
    struct wait_text text = describe(state, &need);
    if (need.finalized_peer != WAIT_NO_PEER)
        give_up(&text, need.finalized_peer);
    if (runtime_job.wait_table)
        runtime_job.wait_table->wait = text;
    state->is_shown = true;
    set_state(WAIT_STATE_WAITING);
}

int wait_state_before_rest(struct wait_state *state)
{
    int64_t now = now_ns();
    if (!state->since) {
        state->since = now;
        state->next_look = now + LOOK_EVERY_NS;
    }
    int64_t wake_at = state->next_look;
    if (now >= state->next_look) {
        look(state, now);
        state->next_look = now + LOOK_EVERY_NS;
        /* After that only a frame can bring news, or else the end of another thread. */
        wake_at = (runtime_allows_threads() && state->question ? now : state->since) + ASK_AFTER_NS;
    }
    return wake_at > now ? (int)((wake_at - now) / NS_PER_MS + 1) : -1;
}

void wait_state_show_again(void)
{
    set_state(WAIT_STATE_WAITING);
}

void wait_state_hide(void)
{
    set_state(WAIT_STATE_RUNNING);
}

void wait_state_show_call(void)
{
    if (runtime_job.wait_table)
        runtime_job.wait_table->wait = describe(&(struct wait_state){ 0 }, &(struct need){ 0 });
    set_state(WAIT_STATE_WAITING);
}

void wait_state_note_poll(void)
{
    static const char *shown;
    struct wait_table_entry *wait_table = runtime_job.wait_table;
    struct timespec now;
    if (!wait_table || clock_gettime(CLOCK_MONOTONIC_COARSE, &now) < 0)
        return;
    if (shown != runtime_call)
        memccpy(wait_table->polling_call, shown = runtime_call, '\0',
                sizeof wait_table->polling_call);
    atomic_store_explicit(&wait_table->polled_at, now.tv_sec * NS_PER_SECOND + now.tv_nsec,
                          memory_order_relaxed);
}
