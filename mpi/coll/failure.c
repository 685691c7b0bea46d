#include "mpi/coll/failure.h"

#include <limits.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/coll/publish.h"
#include "mpi/core/errhandler.h"
#include "mpi/engine/protocol.h"

/* A check of the active collectives takes the oldest first, and stops after this many look-ups. */
enum { MOST_LOOKUPS = 1 << 16 };

/* The cause is copied, since other calls may overwrite this thread's record before the collective
 * ends, and another thread may be the one that ends it. */
void failure_record(struct coll *c, int error)
{
    if (c->error != MPI_SUCCESS)
        return;
    c->error = error;
    c->comm->may_have_leftovers = true;
    c->detail = alloc_format("%s", error_detail());
    c->sent_signature = SIGNATURE_FAILED | signature_of_call(COLL_NO_CALL, error);
}

/* Naming a sender */

/* Returns its index in comm_members. */
static int index_of_peer(const struct comm *comm, int peer)
{
    int index = comm_member_count(comm) - 1;
    while (index > 0 && comm_members(comm)[index].peer != peer)
        index--;
    return index;
}

/* The engine's messages would take an envelope's source for a rank, but here it is a peer. */
static void print_sender(struct buffer *out, const struct comm *comm, int peer)
{
    int index = index_of_peer(comm, peer);
    bool is_local = index < comm->local.size;
    buffer_printf(out, "rank %d of the %s", is_local ? index : index - comm->local.size,
                  is_local && comm_is_inter(comm) ? "local group" : "communicator");
}

static void record_text(struct coll *c, int error, struct buffer *text)
{
    failure_record(c, error_set(error, "%s", buffer_bytes(text)));
    buffer_free(text);
}

/* Giving up */

/* Nothing waits for it, not even MPI_Finalize, since it may never be matched. */
static void abandon(struct p2p_request *req)
{
    req->request.must_finish = false;
    (void)request_free(&req->request); /* it has no callback to fail */
}

void failure_send_notice(struct coll *c, int peer, struct envelope envelope)
{
    struct send_args send = { c->comm->engine, data_none(), envelope, peer, false, false };
    struct p2p_request *req = p2p_request_create(send.engine, NULL, datatype_byte);
    protocol_send(req, &send);
    abandon(req);
}

void failure_discard_message(struct coll *c, struct envelope wanted)
{
    struct p2p_request *req = p2p_request_create(c->comm->engine, NULL, datatype_byte);
    protocol_receive(c->comm->engine, req, data_none(), wanted);
    abandon(req);
}

static void record_mismatch(struct coll *c, int peer, uint32_t got)
{
    struct buffer text = { 0 };
    print_sender(&text, c->comm, peer);
    if (got == (c->signature | SIGNATURE_FAILED)) {
        buffer_printf(&text, " has found that some rank is in another call than ");
    } else {
        buffer_printf(&text,
                      got & SIGNATURE_FAILED ? " has found that some rank is in " : " is in ");
        signature_print(&text, got, c->signature);
        buffer_printf(&text, ", but this rank is in ");
    }
    signature_print(&text, c->signature, got);
    free(c->detail); /* any earlier error is likely to be an effect of this one */
    c->error = MPI_SUCCESS;
    record_text(c, MPI_ERR_NOT_SAME, &text);
}

/* Gives up if a message with this signature shows a mismatch. */
static void check_signature(struct coll *c, int peer, uint32_t got)
{
    if (c->has_given_up || !signature_shows_mismatch(c->signature, got))
        return;
    c->has_given_up = true;
    record_mismatch(c, peer, got);
    c->sent_signature = got | SIGNATURE_FAILED;
    /* The sender may not know yet, and may be waiting for something that this rank never does. */
    if (!(got & SIGNATURE_FAILED)) {
        const struct member *sender = &comm_members(c->comm)[index_of_peer(c->comm, peer)];
        failure_send_notice(c, peer, coll_envelope_to(c, sender, c->signature | SIGNATURE_FAILED));
    }
    /* They may be waiting for a rank that will never hear of it, since that has left the call. */
    for (int i = 0; c->outbox_team && i < c->outbox_team->size; i++) {
        const struct member *to = &c->outbox_team->members[i];
        if (i != c->outbox_team->rank && to->peer != peer)
            failure_send_notice(c, to->peer, coll_envelope_to(c, to, c->sent_signature));
    }
    for (int i = 0; i < c->pending; i++)
        (void)p2p_request_cancel(&c->slots[i].request); /* it cannot fail */
}

/* Checking */

static bool has_received(const struct p2p_request *slot)
{
    return slot->is_receive && slot->request.done && !slot->request.cancelled;
}

static void check_received_signatures(struct coll *c)
{
    for (int i = 0; i < c->pending; i++)
        if (has_received(&c->slots[i]))
            check_signature(c, c->slots[i].match.envelope.source, c->slots[i].signature);
}

/* Programs do send less than the receive's count, as of a string, and mean just that. But a
 * reduction would go on to use what it has not got. */
static void check_received_data(struct coll *c, const struct p2p_request *receive)
{
    size_t room = data_size(&receive->data);
    bool is_short = receive->length < room && c->signature & SIGNATURE_OP;
    if (c->error ||
        (receive->length <= room && !is_short && !(receive->signature & SIGNATURE_FAILED)))
        return;
    struct buffer text = { 0 };
    print_sender(&text, c->comm, receive->match.envelope.source);
    if (receive->length > room) {
        buffer_printf(&text, " sent %zu bytes, but the receive has room for %zu", receive->length,
                      room);
        record_text(c, MPI_ERR_TRUNCATE, &text);
    } else if (is_short) {
        buffer_printf(&text, " sent %zu bytes, but this rank's count and type call for %zu",
                      receive->length, room);
        record_text(c, MPI_ERR_NOT_SAME, &text);
    } else {
        int error = (int)(receive->signature & SIGNATURE_ROOT);
        error = error > MPI_SUCCESS && error <= MPI_ERR_ABI ? error : MPI_ERR_UNKNOWN;
        buffer_printf(&text, " has no valid data to send, since the call failed there or earlier");
        record_text(c, error, &text);
    }
}

void failure_check_round(struct coll *c)
{
    check_received_signatures(c);
    for (int i = 0; i < c->pending; i++) {
        struct p2p_request *slot = &c->slots[i];
        struct envelope envelope = slot->match.envelope;
        if (has_received(slot))
            check_received_data(c, slot);
        int rc = p2p_request_outcome(&slot->request, MPI_STATUS_IGNORE);
        if (rc != MPI_SUCCESS)
            failure_record(c, rc);
        if (slot->request.cancelled && slot->is_receive) {
            failure_discard_message(c, envelope);
        } else if (slot->request.cancelled) {
            envelope.source = frame_source_of_collective(c->sent_signature);
            failure_send_notice(c, slot->peer->index, envelope);
        }
    }
}

/* Returns the first of a peer's unexpected messages for the call that shows a mismatch, or NULL. */
static const struct unexpected_message *find_mismatched(const struct coll *c, int peer)
{
    struct matcher *matcher = &c->comm->engine->matcher;
    struct envelope wanted = coll_envelope_from(c, peer);
    const struct unexpected_message *message = match_find_unexpected(matcher, &wanted);
    while (message && !signature_shows_mismatch(c->signature, message->signature))
        message = match_next_unexpected(matcher, message);
    return message;
}

/* All the collectives of a bootstrap communicator have one tag, so there an unexpected message may
 * rightly be of another call. */
static void check_unexpected_signatures(struct coll *c)
{
    if (c->comm->subcontext == SUBCONTEXT_BOOTSTRAP)
        return;
    for (int i = 0; i < comm_member_count(c->comm) && !c->has_given_up; i++) {
        const struct member *member = &comm_members(c->comm)[i];
        const struct unexpected_message *message = find_mismatched(c, member->peer);
        uint32_t published;
        if (message)
            check_signature(c, message->peer, message->signature);
        else if (publish_peek(c, member, &published))
            check_signature(c, member->peer, published);
    }
}

bool failure_check_active(struct engine *engine)
{
    /* An entry that has come must not be taken for a message that never will. */
    bool has_ended_any =
        engine->user.poll_outboxes && engine->user.poll_outboxes(&engine->user, true);
    int64_t lookups = 0;
    for (struct list_node *node = engine->collectives.first; node && lookups < MOST_LOOKUPS;
         node = node->next) {
        struct coll *c = CONTAINER_OF(node, struct coll, in_active);
        if (c->has_given_up)
            continue;
        if (c->outbox_team)
            publish_show_call(c);
        check_received_signatures(c);
        check_unexpected_signatures(c);
        has_ended_any |= c->has_given_up;
        lookups += comm_member_count(c->comm);
    }
    return has_ended_any;
}

static bool is_over(const struct comm *comm, int tag)
{
    if (((comm->next_tag - 1 - (unsigned)tag) & INT_MAX) > INT_MAX / 2)
        return false; /* this rank has yet to make that call */
    LIST_EACH (node, &comm->engine->collectives) {
        const struct coll *c = CONTAINER_OF(node, struct coll, in_active);
        if (c->comm == comm && c->tag == tag)
            return false;
    }
    return true;
}

/* Only the oldest message is looked at. A leftover is never taken, so it soon is the oldest. */
int failure_check_leftover(struct comm *comm)
{
    if (comm->subcontext != SUBCONTEXT_COLLECTIVE || comm->may_have_leftovers ||
        !comm->object.errhandler || !comm->object.errhandler->is_fatal)
        return MPI_SUCCESS;
    const struct unexpected_message *message =
        match_oldest_unexpected(&comm->engine->matcher, comm->context | SUBCONTEXT_COLLECTIVE);
    if (!message || !(message->signature & SIGNATURE_CALL) || !is_over(comm, message->envelope.tag))
        return MPI_SUCCESS;
    comm->may_have_leftovers = true;
    struct buffer text = { 0 };
    buffer_printf(&text, "an earlier collective did not match: ");
    print_sender(&text, comm, message->peer);
    buffer_printf(&text, message->signature & SIGNATURE_FAILED
                             ? " found a mismatch with "
                             : " sent a message that this rank did not expect, in ");
    signature_print(&text, message->signature, 0);
    int rc = error_set(MPI_ERR_NOT_SAME, "%s", buffer_bytes(&text));
    buffer_free(&text);
    errhandler_use_owner(comm);
    return rc;
}
