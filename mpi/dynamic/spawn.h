/* spawn.h - the calls that need the launcher: spawning a job, and publishing the names of ports.
 *
 * A spawn is an accept (port.h). The root opens a port, and has the launcher start a job that knows
 * its name. That job's MPI_Init connects to it, and so makes the parent communicator. */
#pragma once

#include "mpi/core/comm.h"

/* All that comes before `root` is read only there. The errors are in the program's ABI. */
int spawn_one(const char *command, char *argv[], int size, MPI_Info hints, int root,
              struct comm *comm, struct comm **out, int errors[]);
int spawn_multiple(int count, char *commands[], char **argvs[], const int sizes[],
                   const MPI_Info hints[], int root, struct comm *comm, struct comm **out,
                   int errors[]);

/* For MPI_Init in a spawned job. */
int spawn_connect_to_parent(const char *port);
/* Each call gives the same handle, until the program frees or disconnects that. */
int spawn_get_parent(MPI_Comm *out);

int spawn_publish_name(const char *service, const char *port);
int spawn_look_up_name(const char *service, char *port);
int spawn_unpublish_name(const char *service);
