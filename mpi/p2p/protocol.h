/* protocol.h - turns sends and receives into frames, the same way over every transport.
 *
 * A short message goes eagerly, in one frame, while its sender has credit; that bounds what a
 * busy receiver has to buffer. Any other is announced, and waits until the receiver has matched it
 * and clears it. Its data then moves by the transport's bulk path or in a pipeline of frames.
 * Frames that cannot go at once wait in their peer's queue, in order. */
#pragma once

#include "mpi/p2p/request.h"

struct send {
    struct data data;
    int peer;
    struct envelope envelope;
    bool synchronous;
};

/* `lane` is 0 or CONTEXT_COLLECTIVE. */
static inline struct send send_to(const struct comm *comm, int rank, uint32_t lane, int tag,
                                  struct data data)
{
    const struct member *to = &comm->members[rank];
    return (struct send){ data, to->peer, { to->context | lane, comm->rank, tag }, false };
}

int protocol_open(const struct pmi_job *job, struct cause *cause);
void protocol_close(void);

/* Sends without a request if that can be done at once. After false, protocol_send must follow. */
bool protocol_try_send(const struct send *send);
/* These start a request, which need not be initialised. It may be done when they return. */
void protocol_send(struct request *request, const struct send *send);
void protocol_receive(struct request *request, struct data data, struct envelope wanted);

/* Sends what is queued. Returns false if nothing could go. */
bool protocol_flush(void);
/* True once nothing more has to go out before this rank can finish. */
bool protocol_is_quiet(void);
