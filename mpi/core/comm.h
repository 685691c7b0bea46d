/* comm.h - communicators.
 * Each rank picks its own context id for a communicator, and a message carries the id that its
 * receiver picked. So ranks never have to agree on a free id, and matching finds it by index. */
#pragma once

#include "mpi/core/error.h"
#include "mpi/core/handles.h"
#include "pmi/client.h"

struct member {
    int peer; /* the rank in the whole job */
    uint32_t context;
};

struct comm {
    MPI_Comm handle;
    int references; /* the handle, and each request */
    int rank, size;
    uint32_t context;
    unsigned collectives; /* how many have begun; gives each its tag */
    struct errhandler *errhandler;
    struct member members[];
};

void comms_predefine(const struct pmi_job *job);
void comms_close(void);

/* The caller fills in the members and the handle. The context is closed with the communicator. */
struct comm *comm_allocate(int size, int rank, uint32_t context, struct errhandler *errhandler);
void comm_release(struct comm *comm);
/* A number that the ranks on this rank's host share. */
int comm_own_host(void);

int comm_rank(const struct comm *comm, int *rank);
int comm_size(const struct comm *comm, int *size);
int comm_free(struct comm *comm);
int comm_set_errhandler(struct comm *comm, struct errhandler *handler);
int comm_get_errhandler(const struct comm *comm, struct errhandler **handler);
