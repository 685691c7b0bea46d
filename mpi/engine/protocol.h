/* protocol.h - how a message travels. It is the same over every transport.
 *
 * The eager protocol sends a message in one frame, without asking. The send is complete as soon as
 * the transport has the frame. It is used if the message is no longer than the transport's
 * eager_limit, the send is not synchronous, and the sender has the credit (credit.h).
 *
 *     sender                             receiver
 *       |-- EAGER (envelope, data) -------->|  Copied into a posted receive, or else
 *       |                                   |  into the unexpected queue.
 *       |<-------- CREDIT (now and then) ---|
 *
 * The rendezvous protocol carries every other message. The sender sends a request to send (RTS),
 * which is matched like an eager message. The data stays with the sender until the receiver has a
 * receive for it and answers with a clear to send (CTS). The CTS says how the data is to move.
 *
 *     sender                             receiver
 *       |-- RTS (envelope, length, offer) ->|  Waits in the unexpected queue until
 *       |                                   |  a receive matches it.
 *       |<-- CTS (length, result, answer) --|
 *       |                                   |
 *       |-- DATA, DATA, ... --------------->|  BULK_DECLINED: fragments in frames. Used by
 *   or  |                                   |  shm, and for data with gaps.
 *       |== the transport's bulk push =====>|  BULK_POSTED: straight into the receiver's
 *   or  |                                   |  buffer. Used by tcp, ofi and ucx.
 *       |   (nothing more)                  |  BULK_PULLED: the receiver has copied it
 *   or  |                                   |  already. Used by self, for no bytes, and
 *       |                                   |  by shm if the sender has left MPI.
 *       |== a copy into its GPU's memory ==>|  BULK_DECLINED, with a CUDA IPC handle as
 *       |-- FIN --------------------------->|  the answer. See gpu_transfer.h.
 *
 * A short message whose sender lacks the credit takes a bufferable RTS, which the receiver may
 * answer before it has a receive (unexpected.h).
 *
 * The offer and the answer are the transport's bulk descriptors. To cancel a send, the sender
 * follows its RTS with a CANCEL. If the RTS is still unmatched, the receiver drops it and answers
 * CANCEL_ACK. Otherwise the CTS is already on its way, and the send goes ahead.
 *
 * EAGER and RTS frames to one peer leave in the order in which their sends started, and are matched
 * on arrival, which gives MPI's rule that messages do not overtake each other. p2p_request.h has
 * the states that a request goes through. */
#pragma once

#include "mpi/core/comm.h"
#include "mpi/engine/p2p_request.h"

struct send_args {
    struct engine *engine;
    struct data data;
    /* This is aligned as it is read. A load that spanned two stores would wait for all earlier
     * ones, including the last message's to a line that its receiver holds. */
    struct envelope envelope;
    int peer;
    bool synchronous;
    bool blocks; /* the caller will poll until the send is complete */
};

/* For a standard send to a rank of the communicator. */
static inline struct send_args protocol_send_args(const struct comm *comm, int rank,
                                                  enum subcontext subcontext, int tag,
                                                  struct data data)
{
    const struct member *to = &comm->remote.members[rank];
    struct envelope envelope = { to->context | subcontext, comm->local.rank, tag };
    return (struct send_args){ comm->engine, data, envelope, to->peer, false, false };
}

/* The fast path: sends eagerly and without a request, if that can be done at once. If it returns
 * false, a part of the frame may have gone. So the caller must call protocol_send for the same
 * message next, and must do nothing in between that could fail or make progress. */
bool protocol_try_send(const struct send_args *send);
/* The same for a nonblocking call, whose frame the transport may hold back so that a burst of them
 * shares packets. See protocol_end_burst. */
bool protocol_try_send_in_burst(const struct send_args *send);

/* These two start a request, which need not be initialised. It may be done when they return. */
void protocol_send(struct p2p_request *req, const struct send_args *send);
void protocol_receive(struct engine *engine, struct p2p_request *req, struct data data,
                      struct envelope wanted);
/* The request ends as cancelled, unless it has been matched or was sent eagerly. */
void protocol_cancel(struct p2p_request *req);

/* Visits the posted receives, and the sends that have not had their CTS. */
void protocol_each_unmatched(struct engine *engine, p2p_request_visitor *visitor, void *context);

/* The transports' `frame` upcall. A malformed frame ends the process. */
bool protocol_on_frame(struct transport_user *user, int index, const void *raw_header,
                       const void *payload, size_t length);

/* Sends on the frames that a burst has held back. Each poll does this. A call that waits, tests or
 * blocks must do it too if it might return without polling. */
static inline void protocol_end_burst(struct engine *engine)
{
    struct transport *bursting = atomic_load_explicit(&engine->bursting, memory_order_relaxed);
    if (UNLIKELY(bursting)) {
        bursting->ops->frames.flush(bursting);
        atomic_store_explicit(&engine->bursting, NULL, memory_order_relaxed);
    }
}
