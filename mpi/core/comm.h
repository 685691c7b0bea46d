/* comm.h - what a communicator is. mpi/comm/ makes and frees them, since that takes collectives.
 *
 * Each rank picks its own context id for a communicator, and a message carries the id that its
 * receiver picked. So the ranks never have to search for an id that is free at all of them. In
 * return, a communicator stores an id for each rank. */
#pragma once

#include "common/util.h"
#include "mpi/core/envelope.h"
#include "mpi/core/object.h"

/* How to address one rank of a communicator. Never send one: only this process knows the peer. */
struct member {
    int peer;         /* in this process's table of processes */
    uint32_t context; /* the id that the rank picked */
};

/* An ordered set of a communicator's ranks: one of its groups, or a subset that a stage of a
 * collective runs on. */
struct team {
    int size;
    int rank; /* this process's index in `members`, or MPI_UNDEFINED */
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
    struct team remote;         /* where messages go; it equals `local` in an intracommunicator */
    uint32_t context;           /* the id that this process picked */
    enum subcontext subcontext; /* where its collectives run */
    uint64_t next_tag;          /* its low bits are the tag of the next collective */
    /* A collective's message may rightly outlast the call, after an error or for a persistent one.
     */
    bool may_have_leftovers;
    bool spans_jobs; /* some members are foreign, and it holds them; see comm_hold_members */
    /* Whether its collectives may go to NCCL. See mpi/coll/nccl_coll.h. */
    enum { NCCL_UNCONSIDERED, NCCL_BY_VOTE, NCCL_NEVER } nccl_use;

    /* Any of these may be NULL. */
    struct hierarchy *hierarchy; /* its ranks by host, worked out when first needed */
    struct nccl_comm *nccl_comm;
    struct topology *topology;
    struct send_buffer *buffer; /* from MPI_Comm_attach_buffer */
    struct session *session;    /* the one that it derives from */
};

/* The ranks at the other ends of some edges. In a Cartesian topology, `weights` is NULL and a rank
 * may be MPI_PROC_NULL. */
struct neighbours {
    int count;
    int *ranks, *weights;
};

/* A communicator's process topology. It never changes, so duplicates share it. */
struct topology {
    struct object object;
    int kind;                                /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    struct neighbours sources, destinations; /* in the order of a neighbour collective's blocks */
    bool is_weighted;

    int dimensions; /* these three are for MPI_CART */
    int *sizes, *periods;

    int *index, *edges; /* for MPI_GRAPH, as the program gave them */
};

static inline bool comm_is_inter(const struct comm *comm)
{
    return comm->remote.members != comm->local.members;
}

/* All the members as one array: the local group, and then an intercommunicator's remote group. */
static inline struct member *comm_members(const struct comm *comm)
{
    ASSERT(!comm_is_inter(comm) || comm->remote.members == comm->local.members + comm->local.size);
    return comm->local.members;
}

static inline int comm_member_count(const struct comm *comm)
{
    return comm->local.size + (comm_is_inter(comm) ? comm->remote.size : 0);
}

/* These return an error class unless the communicator is of the kind that a call needs. A `kind` of
 * MPI_UNDEFINED accepts any topology. */
int comm_check_inter(const struct comm *comm, bool wanted);
int comm_check_topology(const struct comm *comm, int kind);

int comm_rank(const struct comm *comm, int *rank);
int comm_size(const struct comm *comm, int *size);
int comm_remote_size(const struct comm *comm, int *size);
int comm_test_inter(const struct comm *comm, int *flag);
