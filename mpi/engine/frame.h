/* frame.h - the frames that engines send each other, over any transport. protocol.h says when.
 * Fields are in the sender's byte order, since all hosts of a job share one. After any change,
 * raise CONTROL_VERSION (launcher/control/control.h), so that mpirun refuses to mix the formats. */
#pragma once

#include "mpi/engine/match.h"
#include "transport/transport.h"

enum frame_kind {
    /*                       Header              Payload */
    FRAME_EAGER = 1,      /* envelope            the whole message */
    FRAME_RTS,            /* envelope            rendezvous_payload */
    FRAME_BUFFERABLE_RTS, /* envelope            rendezvous_payload */
    FRAME_CTS,            /* request, result     rendezvous_payload */
    FRAME_DATA,           /* request             the next fragment of the message */
    FRAME_CREDIT,         /* credit */
    FRAME_CANCEL,         /* the RTS's envelope  rendezvous_payload, with only the request */
    FRAME_CANCEL_ACK,     /* request, context */
    FRAME_FINALIZE_QUERY, /* query */
    FRAME_FINALIZE_REPLY, /* query */
    FRAME_FIN,            /* request */
    FRAME_BYE,            /* nothing; see foreign.h */
};

/* A collective sends this as its envelope's source. The receiver replaces it with its own peer for
 * the sending process, so a collective can run on any team of a communicator's ranks without
 * sending a peer, which would mean nothing at the other end. That leaves 31 bits for a signature,
 * which plays no part in matching, and which the receive gets in p2p_request.signature. */
static inline int32_t frame_source_of_collective(uint32_t signature)
{
    ASSERT(signature <= INT32_MAX);
    return ~(int32_t)signature;
}

struct frame_header {
    uint32_t kind;
    union {
        struct envelope envelope;
        struct {
            uint32_t request; /* the id of the request at the frame's destination */
            union {
                uint32_t result;  /* an enum bulk_result: how the data is to move */
                uint32_t context; /* of the message that was cancelled */
            };
        };
        uint32_t credit; /* in bytes */
        uint32_t query;  /* its number */
    };
};

/* The payload of an RTS and of its CTS. The unused end of the descriptor is not sent. */
struct rendezvous_payload {
    uint64_t length;  /* in an RTS, of the message; in a CTS, of the part that the receive takes */
    uint32_t request; /* the id of the request at the frame's origin */
    struct bulk_descriptor descriptor;
};

#define RENDEZVOUS_FIXED offsetof(struct rendezvous_payload, descriptor.bytes)

_Static_assert(sizeof(struct frame_header) == TRANSPORT_HEADER_SIZE, "a header fills its space");
