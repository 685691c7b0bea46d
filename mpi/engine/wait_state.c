#include "mpi/engine/wait_state.h"

#include <stdio.h>
#include <string.h>

#include "common/buffer.h"
#include "common/fatal.h"
#include "common/procfs.h"
#include "mpi/core/lock.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/finalize_query.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/quiescence.h"

#define CHECK_EVERY_NS (100 * NS_PER_MS)
/* A query may take a connection that the job would not otherwise make, so it is not sent early. */
#define QUERY_AFTER_NS NS_PER_SECOND

/* Each request of an MPI_Waitall that is checked costs a pass over all unmatched messages. */
enum { MOST_REQUESTS_CHECKED = 32 };

/* An unmatched send or receive that a wait cannot end without. */
struct awaited {
    bool exists, is_receive;
    struct envelope envelope;
    int peer; /* or WAIT_NO_PEER, for MPI_ANY_SOURCE */
    const struct comm *comm;
    int finalized_peer; /* whose MPI_Finalize shows that it can never match; or WAIT_NO_PEER */
};

/* A search for what one request, or one probe, is waiting for. */
struct awaited_search {
    struct engine *engine;
    const struct wait_state *state;
    const struct request *request; /* NULL when waiting for sends */
    const struct comm *comm;
    struct awaited found;
};

static const struct awaited nothing = { .finalized_peer = WAIT_NO_PEER };

static bool is_hopeless(const struct awaited *awaited)
{
    return awaited->finalized_peer != WAIT_NO_PEER;
}

static const struct comm *as_comm(const struct object *owner)
{
    return owner && owner->kind == HANDLE_COMM ? (const struct comm *)owner : NULL;
}

static bool is_point_to_point(const struct envelope *envelope)
{
    return envelope_subcontext(envelope) == SUBCONTEXT_P2P ||
           envelope_subcontext(envelope) == SUBCONTEXT_PARTITIONED;
}

/* Finding what a wait is for */

static bool has_finalized(const struct awaited_search *search, int peer)
{
    return search->state->query && peer != engine_self(search->engine) &&
           finalize_query_ask(peer_get(search->engine, peer), search->state->query);
}

bool wait_state_other_threads_may_call(const struct engine *engine)
{
    int threads = runtime_allows_threads() ? procfs_own_thread_count() : 1;
    return threads == 0 || threads > 1 + engine->progress_thread.is_running;
}

/* For MPI_ANY_SOURCE. If every possible sender has finalized, returns the last of them. It queries
 * one at a time, so that a long wait does not connect to every rank. */
static int last_to_finalize(const struct awaited_search *search, const struct team *senders)
{
    int last = WAIT_NO_PEER;
    for (int i = 0; i < senders->size; i++) {
        int peer = senders->members[i].peer;
        bool is_self = peer == engine_self(search->engine);
        if (is_self ? wait_state_other_threads_may_call(search->engine)
                    : !has_finalized(search, peer))
            return WAIT_NO_PEER;
        last = is_self ? last : peer;
    }
    return last;
}

static int sender_of(const struct envelope *wanted, const struct comm *comm)
{
    if (!is_point_to_point(wanted))
        return wanted->source; /* a collective's source is a peer already */
    return comm && wanted->source != MPI_ANY_SOURCE ? comm->remote.members[wanted->source].peer
                                                    : WAIT_NO_PEER;
}

/* The search keeps the first message that can never match, or else the first of all. */
static void consider(struct awaited_search *search, const struct envelope *envelope,
                     bool is_receive, int peer)
{
    if (is_hopeless(&search->found))
        return;
    struct awaited awaited = { true, is_receive, *envelope, peer, search->comm, WAIT_NO_PEER };
    if (peer != WAIT_NO_PEER && has_finalized(search, peer))
        awaited.finalized_peer = peer;
    else if (peer == WAIT_NO_PEER && awaited.comm)
        awaited.finalized_peer = last_to_finalize(search, &awaited.comm->remote);
    if (!search->found.exists || is_hopeless(&awaited))
        search->found = awaited;
}

static bool descends_from(const struct request *request, const struct request *ancestor)
{
    while (request && request != ancestor)
        request = request->parent;
    return request;
}

static void consider_request(const struct p2p_request *req, void *context)
{
    struct awaited_search *search = context;
    const struct envelope *envelope = &req->match.envelope;
    bool is_awaited_send =
        !req->is_receive && (search->state->sends == WAIT_ALL_SENDS || req->request.abandoned);
    if (search->request ? descends_from(&req->request, search->request) : is_awaited_send)
        consider(search, envelope, req->is_receive,
                 req->is_receive ? sender_of(envelope, search->comm) : req->peer->index);
}

static struct awaited awaited_by_request(struct engine *engine, const struct wait_state *state,
                                         const struct request *request, const struct object *owner)
{
    struct awaited_search search = { engine, state, request, as_comm(owner), nothing };
    protocol_each_unmatched(engine, consider_request, &search);
    return search.found;
}

/* A receive that the program has a handle for is not hopeless while another thread could cancel it.
 */
static struct awaited awaited_by_handle(struct engine *engine, const struct wait_state *state,
                                        const struct request *request)
{
    struct awaited awaited = awaited_by_request(engine, state, request, request->owner);
    if (is_hopeless(&awaited) && awaited.is_receive && is_point_to_point(&awaited.envelope) &&
        wait_state_other_threads_may_call(engine))
        awaited.finalized_peer = WAIT_NO_PEER;
    return awaited;
}

/* One hopeless request makes a wait for all hopeless, and one that is not saves a wait for any.
 * Returns the first request that decides the matter in that way, or else the first of all. */
static struct awaited awaited_by_handles(struct engine *engine, const struct wait_state *state)
{
    struct awaited first = nothing;
    for (int i = 0, seen = 0;
         i < state->count && (!state->needs_all || seen < MOST_REQUESTS_CHECKED); i++) {
        const struct request *request = handle_find(state->handles[i], HANDLE_REQUEST);
        if (!request || request->inactive || request->done)
            continue;
        struct awaited awaited = awaited_by_handle(engine, state, request);
        if (is_hopeless(&awaited) == state->needs_all)
            return awaited;
        first = seen++ ? first : awaited;
    }
    return first;
}

static struct awaited find_awaited(struct engine *engine, const struct wait_state *state)
{
    if (state->request || state->sends)
        return awaited_by_request(engine, state, state->request, state->owner);
    if (!state->probed)
        return awaited_by_handles(engine, state);
    struct awaited_search search = { engine, state, NULL, as_comm(state->owner), nothing };
    consider(&search, state->probed, true, sender_of(state->probed, search.comm));
    return search.found;
}

/* Reporting it */

void wait_state_print_comm(const struct comm *comm, struct buffer *out)
{
    if (comm && comm->object.name && *comm->object.name)
        buffer_printf(out, ", on %s", comm->object.name);
    else if (comm && comm->local.members != comm->remote.members)
        buffer_printf(out, ", on an intercommunicator of %d ranks",
                      comm->local.size + comm->remote.size);
    else if (comm) /* All its ranks know the id that the first has picked. */
        buffer_printf(out, ", on a communicator of %d ranks with id %u", comm->local.size,
                      comm->local.members[0].context / SUBCONTEXTS);
}

/* A collective's peers and tags are left out, so that mpirun can group the ranks that are in the
 * same call into one line. */
static struct wait_text describe(const struct engine *engine, const struct wait_state *state,
                                 const struct awaited *awaited)
{
    bool has_peer = awaited->exists && is_point_to_point(&awaited->envelope);
    struct wait_text text = { .peer_rank = WAIT_NO_PEER };
    bool is_foreign = has_peer && proc_is_foreign(engine->procs, awaited->peer);
    if (has_peer && awaited->peer != WAIT_NO_PEER && !is_foreign)
        text.peer_rank = proc_name_of(engine->procs, awaited->peer).rank;
    const char *direction = awaited->is_receive ? " to receive from" : " to send to";
    snprintf(text.before, sizeof text.before, "%s%s", runtime_call, has_peer ? direction : "");
    if (state->target && !proc_is_foreign(engine->procs, state->target->peer)) {
        text.peer_rank = proc_name_of(engine->procs, state->target->peer).rank;
        snprintf(text.before, sizeof text.before, "%s for the window of", runtime_call);
    }
    struct buffer after = { 0 };
    bool is_internal = awaited->comm && !awaited->comm->object.handle; /* as a window's is */
    if (has_peer && awaited->peer == WAIT_NO_PEER)
        buffer_printf(&after, " any rank");
    if (is_foreign)
        buffer_printf(&after, " %s", proc_label_of(engine->procs, awaited->peer).text);
    if (has_peer && awaited->envelope.tag == MPI_ANY_TAG)
        buffer_printf(&after, ", any tag");
    else if (has_peer && envelope_subcontext(&awaited->envelope) == SUBCONTEXT_P2P && !is_internal)
        buffer_printf(&after, ", tag %d", awaited->envelope.tag);
    wait_state_print_comm(awaited->exists ? awaited->comm : as_comm(state->owner), &after);
    snprintf(text.after, sizeof text.after, "%s", buffer_bytes(&after));
    buffer_free(&after);
    return text;
}

static _Noreturn void end_hopeless_wait(const struct wait_text *text, int finalized_rank)
{
    struct cause wait;
    cause_set(&wait, 0, "%s%s%s", text->before, text->peer_rank == WAIT_NO_PEER ? "" : " it",
              text->after);
    if (!pmi_client_report_at_abort(ERROR_REPORT_FINALIZED, finalized_rank, wait.text))
        message_abort(ERROR_REPORT_STATUS,
                      "rank %d called MPI_Finalize while this one was waiting in %s",
                      finalized_rank, wait.text);
    fatal_exit(ERROR_REPORT_STATUS, NULL);
}

static void set_state(struct engine *engine, enum wait_table_state state)
{
    if (engine->wait_table)
        atomic_store_explicit(&engine->wait_table->state, state, memory_order_release);
}

static void show(struct engine *engine, const struct wait_text *text)
{
    if (engine->wait_table)
        engine->wait_table->wait = *text;
    set_state(engine, WAIT_STATE_WAITING);
}

COLD static void check_wait(struct engine *engine, struct wait_state *state, int64_t now)
{
    if (!state->query && now - state->since >= QUERY_AFTER_NS)
        state->query = ++engine->last_finalize_query;
    struct awaited awaited = find_awaited(engine, state);
    struct wait_text text = describe(engine, state, &awaited);
    if (proc_is_foreign(engine->procs, awaited.finalized_peer)) {
        struct cause why; /* it may have died, and then its launcher's report is the better */
        cause_set(&why, 0, "it has finalized, disconnected or died, and this rank waits in %s%s",
                  text.before, text.after);
        transport_set_note_loss(&engine->transports, awaited.finalized_peer, why.text);
    } else if (is_hopeless(&awaited))
        end_hopeless_wait(&text, proc_name_of(engine->procs, awaited.finalized_peer).rank);
    state->awaited = awaited.envelope;
    state->is_shown = state->was_checked = true;
    show(engine, &text);
    if (state->query && now - state->quiescence_checked_at >= QUIESCENCE_CHECK_NS / 2)
        quiescence_check(engine, state, now);
}

int wait_state_before_sleep(struct engine *engine, struct wait_state *state)
{
    int64_t now = now_ns();
    if (!state->since) {
        state->since = now;
        state->next_check = now + CHECK_EVERY_NS;
    }
    int64_t wake_at = state->next_check;
    if (now >= state->next_check) {
        if (engine->collectives.first && engine->check_collectives(engine)) {
            lock_wake_sleepers();
            return 0;
        }
        bool is_first = !state->is_shown;
        check_wait(engine, state, now);
        state->next_check = now + CHECK_EVERY_NS;
        if (is_first)
            return 0; /* so that the caller's own checks do not wait for the next wake-up */
        wake_at = state->query ? now + QUIESCENCE_CHECK_NS : state->since + QUERY_AFTER_NS;
    }
    return wake_at > now ? (int)((wake_at - now) / NS_PER_MS + 1) : 0;
}

bool wait_state_may_have_ended(const void *wait)
{
    const struct wait_state *state = wait;
    if (state->request)
        return state->request->done;
    if (state->pending)
        return *state->pending == 0;
    if (state->probed)
        return match_find_unexpected(&as_comm(state->owner)->engine->matcher, state->probed);
    /* A wait for all the handles is for one at a time, which is the first. */
    bool is_pending = false;
    for (int i = 0; i < (state->needs_all ? 1 : state->count); i++) {
        const struct request *request = handle_find(state->handles[i], HANDLE_REQUEST);
        if (request && !request->inactive && request->done)
            return true;
        is_pending |= request && !request->done;
    }
    return !is_pending;
}

void wait_state_show_again(struct engine *engine)
{
    set_state(engine, WAIT_STATE_WAITING);
}

void wait_state_hide(struct engine *engine)
{
    set_state(engine, WAIT_STATE_RUNNING);
}

void wait_state_show_call(struct engine *engine)
{
    struct wait_text text = describe(engine, &(struct wait_state){ 0 }, &nothing);
    show(engine, &text);
}

void wait_state_note_test(struct engine *engine)
{
    static const char *shown; /* a process has one entry in the table, whichever engine writes it */
    struct wait_table_entry *entry = engine->wait_table;
    struct timespec coarse;
    if (clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse) < 0)
        return;
    int64_t now = coarse.tv_sec * NS_PER_SECOND + coarse.tv_nsec;
    if (engine->collectives.first && now >= engine->next_collective_check) {
        engine->next_collective_check = now + CHECK_EVERY_NS;
        engine->check_collectives(engine);
    }
    if (!entry)
        return;
    if (shown != runtime_call)
        memccpy(entry->polling_call, shown = runtime_call, '\0', sizeof entry->polling_call);
    atomic_store_explicit(&entry->polled_at, now, memory_order_relaxed);
}
