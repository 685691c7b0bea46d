/* coll.h - what every collective algorithm is written against.
 * An algorithm is a function that posts round k and never waits. It is called again once that
 * round is complete, and returns false when there is no more to do. No schedule is built, and all
 * state is in `struct coll`, so that one body can serve any way of waiting. */
#pragma once

#include <stdalign.h>

#include "mpi/datatype/op.h"
#include "mpi/p2p/request.h"

enum { COLL_SLOTS = 16 }; /* the most sends and receives in one round */

struct coll {
    struct comm *comm;
    int rank, size, root, tag;
    /* Where a buffer holds a part for each rank, these describe the first part. */
    struct data send, receive;
    int error;

    /* For reductions */
    op_kernel *kernel;
    const void *partial; /* this rank's result so far */
    void *incoming;
    int incoming_from; /* whose result is in `incoming` and not yet folded in, or -1 */

    int pending;
    void *heap;
    alignas(max_align_t) char small_scratch[512];
    struct request slots[COLL_SLOTS];
};

typedef bool coll_algorithm(struct coll *c, int round);

/* The caller then fills in what its algorithm needs. */
void coll_begin(struct coll *c, struct comm *comm, int root);
/* Returns memory that lasts until the collective ends, or NULL with `error` set. Call it once. */
void *coll_scratch(struct coll *c, size_t size);
/* Runs the algorithm to its end, unless `error` is set already. Returns the first error. */
int coll_run(struct coll *c, coll_algorithm *algorithm);

void coll_send(struct coll *c, struct data data, int to);
void coll_receive(struct coll *c, struct data data, int from);
/* What a rank sends to itself. */
void coll_copy(struct coll *c, struct data into, struct data from);

/* The rank `distance` places further round the ring. The distance is at least -2 * size. */
static inline int coll_rank_at(const struct coll *c, int64_t distance)
{
    int64_t rank = c->rank + distance;
    while (rank < 0)
        rank += c->size;
    while (rank >= c->size)
        rank -= c->size;
    return (int)rank;
}

/* `parts` of a buffer's parts, from that of rank `first` on. */
static inline struct data coll_parts(const struct data *each, int first, int parts)
{
    return data_part(each, first * each->count, parts * each->count);
}
