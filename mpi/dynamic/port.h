/* port.h - ports, and the calls that make an intercommunicator over a socket between two roots.
 *
 * A port is a TCP listener (common/listener.h) with two tokens, which its name carries:
 *
 *     client's root                                server's root
 *       |------------ the hello token -------------->|  it waits there until an accept
 *       |<----------- the reply token ---------------|
 *       |<----------- Muster's release ------------->|  so a client that gave up is passed over
 *       |<=========== mpi/comm/introduce.h =========>|
 *
 * The socket is then closed, and messages take the transports. No launcher has any part in this. */
#pragma once

#include "mpi/core/comm.h"

/* `name` needs room for PORT_NAME_SIZE bytes. */
int port_open(char *name);
int port_close(const char *name);
void port_close_all(void);

/* MPI_Comm_accept or MPI_Comm_connect. The name and the hints are read only at the root. */
int port_meet(bool accepts, const char *name, MPI_Info hints, int root, struct comm *comm,
              struct comm **out);
int port_join(int fd, struct comm **out);
