/* Runs the programs of tests/mpi on GPU buffers. When preloaded, it copies each call's buffers to
 * GPU memory, and gives the library those copies. It copies back what has changed once the call or
 * its request is complete. */
#include "buffers.h"

enum { MOST_COPIES = 4096 };

/* The bytes that a call may touch, counted from the address that it was given. */
struct range {
    MPI_Aint low, high;
};

static struct gpu_copy {
    char *host, *before;
    struct buffer buffer;
    enum { THIS_CALL, REQUEST, FENCE, NEVER } until;
    MPI_Request request;
} copies[MOST_COPIES];
static int copy_count;

static struct range widen(struct range r, MPI_Aint start, MPI_Count count, MPI_Datatype type)
{
    MPI_Aint lb, extent, true_lb, true_extent;
    if (count <= 0)
        return r;
    PMPI_Type_get_extent(type, &lb, &extent);
    PMPI_Type_get_true_extent(type, &true_lb, &true_extent);
    MPI_Aint last = (count - 1) * extent, low = start + true_lb + (last < 0 ? last : 0),
             high = low + true_extent + labs(last);
    if (r.low == r.high)
        return (struct range){ low, high };
    return (struct range){ low < r.low ? low : r.low, high > r.high ? high : r.high };
}

static struct range one(MPI_Count count, MPI_Datatype type)
{
    return widen((struct range){ 0, 0 }, 0, count, type);
}

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lb, extent;
    PMPI_Type_get_extent(type, &lb, &extent);
    return extent;
}

static void *copy_to_gpu(const void *address, struct range r)
{
    size_t length = (size_t)(r.high - r.low);
    char *host = (char *)((uintptr_t)address + (uintptr_t)r.low);
    if (!length)
        return (void *)address;
    CHECK(copy_count < MOST_COPIES);
    struct gpu_copy *t = &copies[copy_count++];
    *t = (struct gpu_copy){ host, memcpy(allocate(length, 1), host, length),
                            buffer_of(host, length), THIS_CALL, MPI_REQUEST_NULL };
    return (void *)((uintptr_t)t->buffer.at - (uintptr_t)r.low);
}

/* The programs pass NULL for a buffer that does not count, whose other arguments may be junk. */
#define ON_GPU(address, range)                                                                     \
    (!(address) || (address) == MPI_IN_PLACE ? (void *)(address) : copy_to_gpu(address, range))

static void copy_back(const struct gpu_copy *t)
{
    char *after = fetch(t->buffer);
    if (memcmp(after, t->before, t->buffer.length) != 0)
        memcpy(t->host, after, t->buffer.length);
    free(after);
}

static void end_copies(unsigned until, MPI_Request request, bool persists)
{
    for (int i = copy_count - 1; i >= 0; i--) {
        if (copies[i].until != until || copies[i].request != request)
            continue;
        copy_back(&copies[i]);
        if (persists)
            continue;
        discard(copies[i].buffer);
        free(copies[i].before);
        copies[i] = copies[--copy_count];
    }
}

static int returned(int rc)
{
    end_copies(THIS_CALL, MPI_REQUEST_NULL, false);
    return rc;
}

static int keep_until(unsigned until, const MPI_Request *request, int rc)
{
    for (struct gpu_copy *t = copies; t < copies + copy_count; t++) {
        if (t->until == THIS_CALL) {
            t->until = until;
            t->request = request ? *request : MPI_REQUEST_NULL;
        }
    }
    return rc;
}

/* CUDA starts first, as in most programs. */
int MPI_Init(int *argc, char ***argv)
{
    start_cuda();
    int rc = PMPI_Init(argc, argv);
    PMPI_Comm_rank(WORLD, &rank);
    PMPI_Comm_size(WORLD, &size);
    current_case = "the shim";
    return rc;
}

/* Requests */

static MPI_Request *copy_of(int count, const MPI_Request *requests)
{
    return memcpy(allocate(count, sizeof *requests), requests, count * sizeof *requests);
}

static int end_completed(int count, MPI_Request *before, const MPI_Request *after, int rc)
{
    for (int i = 0; i < count; i++)
        if (before[i] != after[i])
            end_copies(REQUEST, before[i], false);
    free(before);
    return rc;
}

#define LIST(...) __VA_ARGS__
#define COMPLETION(Name, parameters, arguments)                                                    \
    int MPI_##Name(int count, MPI_Request *requests, LIST parameters)                              \
    {                                                                                              \
        MPI_Request *before = copy_of(count, requests);                                            \
        return end_completed(count, before, requests,                                              \
                             PMPI_##Name(count, requests, LIST arguments));                        \
    }

COMPLETION(Waitall, (MPI_Status * statuses), (statuses))
COMPLETION(Waitany, (int *index, MPI_Status *status), (index, status))
COMPLETION(Testall, (int *flag, MPI_Status *statuses), (flag, statuses))
COMPLETION(Testany, (int *index, int *flag, MPI_Status *status), (index, flag, status))

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    MPI_Request *before = copy_of(1, request);
    return end_completed(1, before, request, PMPI_Test(request, flag, status));
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    MPI_Request before = *request;
    int rc = PMPI_Wait(request, status);
    end_copies(REQUEST, before, before == *request);
    return rc;
}

int MPI_Start(MPI_Request *request)
{
    for (struct gpu_copy *t = copies; t < copies + copy_count; t++)
        if (t->until == REQUEST && t->request == *request)
            store(t->buffer, memcpy(t->before, t->host, t->buffer.length));
    return PMPI_Start(request);
}

/* Nothing says when a freed request is done with its buffers. */
int MPI_Request_free(MPI_Request *request)
{
    for (struct gpu_copy *t = copies; t < copies + copy_count; t++)
        if (t->until == REQUEST && t->request == *request)
            t->until = NEVER;
    return PMPI_Request_free(request);
}

/* Calls with buffers. Their parameters come in brackets, and then their arguments. */

#define BLOCKING(Name, parameters, ...)                                                            \
    int MPI_##Name(LIST parameters)                                                                \
    {                                                                                              \
        return returned(PMPI_##Name(__VA_ARGS__));                                                 \
    }
#define STARTING(Name, parameters, ...)                                                            \
    int MPI_##Name(LIST parameters, MPI_Request *request)                                          \
    {                                                                                              \
        return keep_until(REQUEST, request, PMPI_##Name(__VA_ARGS__, request));                    \
    }
#define FENCED(Name, parameters, ...)                                                              \
    int MPI_##Name(LIST parameters, MPI_Win win)                                                   \
    {                                                                                              \
        return keep_until(FENCE, NULL, PMPI_##Name(__VA_ARGS__, win));                             \
    }

/* clang-format off */
#define OUT(Count) const void *out, Count out_count, MPI_Datatype out_type
#define IN(Count) void *in, Count in_count, MPI_Datatype in_type
#define OUT_TIMES(n) ON_GPU(out, one((MPI_Count)out_count * (n), out_type)), out_count, out_type
#define IN_TIMES(n) ON_GPU(in, one((MPI_Count)in_count * (n), in_type)), in_count, in_type
#define PEER int peer, int tag, MPI_Comm comm
#define TARGET int peer, MPI_Aint place, int count, MPI_Datatype type

BLOCKING(Send, (OUT(int), PEER), OUT_TIMES(1), peer, tag, comm)
BLOCKING(Ssend, (OUT(int), PEER), OUT_TIMES(1), peer, tag, comm)
STARTING(Isend, (OUT(int), PEER), OUT_TIMES(1), peer, tag, comm)
STARTING(Isend_c, (OUT(MPI_Count), PEER), OUT_TIMES(1), peer, tag, comm)
STARTING(Issend, (OUT(int), PEER), OUT_TIMES(1), peer, tag, comm)
STARTING(Irecv, (IN(int), PEER), IN_TIMES(1), peer, tag, comm)
BLOCKING(Recv, (IN(int), PEER, MPI_Status *status), IN_TIMES(1), peer, tag, comm, status)
BLOCKING(Recv_c, (IN(MPI_Count), PEER, MPI_Status *status), IN_TIMES(1), peer, tag, comm, status)
BLOCKING(Mrecv, (IN(int), MPI_Message *message, MPI_Status *status), IN_TIMES(1), message, status)
BLOCKING(Sendrecv, (OUT(int), int to, int out_tag, IN(int), PEER, MPI_Status *status),
         OUT_TIMES(1), to, out_tag, IN_TIMES(1), peer, tag, comm, status)
BLOCKING(Sendrecv_replace, (IN(int), int to, int out_tag, PEER, MPI_Status *status),
         IN_TIMES(1), to, out_tag, peer, tag, comm, status)

#define PACKED ON_GPU(packed, one(room, MPI_BYTE)), room, position
BLOCKING(Pack, (OUT(int), void *packed, int room, int *position, MPI_Comm comm),
         OUT_TIMES(1), PACKED, comm)
BLOCKING(Unpack, (const void *packed, int room, int *position, IN(int), MPI_Comm comm),
         PACKED, IN_TIMES(1), comm)
BLOCKING(Pack_external,
         (const char *name, OUT(int), void *packed, MPI_Aint room, MPI_Aint *position),
         name, OUT_TIMES(1), PACKED)
BLOCKING(Unpack_external,
         (const char *name, const void *packed, MPI_Aint room, MPI_Aint *position, IN(int)),
         name, PACKED, IN_TIMES(1))

BLOCKING(File_write, (MPI_File file, OUT(int), MPI_Status *status), file, OUT_TIMES(1), status)
BLOCKING(File_write_at, (MPI_File file, MPI_Offset offset, OUT(int), MPI_Status *status),
         file, offset, OUT_TIMES(1), status)
BLOCKING(File_read_at, (MPI_File file, MPI_Offset offset, IN(int), MPI_Status *status),
         file, offset, IN_TIMES(1), status)

FENCED(Put, (OUT(int), TARGET), OUT_TIMES(1), peer, place, count, type)
FENCED(Get, (IN(int), TARGET), IN_TIMES(1), peer, place, count, type)
FENCED(Accumulate, (OUT(int), TARGET, MPI_Op op), OUT_TIMES(1), peer, place, count, type, op)
FENCED(Get_accumulate, (OUT(int), IN(int), TARGET, MPI_Op op),
       OUT_TIMES(1), IN_TIMES(1), peer, place, count, type, op)
/* clang-format on */

int MPI_Win_fence(int assertions, MPI_Win win)
{
    int rc = PMPI_Win_fence(assertions, win);
    end_copies(FENCE, MPI_REQUEST_NULL, false);
    return rc;
}

/* Collectives */

static int members(MPI_Comm comm)
{
    int count;
    PMPI_Comm_size(comm, &count);
    return count;
}

static int peers(MPI_Comm comm)
{
    int is_inter, count = members(comm);
    PMPI_Comm_test_inter(comm, &is_inter);
    if (is_inter)
        PMPI_Comm_remote_size(comm, &count);
    return count;
}

/* In the programs' topologies, a rank has as many sources as destinations. */
static int neighbours(MPI_Comm comm)
{
    int topology, count;
    PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART)
        PMPI_Cartdim_get(comm, &count);
    else
        PMPI_Dist_graph_neighbors_count(comm, &count, &(int){ 0 }, &(int){ 0 });
    return topology == MPI_CART ? 2 * count : count;
}

static int own_rank(MPI_Comm comm)
{
    int own;
    PMPI_Comm_rank(comm, &own);
    return own;
}

/* `start`, `count` and `type` are expressions in i. */
#define PARTS(n, start, count, type)                                                               \
    __extension__({                                                                                \
        struct range all = { 0, 0 };                                                               \
        for (int i = 0; i < (n); i++)                                                              \
            all = widen(all, start, count, type);                                                  \
        all;                                                                                       \
    })

/* `parameters` is a macro that takes the types of a count and of a displacement. */
#define COLLECTIVE(Name, name, parameters, ...)                                                    \
    BLOCKING(Name, (parameters(int, int), MPI_Comm comm), __VA_ARGS__, comm)                       \
    BLOCKING(Name##_c, (parameters(MPI_Count, MPI_Aint), MPI_Comm comm), __VA_ARGS__, comm)        \
    STARTING(I##name, (parameters(int, int), MPI_Comm comm), __VA_ARGS__, comm)                    \
    STARTING(Name##_init, (parameters(int, int), MPI_Comm comm, MPI_Info info), __VA_ARGS__, comm, \
             info)

/* clang-format off */
#define SPREAD(side, C, D) void *(side), const C *side##_counts, const D *side##_starts
#define VARIED(side, n)                                                                            \
    ON_GPU(side, PARTS(n, side##_starts[i] * extent_of(side##_type), side##_counts[i], side##_type)),\
    side##_counts, side##_starts, side##_type
#define MIXED(side, n)                                                                             \
    ON_GPU(side, PARTS(n, side##_starts[i], side##_counts[i], side##_types[i])),                     \
    side##_counts, side##_starts, side##_types

#define BCAST(C, D) IN(C), int root
#define EVEN(C, D) OUT(C), IN(C)
#define ROOTED(C, D) EVEN(C, D), int root
#define ALLGATHERV(C, D) OUT(C), SPREAD(in, C, D), MPI_Datatype in_type
#define GATHERV(C, D) ALLGATHERV(C, D), int root
#define SCATTERV(C, D) const SPREAD(out, C, D), MPI_Datatype out_type, IN(C), int root
#define ALLTOALLV(C, D)                                                                            \
    const SPREAD(out, C, D), MPI_Datatype out_type, SPREAD(in, C, D), MPI_Datatype in_type
#define ALLTOALLW(C, D)                                                                            \
    const SPREAD(out, C, D), const MPI_Datatype *out_types, SPREAD(in, C, D),                      \
    const MPI_Datatype *in_types
#define NEIGHBOUR_W(C, D) ALLTOALLW(C, MPI_Aint)
#define ALLREDUCE(C, D) const void *out, void *in, C count, MPI_Datatype type, MPI_Op op
#define REDUCE(C, D) ALLREDUCE(C, D), int root
#define SHARES(C, D) const void *out, void *in, const C *counts, MPI_Datatype type, MPI_Op op

#define OPERANDS(whole, share)                                                                     \
    ON_GPU(out, one(whole, type)), ON_GPU(in, one(out == MPI_IN_PLACE ? (whole) : (share), type))
#define TOTAL                                                                                      \
    __extension__({                                                                                \
        MPI_Count total = 0;                                                                       \
        for (int i = 0; i < members(comm); i++)                                                    \
            total += counts[i];                                                                    \
        total;                                                                                     \
    })
#define REDUCTION ON_GPU(out, one(count, type)), ON_GPU(in, one(count, type)), count, type, op

COLLECTIVE(Bcast, bcast, BCAST, IN_TIMES(1), root)
COLLECTIVE(Gather, gather, ROOTED, OUT_TIMES(1), IN_TIMES(peers(comm)), root)
COLLECTIVE(Gatherv, gatherv, GATHERV, OUT_TIMES(1), VARIED(in, peers(comm)), root)
COLLECTIVE(Scatter, scatter, ROOTED, OUT_TIMES(peers(comm)), IN_TIMES(1), root)
COLLECTIVE(Scatterv, scatterv, SCATTERV, VARIED(out, peers(comm)), IN_TIMES(1), root)
COLLECTIVE(Reduce, reduce, REDUCE, REDUCTION, root)
COLLECTIVE(Allreduce, allreduce, ALLREDUCE, REDUCTION)
COLLECTIVE(Scan, scan, ALLREDUCE, REDUCTION)
COLLECTIVE(Exscan, exscan, ALLREDUCE, REDUCTION)
COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, ALLREDUCE,
           OPERANDS((MPI_Count)count * members(comm), count), count, type, op)
COLLECTIVE(Reduce_scatter, reduce_scatter, SHARES,
           OPERANDS(TOTAL, counts[own_rank(comm)]), counts, type, op)

#define EXCHANGES(All, all, W, n)                                                                  \
    COLLECTIVE(All##gather, all##gather, EVEN, OUT_TIMES(1), IN_TIMES(n))                          \
    COLLECTIVE(All##gatherv, all##gatherv, ALLGATHERV, OUT_TIMES(1), VARIED(in, n))                \
    COLLECTIVE(All##toall, all##toall, EVEN, OUT_TIMES(n), IN_TIMES(n))                            \
    COLLECTIVE(All##toallv, all##toallv, ALLTOALLV, VARIED(out, n), VARIED(in, n))                 \
    COLLECTIVE(All##toallw, all##toallw, W, MIXED(out, n), MIXED(in, n))

EXCHANGES(All, all, ALLTOALLW, peers(comm))
EXCHANGES(Neighbor_all, neighbor_all, NEIGHBOUR_W, neighbours(comm))
/* clang-format on */
