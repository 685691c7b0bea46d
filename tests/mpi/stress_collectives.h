/* stress_collectives.h - the step of stress.c that runs a blocking, nonblocking or persistent
 * collective. The last two stay outstanding during later steps. */
#pragma once

#include "stress.h"

/* The reductions come last. */
enum kind { BARRIER, BCAST, ALLGATHER, ALLTOALL, ALLREDUCE, REDUCE, SCAN, REDUCE_SCATTER, KINDS };
enum form { BLOCKING, NONBLOCKING, PERSISTENT };
enum operation { BUILT_IN_SUM, OWN_SUM, OWN_COMPOSITION, OPERATIONS };

struct collective {
    enum kind kind;
    enum operation operation;
    int root, salt;
    size_t count; /* of words in each rank's part */
    bool is_in_place;
    struct buffer in, out;
};

static inline void add(const uint32_t *in, uint32_t *inout, size_t count)
{
    for (size_t i = 0; i < count; i++)
        inout[i] += in[i];
}

/* A word's halves are the a and b of the map ax + b. Composing maps is not commutative. */
static inline void compose(const uint32_t *in, uint32_t *inout, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t a = in[i] >> 16, b = in[i];
        inout[i] = (a * (inout[i] >> 16)) << 16 | ((a * inout[i] + b) & 0xffff);
    }
}

static inline void add_for_mpi(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(self.allows_calls);
    add(in, inout, *count);
}

static inline void compose_for_mpi(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(self.allows_calls);
    compose(in, inout, *count);
}

static inline const uint32_t *input_of(const struct collective *c, int member)
{
    return content(c->salt + 1009 * member);
}

static inline void fill_collective(struct collective *c)
{
    c->salt = planned_salt();
    bool starts_in_out = c->is_in_place || (c->kind == BCAST && self.rank == c->root);
    buffer_fill(&c->in, input_of(c, self.rank), c->in.length);
    buffer_fill(&c->out, input_of(c, self.rank), starts_in_out ? c->out.length : 0);
}

static inline void check_collective(const struct collective *c)
{
    uint32_t *expected = allocate(c->out.length, 1);
    size_t count = c->count, bytes = count * sizeof *expected;
    size_t offset = c->kind == ALLTOALL || c->kind == REDUCE_SCATTER ? self.rank * count : 0;
    if (c->kind == BCAST)
        memcpy(expected, input_of(c, c->root), bytes);
    for (int i = 0; (c->kind == ALLGATHER || c->kind == ALLTOALL) && i < size; i++)
        memcpy(expected + i * count, input_of(c, i) + offset, bytes);
    bool has_result = c->kind != REDUCE || self.rank == c->root;
    if (c->kind >= ALLREDUCE && has_result) {
        int last = c->kind == SCAN ? self.rank : size - 1;
        memcpy(expected, input_of(c, last) + offset, bytes);
        for (int i = last - 1; i >= 0; i--)
            (c->operation == OWN_COMPOSITION ? compose : add)(input_of(c, i) + offset, expected,
                                                              count);
    }
    CHECK(buffer_holds(&c->out, expected, has_result ? c->out.length : 0));
    CHECK(buffer_holds(&c->in, input_of(c, self.rank), c->in.length));
    free(expected);
}

static inline void on_collective_done(void *operation, const MPI_Status *status)
{
    struct collective *c = operation;
    check_collective(c);
    buffer_free(&c->in);
    buffer_free(&c->out);
    free(c);
}

#define IN_FORM(blocking, nonblocking, ...)                                                        \
    (form == BLOCKING      ? blocking(__VA_ARGS__)                                                 \
     : form == NONBLOCKING ? nonblocking(__VA_ARGS__, request)                                     \
                           : blocking##_init(__VA_ARGS__, MPI_INFO_NULL, request))

static inline int call_collective(const struct collective *c, enum form form, MPI_Op op,
                                  MPI_Request *request)
{
    void *in = c->is_in_place ? MPI_IN_PLACE : c->in.bytes, *out = c->out.bytes;
    int count = (int)c->count;
    MPI_Datatype word = MPI_UINT32_T;
    MPI_Comm comm = self.comm;
    switch (c->kind) {
    case BARRIER:
        return IN_FORM(MPI_Barrier, MPI_Ibarrier, comm);
    case BCAST:
        return IN_FORM(MPI_Bcast, MPI_Ibcast, out, c->out.count, c->out.type, c->root, comm);
    case ALLGATHER:
        return IN_FORM(MPI_Allgather, MPI_Iallgather, in, count, word, out, count, word, comm);
    case ALLTOALL:
        return IN_FORM(MPI_Alltoall, MPI_Ialltoall, in, count, word, out, count, word, comm);
    case ALLREDUCE:
        return IN_FORM(MPI_Allreduce, MPI_Iallreduce, in, out, count, word, op, comm);
    case REDUCE:
        return IN_FORM(MPI_Reduce, MPI_Ireduce, in, out, count, word, op, c->root, comm);
    case SCAN:
        return IN_FORM(MPI_Scan, MPI_Iscan, in, out, count, word, op, comm);
    default:
        return IN_FORM(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, in, out, count, word,
                       op, comm);
    }
}

static inline struct collective *plan_collective(void)
{
    struct collective *c = allocate(1, sizeof *c);
    c->kind = planned(4) ? planned(KINDS) : ALLREDUCE;
    c->operation = planned(OPERATIONS);
    c->root = planned(size);
    c->is_in_place = (c->kind == ALLREDUCE || c->kind == SCAN) && planned(2);
    size_t parts_in = c->kind == ALLTOALL || c->kind == REDUCE_SCATTER ? size : 1;
    size_t parts_out = c->kind == ALLTOALL || c->kind == ALLGATHER ? size : 1;
    size_t bytes = c->kind == BARRIER ? 0 : planned_length();
    if (bytes * size > LONGEST && parts_in * parts_out > 1)
        bytes /= size;
    c->count = bytes / sizeof(uint32_t);
    bytes = c->count * sizeof(uint32_t);
    c->in = plain_buffer(parts_in * bytes);
    c->out = (c->kind == BCAST ? any_buffer : plain_buffer)(parts_out * bytes);
    return c;
}

static inline void run_collective(void)
{
    struct collective *c = plan_collective();
    enum form form = planned(5) ? NONBLOCKING + planned(2) : BLOCKING;
    MPI_Op op = MPI_SUM;
    if (c->operation != BUILT_IN_SUM)
        MPI_Op_create(c->operation == OWN_SUM ? add_for_mpi : compose_for_mpi,
                      c->operation == OWN_SUM, &op);
    MPI_Request request;
    fill_collective(c);
    call_collective(c, form, op, &request);
    if (op != MPI_SUM)
        MPI_Op_free(&op);
    buffer_free_type(&c->out);
    for (int repeats = form == PERSISTENT ? planned(3) : 0; repeats > 0; repeats--) {
        MPI_Start(&request);
        maybe_leave();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_collective(c);
        fill_collective(c);
    }
    if (form == PERSISTENT)
        MPI_Start(&request);
    if (form == BLOCKING)
        on_collective_done(c, NULL);
    else
        leave_pending(request, (struct completion){ on_collective_done, c });
}
