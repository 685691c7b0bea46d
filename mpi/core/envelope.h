/* envelope.h - what a message is matched by. */
#pragma once

#include <stdint.h>

/* A communicator's context id is a multiple of SUBCONTEXTS, and a message adds one of these to it.
 * Messages in different subcontexts never match each other's receives. */
enum subcontext {
    SUBCONTEXT_P2P, /* the program's own messages; only here may a receive have wildcards */
    SUBCONTEXT_COLLECTIVE,
    SUBCONTEXT_PARTITIONED,
    SUBCONTEXT_BOOTSTRAP, /* collectives of only some ranks, which are making a communicator */
    SUBCONTEXTS
};

struct envelope {
    uint32_t context; /* the receiver's id for the communicator, plus the subcontext */
    /* The sender's rank in the communicator. In a collective it is the receiver's peer for the
     * sender instead; see frame_source_of_collective in engine/frame.h. */
    int32_t source;
    int32_t tag;
};

static inline enum subcontext envelope_subcontext(const struct envelope *envelope)
{
    return envelope->context % SUBCONTEXTS;
}
