#include "launcher/control/rpc.h"

#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"

enum {
    PIECE = 1 << 20, /* the most bytes of a body in one frame */
    A_CALL = 1,      /* the only kind of object in the map of calls */
    MAX_ERRNO = 4096,
};

struct call {
    rpc_on_answer *on_answer;
    void *context;
};

/* Sends a call or an answer. `number` is the kind of request, or the errno value. */
static void send_in_pieces(struct rpc *rpc, const struct buffer *body, enum control_type type,
                           uint32_t call_id, uint32_t number)
{
    size_t sent = 0, length = body ? buffer_length(body) : 0;
    for (; length - sent > PIECE; sent += PIECE)
        channel_send(rpc->channel, CONTROL_PIECE, buffer_bytes(body) + sent, PIECE);
    struct buffer *frame = channel_begin(rpc->channel, type);
    wire_put_u32(frame, call_id);
    wire_put_u32(frame, number);
    if (length)
        buffer_append(frame, buffer_bytes(body) + sent, length - sent);
    channel_end(rpc->channel);
}

void rpc_call(struct rpc *rpc, enum request_kind kind, const struct buffer *body,
              rpc_on_answer *on_answer, void *context)
{
    struct call *call = alloc_zeroed(1, sizeof *call);
    *call = (struct call){ on_answer, context };
    send_in_pieces(rpc, body, CONTROL_CALL, idmap_add(&rpc->unanswered, A_CALL, call), kind);
}

void rpc_answer(struct rpc *rpc, uint32_t call_id, int error, const struct buffer *body)
{
    send_in_pieces(rpc, body, CONTROL_ANSWER, call_id, (uint32_t)error);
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
}
