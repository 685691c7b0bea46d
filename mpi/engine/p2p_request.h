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
        OUT_ANNOUNCE,
        OUT_CLEAR,
        OUT_DATA,
        OUT_PUSH,
        OUT_WRITTEN,
        OUT_CREDIT,
        OUT_NOTE
    } due;
};

/* Lets a receive reduce its data as it comes, in place of storing it: out = own OP data. It does so
 * for the first `done` bytes, and stores the rest. */
struct folding {
    void (*kernel)(void *out, const void *a, const void *b, size_t count);
    size_t unit, done;
    char *out;
    const char *own;
};

struct transit {
    struct request request;
    bool is_receive;
    struct data data;
    struct ferry *ferry;     /* while that is on a GPU and in use */
    struct folding *folding; /* NULL unless it is set once the receive has started */
    /* A send's envelope; or what a receive wants, and then what it got. */
    struct posted match;
    size_t length; /* of the whole message, which may be more than a receive has room for */

    /* For protocol.c */
    int peer;
    struct outgoing outgoing;
    size_t agreed, moved; /* bytes */
    uint32_t id, remote_id;
    enum accept_result how;
    bool pushes_copy;
    struct transfer transfer;
    struct ticket ticket;
};

extern const struct request_kind transit_pooled;

int transit_recycle(struct request *request);
struct transit *transit_create(void *owner, struct datatype *type);
void transits_close(void);

static inline void transit_begin(struct transit *transit, struct data data,
                                 struct envelope envelope, bool is_receive)
{
    request_begin(&transit->request);
    transit->request.must_finish = !is_receive;
    transit->is_receive = is_receive;
    transit->data = data;
    transit->ferry = NULL;
    transit->folding = NULL;
    transit->match.envelope = envelope;
}

/* Starts and completes one whose peer is MPI_PROC_NULL. */
void transit_skip(struct transit *transit, struct data data, bool is_receive);
/* These suit any kind of request that starts with a transit. */
int transit_outcome(struct request *request, MPI_Status *status);
int transit_cancel(struct request *request);
