/* request.h - one send or receive in flight.
 * A blocking call keeps its request on the stack. Those given to the program come from a pool and
 * keep their communicator and datatype alive. */
#pragma once

#include "mpi/core/comm.h"
#include "mpi/datatype/data.h"
#include "mpi/p2p/match.h"
#include "transport/transport.h"

/* A place in a peer's queue, and the frame that is due when it comes first. */
struct outgoing {
    struct list_node node;
    enum { OUT_NOTHING, OUT_EAGER, OUT_ANNOUNCE, OUT_CLEAR, OUT_DATA, OUT_PUSH, OUT_CREDIT } due;
};

struct request {
    bool done;
    bool is_receive;
    bool abandoned; /* the program freed it early, so it goes back to the pool when done */
    struct data data;
    /* A send's envelope; or what a receive wants, and then what it got. */
    struct posted match;
    size_t length; /* of the whole message, which may be more than a receive has room for */

    /* For protocol.c */
    int peer;
    struct outgoing outgoing;
    size_t agreed, moved; /* bytes */
    uint32_t id, remote_id;
    enum accept_result how;
    struct transfer transfer;
    struct ticket ticket;

    /* For those from the pool */
    MPI_Request handle;
    struct comm *comm;
    struct request *next_free;
};

/* Stands for every send that was complete by the time that its call returned. */
extern struct request request_already_sent;

void requests_open(void);
void requests_close(void);

struct request *request_create(struct comm *comm, struct datatype *type);

static inline void request_begin(struct request *request, struct data data,
                                 struct envelope envelope, bool is_receive)
{
    request->done = request->abandoned = false;
    request->is_receive = is_receive;
    request->data = data;
    request->match.envelope = envelope;
}

void request_complete(struct request *request);
/* Fills in the status of a request that is done, and returns its error class. */
int request_outcome(const struct request *request, MPI_Status *status);
/* MPI_Request_free, and how a completed request ends. */
int request_free(struct request *request);
/* True while a send that the program has freed is still in flight. */
bool requests_have_abandoned_sends(void);
