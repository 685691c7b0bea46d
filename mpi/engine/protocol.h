/* protocol.h - turns sends and receives into frames, the same way over every transport.
 *
 * A short message goes eagerly, in one frame, while its sender has credit; that bounds what a
 * busy receiver has to buffer. Any other is announced, and waits until the receiver has matched it
 * and clears it. Its data then moves by the transport's bulk path or in a pipeline of frames.
 * Frames that cannot go at once wait in their peer's queue, in order. */
#pragma once

#include "mpi/comm/comm.h"
#include "mpi/engine/p2p_request.h"
#include "pmi/client.h"

struct send_args {
    struct data data;
    int peer;
    struct envelope envelope;
    bool synchronous;
};

static inline struct send_args protocol_send_args(const struct comm *comm, int rank,
                                                  enum subcontext subcontext, int tag,
                                                  struct data data)
{
    const struct member *to = &comm->remote.members[rank];
    return (struct send_args){
        data, to->peer, { to->context | subcontext, comm->local.rank, tag }, false
    };
}

int protocol_open(const struct pmi_job *job, struct cause *cause);
void protocol_close(void);

/* Sends without a request if that can be done at once. After false, protocol_send must follow. */
bool protocol_try_send(const struct send_args *send);
/* The same, for a call that the program has yet to wait for. See protocol_end_burst. */
bool protocol_try_send_in_burst(const struct send_args *send);
/* These start a transit, which need not be initialised. It may be done when they return. */
void protocol_send(struct p2p_request *req, const struct send_args *send);
void protocol_receive(struct p2p_request *req, struct data data, struct envelope wanted);
/* The arrival has been taken out of matching, and is freed here. */
void protocol_receive_matched(struct p2p_request *req, struct data data,
                              struct unexpected_message *unexpected);
/* The transit ends as cancelled unless it has been matched, or went eagerly. */
void protocol_cancel(struct p2p_request *req);

typedef void p2p_request_visitor(const struct p2p_request *req, void *context);
/* Visits the receives that have no message, and the announced sends that have no receive. */
void protocol_each_unmatched(p2p_request_visitor *visitor, void *context);

extern const struct transport *protocol_bursting;

/* Sends on what a burst has left lingering. Any call that waits, tests or sends blocking must. */
static inline void protocol_end_burst(void)
{
    if (UNLIKELY(protocol_bursting)) {
        protocol_bursting->flush();
        protocol_bursting = NULL;
    }
}
