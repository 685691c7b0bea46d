/* coll.h - runs a collective, and gives planners and algorithms what they are written against.
 *
 * A planner (collectives.h) checks a call's arguments, chooses its algorithms (algorithm.h), and
 * adds a few stages, which then run in order. A stage is one algorithm on one team of ranks. For
 * instance, an allreduce over several hosts has a reduce within the host, an allreduce among the
 * hosts' leaders, and a broadcast within the host.
 *
 * An algorithm is a function that posts the sends and receives of round k, and never waits. It is
 * called for round k + 1 once those are complete. No schedule is built, so a short blocking call
 * allocates nothing, and yet the same function serves the nonblocking and persistent forms.
 *
 * Each call takes the communicator's next tag, and its messages travel in a subcontext that the
 * program's receives cannot match. They are matched by the sender's peer and not by its rank, so
 * the stages of one call can share the tag although their teams number the ranks differently. Each
 * also says which call it is of (signature.h), and failure.h has what happens if that is another.
 */
#pragma once

#include <stdalign.h>

#include "mpi/coll/blocks.h"
#include "mpi/coll/signature.h"
#include "mpi/core/comm.h"
#include "mpi/datatype/op.h"
#include "mpi/datatype/section.h"
#include "mpi/engine/p2p_request.h"

enum {
    COLL_SLOTS = 16, /* the sends and receives that a round may post, unless more are reserved */
    COLL_STAGES = 11 /* the stages that a plan may have */
};

struct coll;
struct stage;
/* Posts one round, counting from 0, and returns whether there is another. A persistent collective
 * runs it again from round 0, so it keeps what changes in `c` or in scratch space. */
typedef bool coll_algorithm(struct coll *c, const struct stage *s, int round);

struct stage {
    coll_algorithm *algorithm;
    const struct team *team;
    int root; /* a place in the team; for a single send or receive, the other end */
    struct blocks send, receive;
    void *scratch[2]; /* each algorithm says what it needs here */
    /* For a ring, the index of each member's block. For an exchange, the order in which to post the
     * receives. NULL means 0, 1, 2 and so on. */
    const int *order;
    const struct team *senders; /* for an exchange, whom it receives from */
};

/* Some elements of another rank's partial result in a reduction. */
struct partial_range {
    int from; /* that rank, or -1 for no range */
    MPI_Count first, count;
};

/* One call. A blocking call keeps it on the stack, and does not use `request`. */
struct coll {
    struct request request;
    struct comm *comm;
    const struct op *op; /* set only for a reduction */
    int tag;
    uint64_t serial; /* tells this run from all others on the communicator; 0 rules out entries */
    bool blocks;
    uint32_t signature;
    uint32_t sent_signature;           /* the same, until the call fails */
    bool has_given_up;                 /* after a mismatch */
    struct list_node in_active;        /* in its engine's `collectives` */
    int error;                         /* the first, which is reported when the call ends */
    char *detail;                      /* that error's cause */
    struct gpu *gpu;                   /* of the first buffer that is on one, or NULL */
    const struct nccl_coll *nccl_coll; /* what NCCL might do in place of the stages, or NULL */

    /* How far it has got */
    int stage, round;               /* the next to be posted */
    int rank, size;                 /* those of the current stage's team */
    const void *partial;            /* the stage's result so far, which starts as its send buffer */
    struct partial_range unreduced; /* received, and not yet reduced into `partial` */
    struct fused_reduction fused;   /* for the ring reduce-scatter's current receive */
    int pending;                    /* the slots that this round has used */
    int reserved_slots;             /* the length of `slots`, set only if that is not `own_slots` */
    struct p2p_request *slots;      /* the requests for a round's sends and receives */

    /* See publish.h. */
    const struct team *outbox_team; /* whose ranks may all wait for one entry, or NULL */
    struct publish_watch *watches;  /* this round's */
    int watch_count;
    struct list_node in_watching; /* in its engine's `watching`, while it has any */

    /* The plan, and its memory */
    int stage_count;
    struct coll_resource *resources; /* to release at the end, the newest first */
    struct section_copy *copies;     /* of Fortran's buffers; a blocking call leaves it unset */
    size_t small_used;               /* the bytes of `small` that have been handed out */
    struct stage stages[COLL_STAGES];
    alignas(max_align_t) char small[1024]; /* scratch space that needs no malloc */
    struct p2p_request own_slots[COLL_SLOTS];
};

/* The collectives that have started and not finished, in all threads and on all communicators. It
 * is one for the process because NCCL's rule about concurrent calls is (nccl_coll.c). */
extern int coll_active_count;

/* Running */

/* These five are for the macros below. `planned` is what the planner returned. */
void coll_begin(struct coll *c, struct comm *comm);
int coll_run(struct coll *c, int planned);
int coll_run_as(struct coll *c, int planned, enum coll_call call);
struct coll *coll_create(struct comm *comm);
int coll_submit(struct coll *c, int planned, bool persistent, struct request **out);

/* These call `planner(c, ...)` and yield an error class. COLL_RUN then blocks until the collective
 * is over. COLL_START starts it and sets `*out` to its request. COLL_PERSIST sets `*out` to an
 * inactive persistent request, whose algorithms, scratch space and tag are fixed from then on. */
#define COLL_RUN(comm, planner, ...)                                                               \
    ({                                                                                             \
        struct coll on_stack;                                                                      \
        coll_begin(&on_stack, (comm));                                                             \
        coll_run(&on_stack, planner(&on_stack, ##__VA_ARGS__));                                    \
    })
/* COLL_RUN for the library's own use of a planner, as a part of `call`. */
#define COLL_RUN_AS(call, comm, planner, ...)                                                      \
    ({                                                                                             \
        struct coll on_stack;                                                                      \
        coll_begin(&on_stack, (comm));                                                             \
        coll_run_as(&on_stack, planner(&on_stack, ##__VA_ARGS__), (call));                         \
    })
#define COLL_SUBMIT(comm, persistent, out, planner, ...)                                           \
    ({                                                                                             \
        struct coll *on_heap = coll_create(comm);                                                  \
        coll_submit(on_heap, planner(on_heap, ##__VA_ARGS__), (persistent), (out));                \
    })
#define COLL_START(comm, out, ...) COLL_SUBMIT(comm, false, out, __VA_ARGS__)
#define COLL_PERSIST(comm, out, ...) COLL_SUBMIT(comm, true, out, __VA_ARGS__)

/* Runs `c` as the first part of the blocking call `whole`, with that one's tag and signature. */
int coll_run_within(struct coll *c, int planned, const struct coll *whole);

/* For planners. Memory and references that these give last as long as the collective. */

/* Says which call it is, before coll_use_op. `root` is the call's argument, or 0 if it has none. */
static inline void coll_identify(struct coll *c, enum coll_call call, int root)
{
    c->signature = signature_of_call(call, root == MPI_ROOT ? c->comm->local.rank : root);
}

/* These append a stage, with root 0. The caller sets any other field that the algorithm reads. */
struct stage *coll_add(struct coll *c, coll_algorithm *algorithm, const struct team *team,
                       struct data send, struct data receive);
struct stage *coll_add_blocks(struct coll *c, coll_algorithm *algorithm, const struct team *team,
                              struct blocks sent, struct blocks received);
/* Returns space for the program's data. Without memory it returns NULL and the collective fails
 * before its first round, so a planner need not check, but must not touch the space itself. */
void *coll_scratch(struct coll *c, size_t size);
/* Returns scratch space with the same count and type as `shape`. */
struct data coll_scratch_like(struct coll *c, struct data shape);
/* Returns an uninitialised array for the planner to fill. Without memory it ends the process. */
void *coll_array(struct coll *c, int count, size_t size);
/* Returns blocks whose list, `each`, the caller fills in. */
struct blocks coll_list_blocks(struct coll *c, int count);
/* Returns scratch space for blocks of the same sizes, as plain bytes that lie end to end. */
struct blocks coll_packed_blocks(struct coll *c, const struct blocks *blocks, int count);
/* Lets a round post this many sends and receives. Call it at most once, while none is posted. */
void coll_reserve_slots(struct coll *c, int slots);
/* Keeps an object alive, since the program may free it while the collective is in flight. */
void coll_retain(struct coll *c, void *object);
/* Keeps the data's type alive, and notes whether the data is on a GPU. Call it before adding any
 * stage that uses the data. */
void coll_use_data(struct coll *c, const struct data *data);

/* Checks a buffer of the program's as data_check does, and then calls coll_use_data. */
static inline int coll_check(struct coll *c, const struct data *data, const char *which)
{
    int rc = data_check(data, which);
    if (rc == MPI_SUCCESS)
        coll_use_data(c, data);
    return rc ? rc : section_check_copy(data->base, *data);
}

/* For algorithms. Their ranks are places in the stage's team. */

/* These post a send or a receive, which is complete before the next round. */
void coll_send(struct coll *c, struct data data, int to);
void coll_receive(struct coll *c, struct data data, int from);
/* The same for a sender who need not be in the team. */
void coll_receive_from(struct coll *c, struct data data, const struct member *from);
/* Stands for a message from this rank to itself, so data that does not fit is an error. */
void coll_copy(struct coll *c, struct data into, struct data from);

/* The envelopes of the call's messages. */
static inline struct envelope coll_envelope_to(const struct coll *c, const struct member *to,
                                               uint32_t signature)
{
    return (struct envelope){ to->context | c->comm->subcontext,
                              frame_source_of_collective(signature), c->tag };
}

static inline struct envelope coll_envelope_from(const struct coll *c, int peer)
{
    return (struct envelope){ c->comm->context | c->comm->subcontext, peer, c->tag };
}

/* Does op_reduce with the call's operation, unless the call has failed. The operands may then be
 * anything, which the program's own operation may not be ready for. */
static inline void coll_reduce(const struct coll *c, struct data out, const void *a, const void *b)
{
    if (!UNLIKELY(c->error))
        op_reduce(c->op, out, a, b);
}

/* Returns (rank + distance) modulo size. It loops because a division would be slower. */
static inline int coll_rank_at(const struct coll *c, int64_t distance)
{
    ASSERT(c->rank >= 0 && c->rank < c->size);
    ASSERT(distance >= -2 * (int64_t)c->size && distance <= 2 * (int64_t)c->size);
    int64_t rank = c->rank + distance;
    while (rank < 0)
        rank += c->size;
    while (rank >= c->size)
        rank -= c->size;
    return (int)rank;
}

/* Returns the block of the member who is `distance` places further round the ring. */
static inline struct data coll_block_at(const struct coll *c, const struct stage *s,
                                        const struct blocks *blocks, int64_t distance)
{
    int place = coll_rank_at(c, distance);
    return blocks_at(blocks, s->order ? s->order[place] : place);
}
