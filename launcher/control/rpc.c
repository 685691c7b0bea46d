#include "launcher/control/rpc.h"

#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"

enum {
    PIECE = 1 << 20,        /* the most bytes of a body in one frame */
    SHARED_PIECE = 8 << 10, /* the same for a shared one, which each slow host has a copy of */
    A_CALL = 1,             /* the only kind of object in the map of calls */
    MAX_ERRNO = 4096,
};

struct call {
    rpc_on_answer *on_answer;
    void *context;
};

/* A call or an answer. */
struct outgoing {
    struct rpc_body *body;
    enum control_type type;
    uint32_t call_id;
    uint32_t number;    /* the kind of request, or the errno value */
    size_t piece, sent; /* bytes of the body */
    struct list_node node;
};

struct rpc_body *rpc_body_create(void)
{
    struct rpc_body *body = alloc_zeroed(1, sizeof *body);
    body->users = 1;
    return body;
}

void rpc_body_release(struct rpc_body *body)
{
    if (!body || --body->users > 0)
        return;
    buffer_free(&body->bytes);
    free(body);
}

static void dequeue(struct rpc *rpc, struct outgoing *message)
{
    list_remove(&rpc->outgoing, &message->node);
    rpc_body_release(message->body);
    free(message);
}

/* Sends one frame of the oldest message. Returns whether anything is left to send. */
static bool send_piece(void *context)
{
    struct rpc *rpc = context;
    struct outgoing *message = CONTAINER_OF(rpc->outgoing.first, struct outgoing, node);
    size_t left = buffer_length(&message->body->bytes) - message->sent;
    size_t length = min_size(left, message->piece);
    struct buffer *frame =
        channel_begin(rpc->channel, length < left ? CONTROL_PIECE : message->type);
    if (length == left) {
        wire_put_u32(frame, message->call_id);
        wire_put_u32(frame, message->number);
    }
    buffer_append(frame, buffer_bytes(&message->body->bytes) + message->sent, length);
    channel_end(rpc->channel);
    message->sent += length;
    if (length == left || !rpc->channel->is_open)
        dequeue(rpc, message);
    return rpc->outgoing.first;
}

/* Takes over one use of the body. */
static void enqueue(struct rpc *rpc, struct outgoing model)
{
    struct outgoing *message = alloc_zeroed(1, sizeof *message);
    *message = model;
    list_append(&rpc->outgoing, &message->node);
    if (rpc->outgoing.first == &message->node && send_piece(rpc))
        channel_stream(rpc->channel, send_piece, rpc);
}

static void send_copy(struct rpc *rpc, const struct buffer *body, enum control_type type,
                      uint32_t call_id, uint32_t number)
{
    struct rpc_body *copy = rpc_body_create();
    if (body)
        buffer_append(&copy->bytes, buffer_bytes(body), buffer_length(body));
    enqueue(rpc, (struct outgoing){ copy, type, call_id, number, .piece = PIECE });
}

void rpc_call(struct rpc *rpc, enum request_kind kind, const struct buffer *body,
              rpc_on_answer *on_answer, void *context)
{
    struct call *call = alloc_zeroed(1, sizeof *call);
    *call = (struct call){ on_answer, context };
    send_copy(rpc, body, CONTROL_CALL, idmap_add(&rpc->unanswered, A_CALL, call), kind);
}

void rpc_answer(struct rpc *rpc, uint32_t call_id, int error, const struct buffer *body)
{
    send_copy(rpc, body, CONTROL_ANSWER, call_id, (uint32_t)error);
}

void rpc_answer_shared(struct rpc *rpc, uint32_t call_id, struct rpc_body *body)
{
    body->users++;
    enqueue(rpc, (struct outgoing){ body, CONTROL_ANSWER, call_id, .piece = SHARED_PIECE });
}

/* Returns false if there is no such call. */
static bool deliver_answer(struct rpc *rpc, uint32_t call_id, int error, struct wire_reader *body)
{
    struct call *call = idmap_find(&rpc->unanswered, call_id, A_CALL);
    if (!call)
        return false;
    idmap_remove(&rpc->unanswered, call_id);
    call->on_answer(call->context, error, body);
    free(call);
    return true;
}

void rpc_receive(struct rpc *rpc, enum control_type type, struct wire_reader *frame)
{
    uint32_t call_id = 0;
    int number = 0;
    if (type != CONTROL_PIECE) {
        call_id = wire_get_u32(frame);
        number = wire_get_below(frame, type == CONTROL_CALL ? REQUEST_KINDS : MAX_ERRNO);
    }
    buffer_append(&rpc->joined, frame->next, frame->left);
    if (type == CONTROL_PIECE || frame->failed)
        return;
    /* The body is moved out, since a callback may close this end. */
    struct buffer whole = rpc->joined;
    rpc->joined = (struct buffer){ 0 };
    struct wire_reader body = wire_reader_of(&whole);
    if (type == CONTROL_CALL)
        rpc->on_call(rpc, call_id, (enum request_kind)number, &body);
    else if (!deliver_answer(rpc, call_id, number, &body))
        body.failed = true;
    frame->failed = body.failed;
    buffer_free(&whole);
}

void rpc_close(struct rpc *rpc)
{
    for (uint32_t i = 0; i < rpc->unanswered.count; i++)
        deliver_answer(rpc, rpc->unanswered.slots[i].id, ESRCH, &(struct wire_reader){ 0 });
    idmap_free(&rpc->unanswered);
    buffer_free(&rpc->joined);
    if (rpc->outgoing.first)
        channel_stream(rpc->channel, NULL, NULL);
    LIST_EACH (node, &rpc->outgoing)
        dequeue(rpc, CONTAINER_OF(node, struct outgoing, node));
}
