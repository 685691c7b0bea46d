/* upcall.h - something that libpmix's server tells the agent, or asks of it.
 * It has no PMIx types, so the agent builds without libpmix's headers. */
#pragma once

#include "common/buffer.h"

enum upcall_kind {
    UPCALL_CONNECTED, /* `rank` has called PMIx_Init */
    UPCALL_FINALIZED, /* `rank` has called PMIx_Finalize */
    UPCALL_ABORT,     /* `rank` has aborted, with the code `number` */
    UPCALL_LOG,       /* `body` is text that `rank` wants written to its descriptor `number` */
    UPCALL_REQUEST,   /* `body` is a request for the head, and `number` is its kind */
    UPCALL_FETCHED,   /* `body` is what `rank` has committed, unless `number` is an errno value */
    UPCALL_REFUSED,   /* `body` says what a rank asked for in vain; it is completed with ENOTSUP */
    UPCALL_NOTHING,   /* the agent need only complete it, since libpmix's thread must not */
};

struct upcall {
    enum upcall_kind kind;
    int rank, number;
    struct buffer body;
    void *context; /* for the agent to use until it completes the upcall */
};
