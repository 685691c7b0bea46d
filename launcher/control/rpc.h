/* rpc.h - the requests of pmi/request.h and their answers, over a channel in either direction.
 * Any number may be under way, and a body may have any length. */
#pragma once

#include "common/idmap.h"
#include "launcher/control/channel.h"
#include "pmi/request.h"

/* Both kinds of callback leave the reader failed if the body is malformed. */
typedef void calls_on_answer(void *context, int error, struct wire_reader *body);

struct calls {
    struct channel *channel;
    void (*on_call)(struct calls *calls, uint32_t ticket, enum request_kind kind,
                    struct wire_reader *body);

    struct idmap unanswered;
    struct buffer joined;
};

void calls_make(struct calls *calls, enum request_kind kind, const struct buffer *body,
                calls_on_answer *on_answer, void *context);
/* `body` may be NULL. */
void calls_answer(struct calls *calls, uint32_t ticket, int error, const struct buffer *body);
/* Takes a FRAME_PIECE, FRAME_CALL or FRAME_ANSWER. */
void calls_receive(struct calls *calls, enum frame_type type, struct wire_reader *frame);
/* Answers every call that is under way with ESRCH, and frees the rest. */
void calls_close(struct calls *calls);
