/* comm.h - communicators.
 * Each rank picks its own context id for a communicator, and a message carries the id that its
 * receiver picked. So ranks never have to agree on a free id. */
#pragma once

#include "mpi/core/object.h"
#include "mpi/engine/match.h"

struct member {
    int peer; /* the rank in the whole job */
    uint32_t context;
};

/* Some of a communicator's ranks, in an order. */
struct team {
    int size;
    int rank; /* this process's place, or MPI_UNDEFINED */
    struct member *members;
};

bool team_spans_hosts(const struct team *team);

/* What the communicators of one session share. */
struct session {
    struct object object;
    struct send_buffer *buffer; /* or NULL */
};

struct comm {
    struct object object;
    struct team local;
    struct team remote; /* whom its messages go to: `local`, except in an intercommunicator */
    uint32_t context;
    enum subcontext subcontext; /* of its collectives */
    unsigned next_tag;          /* likewise */
    enum { NCCL_UNCONSIDERED, NCCL_BY_VOTE, NCCL_NEVER } nccl_use;

    /* Any of these may be NULL */
    struct hosts *hosts;
    struct nccl_comm *nccl_comm;
    struct topology *topology;
    struct send_buffer *buffer;
    struct session *session;
};

static inline bool comm_is_inter(const struct comm *comm)
{
    return comm->remote.members != comm->local.members;
}

void comms_open(void);
void comms_close(void);
/* MPI_COMM_WORLD and MPI_COMM_SELF have handles only between these two. */
void comms_predefine(void);
int comms_withdraw_predefined(void);
/* A context that has the same id on every rank, for ranks that share no communicator yet. */
uint32_t comms_common_context(void);

/* The caller fills in the members and its rank. `remote_size` is 0 but for an intercommunicator.
 * It owns the context from now on. It inherits from `parent`, which may be NULL. */
struct comm *comm_allocate(const struct comm *parent, uint32_t context, int size, int remote_size);
void comm_set_rank(struct comm *comm, int rank);
int comm_check_inter(const struct comm *comm, bool wanted);

int comm_rank(const struct comm *comm, int *rank);
int comm_size(const struct comm *comm, int *size);
int comm_remote_size(const struct comm *comm, int *size);
int comm_test_inter(const struct comm *comm, int *flag);
int comm_get_attribute(struct comm *comm, int key, void *value, int *found);
int comm_get_parent(struct comm **out);
int comm_free(struct comm *comm);
int comm_disconnect(struct comm *comm);
