/* p2p_request.h - the request for one send or receive.
 * A blocking call keeps it on the stack, and a larger request may have it as a part. Those that
 * stand alone come from a pool, and keep their communicator and datatype alive. */
#pragma once

#include "mpi/datatype/data.h"
#include "mpi/engine/match.h"
#include "mpi/engine/request.h"
#include "transport/transport.h"

/* A place in a peer's queue, and the frame that is due when it comes first. */
struct outgoing {
    struct list_node node;
    enum {
        OUT_NOTHING,
        OUT_EAGER,
        OUT_RTS,
        OUT_CTS,
        OUT_DATA,
        OUT_PUSH,
        OUT_FIN,
        OUT_CREDIT,
        OUT_CONTROL
    } due;
};

/* Lets a receive reduce its data as it comes, in place of storing it: out = own OP data. It does so
 * for the first `done` bytes, and stores the rest. */
struct fused_reduction {
    void (*kernel)(void *out, const void *a, const void *b, size_t count);
    size_t unit, done;
    char *out;
    const char *own;
};

struct p2p_request {
    struct request request;
    bool is_receive;
    struct data data;
    struct gpu_transfer *gpu_transfer; /* while that is on a GPU and in use */
    struct fused_reduction *fused;     /* NULL unless it is set once the receive has started */
    /* A send's envelope; or what a receive wants, and then what it got. */
    struct posted_receive match;
    size_t length; /* of the whole message, which may be more than a receive has room for */

    /* For protocol.c */
    int peer;
    struct outgoing outgoing;
    size_t agreed, moved; /* bytes */
    uint32_t id, remote_id;
    enum bulk_result how;
    bool pushes_copy;
    struct bulk_transfer transfer;
    struct bulk_descriptor descriptor;
};

extern const struct request_kind p2p_request_pooled;

int p2p_request_recycle(struct request *request);
struct p2p_request *p2p_request_create(void *owner, struct datatype *type);
void p2p_requests_close(void);

static inline void p2p_request_begin(struct p2p_request *req, struct data data,
                                     struct envelope envelope, bool is_receive)
{
    request_begin(&req->request);
    req->request.must_finish = !is_receive;
    req->is_receive = is_receive;
    req->data = data;
    req->gpu_transfer = NULL;
    req->fused = NULL;
    req->match.envelope = envelope;
}

/* Starts and completes one whose peer is MPI_PROC_NULL. */
void p2p_request_skip(struct p2p_request *req, struct data data, bool is_receive);
/* These suit any kind of request that starts with a transit. */
int p2p_request_outcome(struct request *request, MPI_Status *status);
int p2p_request_cancel(struct request *request);
