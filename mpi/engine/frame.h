/* frame.h - what ranks send each other, over any transport. protocol.h says when. */
#pragma once

#include "mpi/engine/match.h"
#include "transport/transport.h"

enum frame_kind {
    FRAME_EAGER = 1,
    FRAME_RTS,
    FRAME_CTS,
    FRAME_DATA,
    FRAME_CREDIT,
    FRAME_CANCEL,         /* of an announcement, which it repeats */
    FRAME_CANCEL_ACK,     /* in place of a clearance */
    FRAME_FINALIZE_QUERY, /* whether the peer is leaving MPI */
    FRAME_FINALIZE_REPLY, /* the answer, which waits until it is true */
    FRAME_FIN, /* in place of data, which the sender has copied into the receiver's GPU */
};

struct frame_header {
    uint32_t kind;
    union {
        struct envelope envelope; /* eager, announce, recall */
        struct {
            uint32_t id;  /* clear, data, recalled, written: the destination's request;
                           * question, leaving: the number of the question */
            uint32_t how; /* clear: an bulk_result; recalled: the message's context */
        };
        uint32_t credit;
    };
};

/* The payload of an announcement and of its clearance. The ticket's unused end is not sent. */
struct rendezvous_header {
    uint64_t length;
    uint32_t id; /* the request at the frame's origin */
    struct bulk_descriptor descriptor;
};

#define RENDEZVOUS_FIXED offsetof(struct rendezvous_header, descriptor.bytes)

_Static_assert(sizeof(struct frame_header) == TRANSPORT_HEADER_SIZE, "a header fills its space");
