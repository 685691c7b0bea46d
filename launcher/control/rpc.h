/* rpc.h - the requests of pmi/request.h and their answers, over a channel in either direction.
 * Any number may be under way, and a body may have any length. */
#pragma once

#include "common/idmap.h"
#include "launcher/control/channel.h"
#include "pmi/request.h"

/* Both kinds of callback leave the reader failed if the body is malformed. */
typedef void rpc_on_answer(void *context, int error, struct wire_reader *body);

struct rpc {
    struct channel *channel;
    void (*on_call)(struct rpc *rpc, uint32_t call_id, enum request_kind kind,
                    struct wire_reader *body);

    struct idmap unanswered;
    struct buffer joined;
};

void rpc_call(struct rpc *rpc, enum request_kind kind, const struct buffer *body,
              rpc_on_answer *on_answer, void *context);
/* `body` may be NULL. */
void rpc_answer(struct rpc *rpc, uint32_t call_id, int error, const struct buffer *body);
/* Takes a CONTROL_PIECE, CONTROL_CALL or CONTROL_ANSWER. */
void rpc_receive(struct rpc *rpc, enum control_type type, struct wire_reader *frame);
/* Answers every call that is under way with ESRCH, and frees the rest. */
void rpc_close(struct rpc *rpc);
