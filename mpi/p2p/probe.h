/* probe.h - MPI_Probe and MPI_Mprobe, which look in the unexpected queue, and MPI_Mrecv. */
#pragma once

#include "mpi/p2p/p2p.h"

/* Waits for a message if `found` is NULL. If `handle` is not NULL this is a matched probe, which
 * takes the message out of the queue, so that only MPI_Mrecv can receive it. */
int probe_message(int source, int tag, struct comm *comm, int *found, MPI_Message *handle,
                  MPI_Status *status);
/* Returns NULL unless the handle names a message. */
struct comm *probe_comm_of(MPI_Message handle);
int probe_receive(struct data data, MPI_Message *handle, MPI_Status *status);
int probe_ireceive(struct data data, MPI_Message *handle, struct request **out);
