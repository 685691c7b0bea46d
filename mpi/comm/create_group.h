/* create_group.h - new communicators for ranks that are not all the ranks of an old one. */
#pragma once

#include "mpi/comm/group.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/info.h"

int comm_create_group(struct comm *parent, const struct group *group, int tag, struct comm **out);
int comm_create_from_group(const struct group *group, const char *tag, const struct info *hints,
                           struct errhandler *handler, struct comm **out);

/* These two make intercommunicators. `bridge` matters only to the leader. */
int comm_create_inter(struct comm *local, int leader, MPI_Comm bridge, int remote_leader, int tag,
                      struct comm **out);
int comm_create_inter_from_groups(const struct group *local, int leader, const struct group *remote,
                                  int remote_leader, const char *tag, const struct info *hints,
                                  struct errhandler *handler, struct comm **out);
