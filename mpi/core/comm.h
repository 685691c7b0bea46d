/* comm.h - what a communicator is. mpi/comm/ makes and frees them, since that takes collectives.
 *
 * Each rank picks its own context id for a communicator, and a message carries the id that its
 * receiver picked. So ranks never have to agree on an id that is free everywhere. */
#pragma once

#include "mpi/core/envelope.h"
#include "mpi/core/object.h"

/* How to address one rank of a communicator. */
struct member {
    int peer;         /* in this process's table of processes */
    uint32_t context; /* the id that the rank picked */
};

/* Some of a communicator's ranks, in an order. */
struct team {
    int size;
    int rank; /* this process's place in the team, or MPI_UNDEFINED */
    struct member *members;
};

/* What the communicators of one session share. */
struct session {
    struct object object;
    struct send_buffer *buffer; /* for buffered sends, or NULL */
};

struct comm {
    struct object object;
    struct engine *engine;
    struct team local;
    struct team remote; /* whom its messages go to: `local`, except in an intercommunicator */
    uint32_t context;   /* the id that this process picked */
    enum subcontext subcontext; /* in which its collectives run */
    unsigned next_tag;          /* for its next collective */
    enum { NCCL_UNCONSIDERED, NCCL_BY_VOTE, NCCL_NEVER } nccl_use;

    /* Any of these may be NULL. */
    struct hierarchy *hierarchy;
    struct nccl_comm *nccl_comm;
    struct topology *topology;
    struct send_buffer *buffer;
    struct session *session;
};

struct neighbours {
    int count;
    int *ranks, *weights;
};

/* A communicator's process topology. It never changes, so duplicates share it. */
struct topology {
    struct object object;
    int kind;                                /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    struct neighbours sources, destinations; /* this rank's, in the order of its buffers */
    bool is_weighted;

    int dimensions; /* these three are for MPI_CART */
    int *sizes, *periods;

    int *index, *edges; /* for MPI_GRAPH, as the program gave them */
};

static inline bool comm_is_inter(const struct comm *comm)
{
    return comm->remote.members != comm->local.members;
}

/* These return an error class unless the communicator is of the kind that a call needs. The kind of
 * topology may be MPI_UNDEFINED, for any. */
int comm_check_inter(const struct comm *comm, bool wanted);
int comm_check_topology(const struct comm *comm, int kind);

int comm_rank(const struct comm *comm, int *rank);
int comm_size(const struct comm *comm, int *size);
int comm_remote_size(const struct comm *comm, int *size);
int comm_test_inter(const struct comm *comm, int *flag);
