/* collectives.h - the planners of the collective calls, and the pieces that they share.
 * A buffer, count or type that may not matter at this rank arrives unchecked. */
#pragma once

#include "mpi/coll/buffer_layout.h"

int coll_plan_barrier(struct coll *c);
int coll_plan_bcast(struct coll *c, struct data data, int root);
int coll_plan_gather(struct coll *c, struct data own, const struct buffer_layout *all, int root);
int coll_plan_scatter(struct coll *c, const struct buffer_layout *all, struct data own, int root);
int coll_plan_allgather(struct coll *c, struct data own, const struct buffer_layout *all);
int coll_plan_alltoall(struct coll *c, const struct buffer_layout *sent,
                       const struct buffer_layout *received);
int coll_plan_neighbour_allgather(struct coll *c, struct data own,
                                  const struct buffer_layout *received);
int coll_plan_neighbour_alltoall(struct coll *c, const struct buffer_layout *sent,
                                 const struct buffer_layout *received);
int coll_plan_reduce(struct coll *c, const void *sent, struct data result, struct op *op, int root);
int coll_plan_allreduce(struct coll *c, const void *sent, struct data result, struct op *op);
int coll_plan_reduce_scatter(struct coll *c, const struct buffer_layout *sent, void *result,
                             struct op *op);
int coll_plan_scan(struct coll *c, const void *sent, struct data result, struct op *op,
                   bool exclusive);

/* An allgather in place, of `size` bytes from each rank. Any remote group's follow the local's. */
int coll_plan_allgather_bytes(struct coll *c, void *all, size_t size);
int coll_barrier(struct comm *comm);
/* Returns this rank's error, or else any other rank's. */
int coll_propagate_error(struct comm *comm, int error);

/* Pieces. Their data has been checked. */

void coll_add_copy(struct coll *c, struct data from, struct data into);
void coll_add_copies(struct coll *c, struct blocks from, struct blocks into);
void coll_add_send(struct coll *c, const struct team *team, struct data data, int to);
void coll_add_receive(struct coll *c, const struct team *team, struct data data, int from);
/* With the first member of the team. */
void coll_add_sendrecv(struct coll *c, const struct team *team, struct data ours,
                       struct data theirs);
/* These two leave out this rank's own part. */
void coll_add_sends(struct coll *c, const struct team *team, struct blocks blocks);
void coll_add_receives(struct coll *c, const struct team *team, struct blocks blocks);
/* All at once, since the ranks at the other ends keep no common order. */
struct stage *coll_add_exchange(struct coll *c, const struct team *receivers, struct blocks sent,
                                const struct team *senders, struct blocks received);

void coll_add_bcast(struct coll *c, const struct team *team, struct data data, int root);
/* In an intercommunicator: the leaders swap, and each tells its own group. */
void coll_add_leader_exchange(struct coll *c, struct data ours, struct data theirs);
/* `result` is ignored but at the root, where it may be `own`. */
void coll_add_reduce(struct coll *c, const struct team *team, struct data own, struct data result,
                     int root);
/* Leaves this rank's part reduced in `results`. If `in_results`, the other blocks there may be
 * written too. */
struct stage *coll_add_ring_reduction(struct coll *c, const struct team *team, struct blocks own,
                                      struct blocks results, bool in_results);
/* This rank's part is in place already. */
struct stage *coll_add_ring_allgather(struct coll *c, const struct team *team, struct blocks all);
void coll_add_alltoall(struct coll *c, struct blocks sent, struct blocks received);

/* Checks and keeps the operation. */
int coll_use_op(struct coll *c, struct op *op, const struct datatype *type);
/* The traits of a reduction on that team. */
unsigned coll_reduction_traits(struct coll *c, const struct team *team);
/* For a tree of reductions: asks for part of a rank's result, and in the next round folds it in. */
void coll_receive_partial(struct coll *c, const struct stage *s, struct unreduced wanted);
void coll_reduce_received(struct coll *c, const struct stage *s);
