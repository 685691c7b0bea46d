/* rpc.h - the requests of pmi/request.h and their answers, over a channel in either direction.
 * Any number may be under way, and a body may have any length. They arrive in the order in which
 * they were sent, but other frames may overtake a long one. */
#pragma once

#include "common/idmap.h"
#include "common/list.h"
#include "launcher/control/channel.h"
#include "pmi/request.h"

/* Gets the answer to a call. `error` is an errno value, or 0. Like on_call, it leaves the reader
 * failed if the body is malformed. */
typedef void rpc_on_answer(void *context, int error, struct wire_reader *body);

/* One end of a channel. The owner sets the first three fields, and clears the rest. */
struct rpc {
    struct channel *channel;
    /* Gets a call from the other end, to be answered now or later with rpc_answer. */
    void (*on_call)(struct rpc *rpc, uint32_t call_id, enum request_kind kind,
                    struct wire_reader *body);
    void *owner;

    struct idmap unanswered; /* this end's calls, by call id */
    struct buffer joined;    /* the pieces of a body that is arriving */
    struct list outgoing;    /* the calls and answers that wait for room in the channel */
};

/* A body that any number of channels can send without a copy for each. */
struct rpc_body {
    struct buffer bytes; /* They must not change once it has been sent. */
    int users;
};

/* The caller is the first user. */
struct rpc_body *rpc_body_create(void);
/* Frees it if this is the last user. Accepts NULL. */
void rpc_body_release(struct rpc_body *body);

/* Sends a request. `on_answer` is called exactly once, and never before this returns. */
void rpc_call(struct rpc *rpc, enum request_kind kind, const struct buffer *body,
              rpc_on_answer *on_answer, void *context);
/* Answers a call from the other end. `body` may be NULL. */
void rpc_answer(struct rpc *rpc, uint32_t call_id, int error, const struct buffer *body);
/* Answers with success, and is a user of `body` until that has gone. */
void rpc_answer_shared(struct rpc *rpc, uint32_t call_id, struct rpc_body *body);
/* Takes a CONTROL_PIECE, CONTROL_CALL or CONTROL_ANSWER. */
void rpc_receive(struct rpc *rpc, enum control_type type, struct wire_reader *frame);
/* Fails each of this end's unanswered calls with ESRCH, and frees the rest. It may be called
 * again. */
void rpc_close(struct rpc *rpc);
