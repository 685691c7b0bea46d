#include "launcher/control/rpc.h"

#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"

enum { PIECE = 1 << 20, A_CALL = 1, MAX_ERRNO = 4096 };

struct call {
    calls_on_answer *on_answer;
    void *context;
};

static void send_with(struct calls *calls, const struct buffer *body, enum frame_type type,
                      uint32_t ticket, uint32_t number)
{
    size_t sent = 0, length = body ? buffer_length(body) : 0;
    for (; length - sent > PIECE; sent += PIECE)
        channel_send(calls->channel, FRAME_PIECE, buffer_bytes(body) + sent, PIECE);
    struct buffer *frame = channel_begin(calls->channel, type);
    wire_put_u32(frame, ticket);
    wire_put_u32(frame, number);
    if (length)
        buffer_append(frame, buffer_bytes(body) + sent, length - sent);
    channel_end(calls->channel);
}

void calls_make(struct calls *calls, enum request_kind kind, const struct buffer *body,
                calls_on_answer *on_answer, void *context)
{
    struct call *call = alloc_zeroed(1, sizeof *call);
    *call = (struct call){ on_answer, context };
    send_with(calls, body, FRAME_CALL, idmap_add(&calls->unanswered, A_CALL, call), kind);
}

void calls_answer(struct calls *calls, uint32_t ticket, int error, const struct buffer *body)
{
    send_with(calls, body, FRAME_ANSWER, ticket, (uint32_t)error);
}

static bool deliver_answer(struct calls *calls, uint32_t ticket, int error,
                           struct wire_reader *body)
{
    struct call *call = idmap_find(&calls->unanswered, ticket, A_CALL);
    if (!call)
        return false;
    idmap_remove(&calls->unanswered, ticket);
    call->on_answer(call->context, error, body);
    free(call);
    return true;
}

void calls_receive(struct calls *calls, enum frame_type type, struct wire_reader *frame)
{
    uint32_t ticket = 0;
    int number = 0;
    if (type != FRAME_PIECE) {
        ticket = wire_get_u32(frame);
        number = wire_get_below(frame, type == FRAME_CALL ? REQUEST_KINDS : MAX_ERRNO);
    }
    buffer_append(&calls->joined, frame->next, frame->left);
    if (type == FRAME_PIECE || frame->failed)
        return;
    struct buffer whole = calls->joined;
    calls->joined = (struct buffer){ 0 };
    struct wire_reader body = wire_reader_of(&whole);
    if (type == FRAME_CALL)
        calls->on_call(calls, ticket, (enum request_kind)number, &body);
    else if (!deliver_answer(calls, ticket, number, &body))
        body.failed = true;
    frame->failed = body.failed;
    buffer_free(&whole);
}

void calls_close(struct calls *calls)
{
    for (uint32_t i = 0; i < calls->unanswered.count; i++)
        deliver_answer(calls, calls->unanswered.slots[i].id, ESRCH, &(struct wire_reader){ 0 });
    idmap_free(&calls->unanswered);
    buffer_free(&calls->joined);
}
