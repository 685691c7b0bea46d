/* collectives.h - the planner of each collective call, and the stages that planners share.
 *
 * Run a planner with COLL_RUN, COLL_START or COLL_PERSIST (coll.h). The planners of MPI's calls
 * take MPI's arguments, serve intercommunicators too, and return an error class. They check the
 * buffers, counts and types themselves, because which of those matter depends on the rank.
 *
 * MPI forbids a call's input and output to overlap, but refusing that on some ranks would leave the
 * others waiting. So a planner gives the result of reading all the input before writing any output,
 * and makes a copy where its algorithm needs one for that. */
#pragma once

#include "mpi/coll/buffer_layout.h"
#include "mpi/coll/publish.h"

/* `own` is this rank's block, and `all` is the buffer that has a block for every rank. */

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

/* In these three, `sent` has the count and type of `result`. */
int coll_plan_reduce(struct coll *c, const void *sent, struct data result, struct op *op, int root);
int coll_plan_allreduce(struct coll *c, const void *sent, struct data result, struct op *op);
int coll_plan_scan(struct coll *c, const void *sent, struct data result, struct op *op,
                   bool exclusive);
/* `result` has the count and type of this rank's block of `sent`. */
int coll_plan_reduce_scatter(struct coll *c, const struct buffer_layout *sent, void *result,
                             struct op *op);

/* For the library's own use */

/* Plans an in-place allgather of `size` bytes from each rank. In an intercommunicator, `all` gets
 * the local group's blocks and then the remote group's. */
int coll_plan_allgather_bytes(struct coll *c, void *all, size_t size);
/* Runs a blocking barrier. */
int coll_barrier(struct comm *comm);
/* Makes every rank of an intracommunicator fail if any has. Each passes its own error class, or
 * MPI_SUCCESS. A rank that failed gets its own error back, and the rest get one of the others'. */
int coll_propagate_error(struct comm *comm, int error);

/* Stages for planners. Their data must have been checked, and their ranks are places in `team`. */

void coll_add_copy(struct coll *c, struct data from, struct data into);
/* Copies one block for each member. */
void coll_add_copies(struct coll *c, const struct team *team, struct blocks from,
                     struct blocks into);
/* Copies the data to scratch space, and returns the copy, which is plain bytes. */
struct data coll_add_packed_copy(struct coll *c, struct data data) NOINLINE;
/* The same for each member's block. It leaves out those whose peer is MPI_PROC_NULL. */
struct blocks coll_add_packed_copies(struct coll *c, const struct team *team,
                                     struct blocks blocks) NOINLINE;
void coll_add_send(struct coll *c, const struct team *team, struct data data, int to);
void coll_add_receive(struct coll *c, const struct team *team, struct data data, int from);
/* Sends `ours` to the team's first member, and receives `theirs` from it. */
void coll_add_sendrecv(struct coll *c, const struct team *team, struct data ours,
                       struct data theirs);
/* These send each other member its block, or receive each other member's block. */
void coll_add_sends(struct coll *c, const struct team *team, struct blocks blocks);
void coll_add_receives(struct coll *c, const struct team *team, struct blocks blocks);
/* Sends a block to each of `receivers` and receives one from each of `senders`, all in one round.
 * It skips members whose peer is MPI_PROC_NULL. The two buffers may overlap. */
struct stage *coll_add_exchange(struct coll *c, const struct team *receivers, struct blocks sent,
                                const struct team *senders, struct blocks received);

/* Chooses a broadcast's algorithm, and adds its stages. */
void coll_add_bcast(struct coll *c, const struct team *team, struct data data, int root);
/* For an intercommunicator: rank 0 of each group sends `ours` to the other's, and then broadcasts
 * what it got, `theirs`, to its own group. */
void coll_add_leader_exchange(struct coll *c, struct data ours, struct data theirs);
/* Chooses a reduction's algorithm, and adds its stages. `result` matters only at the root, where it
 * may be `own`. */
void coll_add_reduce(struct coll *c, const struct team *team, struct data own, struct data result,
                     int root);
/* Leaves the reduction of this rank's block in its block of `results`. If `may_use_results`, the
 * other blocks of `results` may hold partial results, which saves scratch space. */
struct stage *coll_add_ring_reduce_scatter(struct coll *c, const struct team *team,
                                           struct blocks own, struct blocks results,
                                           bool may_use_results);
/* This rank's block must be in `all` by the time that the stage starts. */
struct stage *coll_add_ring_allgather(struct coll *c, const struct team *team, struct blocks all);
/* Adds a pairwise exchange among the local ranks. */
void coll_add_alltoall(struct coll *c, struct blocks sent, struct blocks received);

/* For a team with TRAIT_OUTBOXES. A call may have one fan-in and its fan-out, or one broadcast.
 * The first reduces up to OUTBOX_SHORT bytes to the first member, in the order of recursive
 * doubling with that many pairs, or of the binomial tree with none. The second gives the result to
 * all. */
struct direct *coll_add_fan_in(struct coll *c, const struct team *team, struct data own,
                               struct data result, int pairs);
void coll_add_fan_out(struct coll *c, const struct team *team, struct data result,
                      struct direct *d);
void coll_add_direct_bcast(struct coll *c, const struct team *team, struct data data, int root);
coll_algorithm coll_bcast_binomial; /* which the last falls back on */

/* What reductions share */

/* Checks that the operation suits the type, keeps it alive, and adds it to the signature. Returns
 * an error class. */
int coll_use_op(struct coll *c, struct op *op, const struct datatype *type);
/* Returns the input to reduce: `own`, or a copy of it if writing `result` could spoil it. */
struct data coll_reduction_input(struct coll *c, struct data own, struct data result);
/* Returns the traits (algorithm.h) of a reduction on the team. Call coll_use_op first. */
unsigned coll_reduction_traits(struct coll *c, const struct team *team);
/* Posts a receive, into the stage's scratch[0], of a range of another rank's partial result. */
void coll_receive_partial(struct coll *c, const struct stage *s, struct partial_range wanted);
/* In the next round, reduces that range with this rank's partial result, the lower rank's operand
 * first, into the stage's receive buffer. It does nothing if no range was received. */
void coll_reduce_received(struct coll *c, const struct stage *s);
