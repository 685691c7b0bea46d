/* probe.h - looking for messages, and claiming one to receive later. */
#pragma once

#include "mpi/p2p/p2p.h"

/* Waits if `found` is NULL, and claims the message unless `claim` is. */
int probe_message(int source, int tag, struct comm *comm, int *found, MPI_Message *claim,
                  MPI_Status *status);
int probe_receive(struct data data, MPI_Message *claim, MPI_Status *status);
int probe_ireceive(struct data data, MPI_Message *handle, struct request **out);
