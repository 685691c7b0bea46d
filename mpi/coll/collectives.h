/* collectives.h - the collective calls. A count or type that is not significant at this rank
 * arrives unchecked, and an invalid type as NULL. */
#pragma once

#include "mpi/core/comm.h"
#include "mpi/datatype/op.h"

int coll_barrier(struct comm *comm);
int coll_bcast(void *buffer, MPI_Count count, struct datatype *type, int root, struct comm *comm);
int coll_reduce(const void *send_buffer, void *buffer, MPI_Count count, struct datatype *type,
                const struct op *op, int root, struct comm *comm);
int coll_allreduce(const void *send_buffer, void *buffer, MPI_Count count, struct datatype *type,
                   const struct op *op, struct comm *comm);
int coll_gather(const void *send_buffer, MPI_Count send_count, struct datatype *send_type,
                void *buffer, MPI_Count count, struct datatype *type, int root, struct comm *comm);
int coll_scatter(const void *send_buffer, MPI_Count send_count, struct datatype *send_type,
                 void *buffer, MPI_Count count, struct datatype *type, int root, struct comm *comm);
int coll_allgather(const void *send_buffer, MPI_Count send_count, struct datatype *send_type,
                   void *buffer, MPI_Count count, struct datatype *type, struct comm *comm);
int coll_alltoall(const void *send_buffer, MPI_Count send_count, struct datatype *send_type,
                  void *buffer, MPI_Count count, struct datatype *type, struct comm *comm);
