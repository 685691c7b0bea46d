/* persistent.h - persistent sends and receives, and MPI_Start. */
#pragma once

#include "mpi/p2p/p2p.h"

int persistent_send(struct data data, int dest, int tag, struct comm *comm, enum send_mode mode,
                    struct request **out);
int persistent_receive(struct data data, int source, int tag, struct comm *comm,
                       struct request **out);
/* These start any kind of persistent request. */
int persistent_start(struct request *request);
int persistent_start_all(int count, const MPI_Request handles[]);
