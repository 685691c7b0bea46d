/* coll.h - what every collective is written against.
 * A call is planned as a few stages, each an algorithm on a team of ranks. An algorithm is a
 * function that posts round k and never waits. It returns whether it has another round, for which
 * it is called once this one is complete. So one body serves the blocking, nonblocking and
 * persistent forms. Messages are matched by the peer that sent them, so all teams share a tag. */
#pragma once

#include <stdalign.h>

#include "mpi/core/comm.h"
#include "mpi/datatype/op.h"
#include "mpi/engine/p2p_request.h"

enum { COLL_SLOTS = 16, COLL_STAGES = 11 };

/* A buffer with a part for each rank. A buffer that is not divided is `first` alone. */
struct blocks {
    struct data first;
    MPI_Count step;    /* elements from one part to the next */
    MPI_Count longer;  /* this many blocks have one element more */
    struct data *each; /* in place of all that, for blocks of any size and place */
};

struct coll;
struct stage;
typedef bool coll_algorithm(struct coll *c, const struct stage *s, int round);

struct stage {
    coll_algorithm *algorithm;
    const struct team *team;
    int root;
    struct blocks send, receive;
    void *scratch[2];
    const int *order; /* the part of each member of the team, if it is not in rank order */
    const struct team *senders; /* if they are not `team` */
};

/* Data that has been asked for, and is yet to be folded into the result. */
struct unreduced {
    int from; /* -1 if there is none */
    MPI_Count first, count;
};

struct coll {
    struct request request;
    struct comm *comm;
    const struct op *op;
    int tag, error;
    char *detail;                      /* of an error that has to wait to be reported */
    struct gpu *gpu;                   /* of the first buffer that is on one, or NULL */
    const struct nccl_coll *nccl_coll; /* what NCCL might do in place of the stages, or NULL */

    /* Where it has got to. `rank` and `size` are those of the stage's team. */
    int stage, round, rank, size;
    const void *partial; /* a reduction's result so far */
    struct unreduced unreduced;
    struct fused_reduction fused;
    int pending;
    struct p2p_request *slots;

    int stage_count;
    struct resource *resources;
    size_t small_used;
    struct stage stages[COLL_STAGES];
    alignas(max_align_t) char small[1024];
    struct p2p_request own_slots[COLL_SLOTS];
};

extern int coll_active_count;

/* Running. A planner takes the `struct coll` and adds stages, or returns an error class. */

void coll_begin(struct coll *c, struct comm *comm);
int coll_run(struct coll *c, int planned);
struct coll *coll_create(struct comm *comm);
int coll_submit(struct coll *c, int planned, bool persistent, struct request **out);

#define COLL_RUN(comm, planner, ...)                                                               \
    ({                                                                                             \
        struct coll on_stack;                                                                      \
        coll_begin(&on_stack, (comm));                                                             \
        coll_run(&on_stack, planner(&on_stack, ##__VA_ARGS__));                                    \
    })
#define COLL_SUBMIT(comm, persistent, out, planner, ...)                                           \
    ({                                                                                             \
        struct coll *on_heap = coll_create(comm);                                                  \
        coll_submit(on_heap, planner(on_heap, ##__VA_ARGS__), (persistent), (out));                \
    })
#define COLL_START(comm, out, ...) COLL_SUBMIT(comm, false, out, __VA_ARGS__)
#define COLL_PERSIST(comm, out, ...) COLL_SUBMIT(comm, true, out, __VA_ARGS__)

/* Planning. What these give lasts as long as the collective. */

/* The planner fills in what else the algorithm reads. */
struct stage *coll_add(struct coll *c, coll_algorithm *algorithm, const struct team *team,
                       struct data send, struct data receive);
struct stage *coll_add_blocks(struct coll *c, coll_algorithm *algorithm, const struct team *team,
                              struct blocks sent, struct blocks received);
/* Without memory it returns NULL, and the collective fails before it starts. */
void *coll_scratch(struct coll *c, size_t size);
/* Room for data with this count and type. */
struct data coll_scratch_like(struct coll *c, struct data shape);
/* For bookkeeping. */
void *coll_array(struct coll *c, int count, size_t size);
/* Lets a round have more than COLL_SLOTS sends and receives. */
void coll_reserve_slots(struct coll *c, int slots);
void coll_retain(struct coll *c, void *object);
/* Keeps the data's type, and notes its GPU. It must come before any stage that uses the data. */
void coll_use_data(struct coll *c, const struct data *data);

static inline int coll_check(struct coll *c, const struct data *data, const char *which)
{
    int rc = data_check(data, which);
    if (rc == MPI_SUCCESS)
        coll_use_data(c, data);
    return rc;
}

/* In an algorithm. Ranks are places in the stage's team. */

void coll_send(struct coll *c, struct data data, int to);
void coll_receive(struct coll *c, struct data data, int from);
void coll_receive_from(struct coll *c, struct data data, const struct member *from);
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

static inline struct data blocks_at(const struct blocks *blocks, int index)
{
    if (blocks->each)
        return blocks->each[index];
    return data_part(&blocks->first,
                     index * blocks->step + (index < blocks->longer ? index : blocks->longer),
                     blocks->first.count + (index < blocks->longer));
}

/* The part of the member `distance` places further round the ring. */
static inline struct data coll_block_at(const struct coll *c, const struct stage *s,
                                        const struct blocks *blocks, int64_t distance)
{
    int place = coll_rank_at(c, distance);
    return blocks_at(blocks, s->order ? s->order[place] : place);
}
