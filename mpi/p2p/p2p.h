/* p2p.h - the point-to-point calls. */
#pragma once

#include "mpi/p2p/request.h"

int p2p_send(const void *buffer, MPI_Count count, struct datatype *type, int dest, int tag,
             struct comm *comm);
int p2p_ssend(const void *buffer, MPI_Count count, struct datatype *type, int dest, int tag,
              struct comm *comm);
int p2p_isend(const void *buffer, MPI_Count count, struct datatype *type, int dest, int tag,
              struct comm *comm, struct request **out);
int p2p_issend(const void *buffer, MPI_Count count, struct datatype *type, int dest, int tag,
               struct comm *comm, struct request **out);
int p2p_recv(void *buffer, MPI_Count count, struct datatype *type, int source, int tag,
             struct comm *comm, MPI_Status *status);
int p2p_irecv(void *buffer, MPI_Count count, struct datatype *type, int source, int tag,
              struct comm *comm, struct request **out);
int p2p_sendrecv(const void *send_buffer, MPI_Count send_count, struct datatype *send_type,
                 int dest, int send_tag, void *buffer, MPI_Count count, struct datatype *type,
                 int source, int tag, struct comm *comm, MPI_Status *status);
int p2p_probe(int source, int tag, struct comm *comm, MPI_Status *status);
int p2p_iprobe(int source, int tag, struct comm *comm, int *found, MPI_Status *status);
