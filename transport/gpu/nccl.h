/* nccl.h - declares the part of NCCL that Muster uses, so that the build does not need NCCL.
 * The library is loaded on demand, and `ncclName` is then called as `nccl.Name`. If NVIDIA's own
 * header has been included first, this one checks its declarations against that. */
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

/* ncclConfig_t as it was in NCCL 2.14, the first version with nonblocking communicators. A later
 * NCCL sees from `size` and `version` which fields are missing, and gives them their defaults. */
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

/* A process loads the library once, so there is one table. */
extern struct nccl_calls {
    NCCL_CALLS(NCCL_POINTER)
} nccl;

/* Loads NCCL, or finds the copy that the program has loaded already. Returns its version, as 22803
 * for 2.28.3, or -ENOENT. */
int nccl_load(struct cause *cause);
