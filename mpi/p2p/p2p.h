/* p2p.h - MPI_Send, MPI_Recv and their relatives. These check the buffers and choose where the
 * request lives; engine/protocol.h moves the message. They return an error class. */
#pragma once

#include "mpi/engine/protocol.h"

/* MPI_Rsend is carried out as a standard send. */
enum send_mode { SEND_STANDARD, SEND_SYNCHRONOUS, SEND_BUFFERED };

/* These two take checked data, and a rank that may be MPI_PROC_NULL. */
void p2p_start_send(struct p2p_request *req, struct data data, int dest, int tag,
                    const struct comm *comm, bool synchronous);
void p2p_start_receive(struct p2p_request *req, struct data data, int source, int tag,
                       const struct comm *comm);

/* Waits for a request that the program has no handle for, and frees it. */
int p2p_finish(struct request *request, MPI_Status *status);

int p2p_send(struct data data, int dest, int tag, struct comm *comm, enum send_mode mode);
int p2p_isend(struct data data, int dest, int tag, struct comm *comm, enum send_mode mode,
              struct request **out);
int p2p_recv(struct data data, int source, int tag, struct comm *comm, MPI_Status *status);
int p2p_irecv(struct data data, int source, int tag, struct comm *comm, struct request **out);
int p2p_sendrecv(struct data sent, int dest, int send_tag, struct data data, int source, int tag,
                 struct comm *comm, MPI_Status *status);
int p2p_isendrecv(struct data sent, int dest, int send_tag, struct data data, int source, int tag,
                  struct comm *comm, struct request **out);
int p2p_sendrecv_replace(struct data data, int dest, int send_tag, int source, int tag,
                         struct comm *comm, MPI_Status *status);
int p2p_isendrecv_replace(struct data data, int dest, int send_tag, int source, int tag,
                          struct comm *comm, struct request **out);
