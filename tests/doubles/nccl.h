/* nccl.h - a test double of libnccl.so.2, built on the CUDA double.
 * Ranks share a memfd, so they must see each other's processes. Work ends only once every rank
 * that it involves has run it, and a rank that fails or aborts leaves the others waiting. Misuse
 * gets one line, "nccl double: RULE: detail", and SIGABRT. Two ranks on one GPU get
 * ncclInvalidUsage, unless NCCL_MULTI_RANK_GPU_ENABLE=1.
 *
 *   NCCL_DOUBLE_FAIL       CALL[:N],... fail at once with ncclSystemError, always or the Nth time
 *                          only. Two more names give errors that only ncclCommGetAsyncError shows:
 *                          "async" counts launches (a group is one), and "asyncInit" communicators
 *   NCCL_DOUBLE_FAIL_RANK  only where OMPI_COMM_WORLD_RANK is this
 *   NCCL_DOUBLE_COUNTS=1   at exit, prints "nccl double: calls: ncclAllReduce=2 ...", by name
 *   NCCL_DOUBLE_TIMEOUT    the seconds of waiting for other ranks that count as a hang (30) */
#pragma once

#include "cuda_hooks.h"
#include "gpu_calls.h"

#pragma GCC visibility push(hidden)

enum { MAX_RANKS = 64, MAX_OPERATIONS = 2 * MAX_RANKS };
enum kind { ALL_REDUCE, REDUCE, REDUCE_SCATTER, BROADCAST, ALL_GATHER, SEND, RECEIVE };

/* What the ranks must agree on. */
struct signature {
    enum kind kind;
    ncclDataType_t type;
    ncclRedOp_t op;
    int root; /* or the receiver */
    size_t count;
};

struct operation {
    struct signature signature;
    int peer; /* of a send or a receive */
    struct buffer {
        const char *address;
        size_t length; /* 0 if this rank does not use it */
    } from, into;
    const char *call;
};

/* The start of the memfd. Each rank's outgoing bytes are far beyond it. */
struct segment {
    struct member {
        uint64_t gpu;
        _Atomic int size; /* 0 until it has joined */
        _Atomic bool has_left;
    } members[MAX_RANKS];
    struct queue {
        _Atomic unsigned posted, taken;
        struct header {
            struct signature signature;
            int64_t offset;
        } headers[MAX_OPERATIONS];
    } queues[2][MAX_RANKS][MAX_RANKS]; /* for collectives and for sends, by sender and receiver */
};

/* A group, or a call outside one. */
struct batch {
    ncclComm_t comm;
    CUstream stream;
    bool is_lost;
    int64_t start;              /* 0 until it runs */
    int count, done, next_rank; /* `next_rank` is how far the current operation has come */
    struct operation operations[MAX_OPERATIONS];
};

/* It is never freed, so that use after its end can be reported. */
struct ncclComm {
    bool is_open, blocks, has_joined, has_launched, fails_to_join;
    int rank, size, ordinal, fd;
    ncclResult_t state;
    unsigned polls_left;
    int64_t start;
    struct segment *segment;
    struct batch *unlaunched;
    int in_flight;
    ncclComm_t older;
};

/* nccl_comms.c */
/* Takes the lock until the call returns, counts the call, and sets `fails` if it is to fail. */
#define BEGIN()                                                                                    \
    static struct call this_call = { .function = __func__ };                                       \
    HOLD_CUDA_LOCK();                                                                              \
    const bool fails = call_count(&this_call)
void need_ready(ncclComm_t comm);
ncclResult_t fail(ncclComm_t comm, ncclResult_t result, const char *why);
ncclResult_t batch_submit(struct batch *batch);
void check_timeout(int64_t start, const char *call, int rank);

/* nccl_exchange.c */
size_t type_size(ncclDataType_t type);
/* Stands in for the kernel. It frees the batch when it returns true. */
bool batch_step(void *argument);

#pragma GCC visibility pop
