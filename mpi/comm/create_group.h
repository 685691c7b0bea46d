/* create_group.h - makes a communicator for processes that are not just the ranks of an old one.
 *
 * These calls have no parent on which all the new ranks could exchange their context ids. So they
 * first make a bootstrap communicator. That needs no exchange, because it borrows a context that is
 * open already, and runs its collectives in SUBCONTEXT_BOOTSTRAP. There the program's tag, and not
 * a count of calls, keeps concurrent calls apart.
 *
 *   call                                 bootstrap's ranks   context that it borrows
 *   MPI_Comm_create_group                the group           the parent's
 *   MPI_Comm_create_from_group           the group           MPI_COMM_SELF's
 *   MPI_Intercomm_create_from_groups     both groups         MPI_COMM_SELF's
 *   MPI_Intercomm_create                 the two leaders     peer_comm's
 *
 * The first three then duplicate the bootstrap communicator. In the last, neither group knows who
 * is in the other, so the leaders introduce them (introduce.h). */
#pragma once

#include "mpi/comm/group.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/info.h"

/* These two leave `out` as it is for a process that has no place in the new communicator. */
int comm_create_group(struct comm *parent, const struct group *group, int tag, struct comm **out);
int comm_create_from_group(const struct group *group, const char *tag, const struct info *hints,
                           struct errhandler *handler, struct comm **out);

/* MPI_Intercomm_create. `bridge` is its peer_comm, and is a handle because it need be valid only at
 * the leader. */
int comm_create_inter(struct comm *local, int leader, MPI_Comm bridge, int remote_leader, int tag,
                      struct comm **out);
int comm_create_inter_from_groups(const struct group *local, int leader, const struct group *remote,
                                  int remote_leader, const char *tag, const struct info *hints,
                                  struct errhandler *handler, struct comm **out);
