/* nccl.h - the part of NCCL that Muster calls, through `nccl`, so that building needs none.
 * After NVIDIA's own header, this one checks itself against it. */
#pragma once

#include "common/cuda.h"

/* clang-format off */
#define NCCL_CONSTANTS(X)                                                                          \
    X(ncclSuccess, 0) X(ncclInProgress, 7) X(ncclSum, 0) X(ncclProd, 1) X(ncclMax, 2) X(ncclMin, 3)\
    X(ncclInt8, 0) X(ncclUint8, 1) X(ncclInt32, 2) X(ncclUint32, 3) X(ncclInt64, 4)                \
    X(ncclUint64, 5) X(ncclFloat16, 6) X(ncclFloat32, 7) X(ncclFloat64, 8) X(ncclBfloat16, 9)

#define NCCL_ARRAYS const void *, void *, size_t, ncclDataType_t
#define NCCL_CALLS(X)                                                                              \
    X(ncclResult_t, GetVersion, int *)                                                             \
    X(const char *, GetErrorString, ncclResult_t)                                                  \
    X(const char *, GetLastError, ncclComm_t)                                                      \
    X(ncclResult_t, GetUniqueId, ncclUniqueId *)                                                   \
    X(ncclResult_t, CommInitRankConfig, ncclComm_t *, int, ncclUniqueId, int, ncclConfig_t *)      \
    X(ncclResult_t, CommGetAsyncError, ncclComm_t, ncclResult_t *)                                 \
    X(ncclResult_t, CommAbort, ncclComm_t)                                                         \
    X(ncclResult_t, GroupStart, void)                                                              \
    X(ncclResult_t, GroupEnd, void)                                                                \
    X(ncclResult_t, AllReduce, NCCL_ARRAYS, ncclRedOp_t, ncclComm_t, CUstream)                     \
    X(ncclResult_t, Reduce, NCCL_ARRAYS, ncclRedOp_t, int, ncclComm_t, CUstream)                   \
    X(ncclResult_t, ReduceScatter, NCCL_ARRAYS, ncclRedOp_t, ncclComm_t, CUstream)                 \
    X(ncclResult_t, Broadcast, NCCL_ARRAYS, int, ncclComm_t, CUstream)                             \
    X(ncclResult_t, AllGather, NCCL_ARRAYS, ncclComm_t, CUstream)                                  \
    X(ncclResult_t, Send, const void *, size_t, ncclDataType_t, int, ncclComm_t, CUstream)         \
    X(ncclResult_t, Recv, void *, size_t, ncclDataType_t, int, ncclComm_t, CUstream)
/* clang-format on */

/* As it was in 2.14, the first version that need not block. Later ones fill in the rest. */
struct nccl_config {
    size_t size;
    unsigned magic, version;
    int blocking;
};

#define NCCL_NONBLOCKING ((struct nccl_config){ sizeof(struct nccl_config), 0xcafebeef, 21400, 0 })

#ifdef NCCL_MAJOR
NCCL_CONSTANTS(CHECK_CONSTANT)
CHECK_CONSTANT(offsetof(ncclConfig_t, blocking), offsetof(struct nccl_config, blocking))
CHECK_CONSTANT(sizeof(ncclUniqueId), 128)
#else
NCCL_CONSTANTS(DECLARE_CONSTANT)
typedef unsigned ncclResult_t, ncclDataType_t, ncclRedOp_t;
typedef struct ncclComm *ncclComm_t;
typedef struct nccl_config ncclConfig_t;
typedef struct {
    char internal[128];
} ncclUniqueId;
#endif

#define NCCL_PROTOTYPE(result, name, ...) result nccl##name(__VA_ARGS__);
#define NCCL_POINTER(result, name, ...) __typeof__(nccl##name) *(name);

NCCL_CALLS(NCCL_PROTOTYPE)

extern struct nccl_calls {
    NCCL_CALLS(NCCL_POINTER)
} nccl;

/* Returns its version, as 22803 for 2.28.3, or -ENOENT. The program's own copy is preferred. */
int nccl_load(struct cause *cause);
