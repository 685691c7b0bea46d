/* create.h - makes a communicator from an old one, in a call that all of its ranks make.
 *
 * A new communicator needs two things for each of its ranks: the peer, and the context id that the
 * rank picked. A peer means nothing to another process (common/proc_table.h), so none is sent. The
 * parent already says who each rank is, and one allgather over it, the context exchange, brings the
 * ids. A split sends its color and key in the same allgather. Whatever else the ranks must agree
 * on, they work out from process names or from ranks in the parent, and never from peers.
 *
 * Each rank opens its context before the exchange, since a rank that finishes sooner may send on
 * the new communicator at once. A rank that is left out of the new communicator gets NULL.
 * create_group.h has the calls that only some of the parent's ranks make. */
#pragma once

#include "mpi/comm/group.h"
#include "mpi/core/info.h"
#include "mpi/engine/request.h"

/* A duplicate for the library's own messages. It has no attributes, hints or topology. */
int comm_dup_internal(struct comm *parent, struct comm **out);

/* MPI_Comm_dup if `request` is NULL, and otherwise MPI_Comm_idup. */
int comm_dup(struct comm *parent, const struct info *hints, struct comm **out,
             struct request **request);
int comm_split(struct comm *parent, int color, int key, struct comm **out);
/* With MPI_COMM_TYPE_HW_UNGUIDED, it writes in `hints` which resource it split by. */
int comm_split_type(struct comm *parent, int type, int key, struct info *hints, struct comm **out);
int comm_create(struct comm *parent, const struct group *group, struct comm **out);
/* MPI_Intercomm_merge. If both groups give the same `high`, the one whose rank 0 has the lower
 * process name goes first. */
int comm_merge(struct comm *inter, int high, struct comm **out);
