/* gpu_misuse.c - programs that use the doubles of CUDA and NCCL well and badly: gpu_misuse CASE...
 * Each runs in a child. Some have a silent partner, which is rank 1 on another device. */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu_api.h"

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))
#define OK(call) CHECK((call) == 0)
#define POINTER(address) ((void *)(address))

enum { SIZE = 4096, PIECE = 2 << 20 };

static struct {
    _Atomic int steps[2];
    CUipcMemHandle handle;
    ncclUniqueId id;
} * shared;
static int rank;
static CUcontext context;
static CUstream stream; /* it does not wait for the default one */
static CUevent event;
static CUdeviceptr a, b, pinned, other;
static char pageable[SIZE];
static ncclComm_t comm;

static _Noreturn void fail(const char *what)
{
    printf("failed: %s\n", what);
    _exit(1);
}

static void say(CUresult result)
{
    const char *name;
    OK(cuGetErrorName(result, &name));
    if (rank == 0)
        puts(name);
}

static void use_device(int device)
{
    OK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context));
}

static void start(void)
{
    use_device(rank);
    OK(cuMemAlloc(&a, SIZE) || cuMemAlloc(&b, SIZE) || cuMemAllocHost((void **)&pinned, SIZE));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) || cuEventCreate(&event, 0));
    memset(POINTER(pinned), 0, SIZE);
}

static void meet(void)
{
    for (int step = ++shared->steps[rank]; shared->steps[!rank] < step;)
        usleep(100);
}

static void start_two(void)
{
    if ((rank = fork() == 0)) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(STDERR_FILENO);
    }
    start();
}

static void copy(CUdeviceptr into, CUdeviceptr from)
{
    OK(cuMemcpyAsync(into, from, SIZE, stream));
}

static void finish(void)
{
    while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
        usleep(100);
}

static void expect_byte(CUdeviceptr address, unsigned char value)
{
    OK(cuMemcpyDtoH(pageable, address, 1));
    CHECK(pageable[0] == (char)value);
}

static void hold_default_stream(void)
{
    OK(cuStreamWaitValue32(NULL, pinned + SIZE - 4, 1, CU_STREAM_WAIT_VALUE_EQ));
}

/* The CUDA double */

static void map_two_pieces(size_t accessible)
{
    CUmemAllocationProp where = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = { CU_MEM_LOCATION_TYPE_DEVICE, 0 } };
    CUmemAccessDesc access = { where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    CUmemGenericAllocationHandle piece;
    OK(cuMemAddressReserve(&other, (size_t)2 * PIECE, 0, 0, 0));
    for (size_t i = 0; i < 2; i++)
        OK(cuMemCreate(&piece, PIECE, &where, 0) ||
           cuMemMap(other + i * PIECE, PIECE, 0, piece, 0));
    OK(cuMemSetAccess(other, accessible * PIECE, &access, 1));
}

static unsigned long long attribute(CUpointer_attribute which, CUdeviceptr address)
{
    unsigned long long value = 0;
    OK(cuPointerGetAttributes(1, &which, &(void *){ &value }, address));
    return value;
}

static void describe(const char *kind, CUdeviceptr address)
{
    printf("%s type=%llu managed=%llu context=%d ipc=%llu\n", kind,
           attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address),
           attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, address),
           attribute(CU_POINTER_ATTRIBUTE_CONTEXT, address) != 0,
           attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, address));
}

static void kinds(void)
{
    describe("pageable", (uintptr_t)pageable);
    describe("pinned", pinned);
    describe("device", a + 1);
    OK(cuMemAllocManaged(&other, SIZE, CU_MEM_ATTACH_GLOBAL));
    describe("managed", other);
    OK(cuMemAllocAsync(&other, SIZE, NULL));
    describe("pool", other);
    map_two_pieces(2);
    describe("mapped", other + PIECE);
    OK(cuMemsetD8(other + PIECE - 1, 5, 2));
    expect_byte(other + PIECE, 5);
}

static void correct(void)
{
    expect_byte(a, 0xA5);
    hold_default_stream();
    OK(cuMemsetD8(a, 7, SIZE) || cuEventRecord(event, CU_STREAM_LEGACY));
    copy(b, pinned);
    finish();
    CHECK(cuEventQuery(event) == CUDA_ERROR_NOT_READY);
    *(uint32_t *)(pinned + SIZE - 4) = 1;
    OK(cuEventQuery(event) && cuEventQuery(event) && cuEventQuery(event));
    OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    copy(b, a);
    expect_byte(b, 7);
    unsigned long long id = attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, a), before, after;
    OK(cuMemFree(a) || cuMemAlloc(&other, 1));
    CHECK(other == a && attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, a) != id);
    OK(cuCtxGetId(context, &before) || cuDevicePrimaryCtxReset(0));
    use_device(0);
    CHECK(cuCtxGetId(context, &after) == CUDA_SUCCESS && after != before);
}

static void list(void)
{
    int count = 0;
    cuDeviceGetCount(&count);
    for (int i = 0; i < count; i++) {
        OK(cuDeviceGetPCIBusId(pageable, SIZE, i));
        puts(pageable);
    }
}

static void *copy_in_thread(void *unused)
{
    copy(b, a);
    return NULL;
}

static void in_thread(void *(*function)(void *))
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, function, NULL) || pthread_join(thread, NULL));
}

static CUresult copy_rows(size_t pitch, size_t height)
{
    CUDA_MEMCPY2D rows = { .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = a,
                           .srcPitch = pitch,
                           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = b,
                           .dstPitch = 8,
                           .WidthInBytes = 8,
                           .Height = height };
    return cuMemcpy2DAsync(&rows, stream);
}

static CUresult open_handle(void)
{
    return cuIpcOpenMemHandle(&other, shared->handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

/* Rank 1 offers a new allocation at the address of its last. */
static void export(void)
{
    meet();
    if (rank == 1)
        OK(cuMemFree(a) || cuMemAlloc(&a, SIZE) || cuMemsetD8(a, 9, SIZE) || cuCtxSynchronize() ||
           cuIpcGetMemHandle(&shared->handle, a));
    meet();
}

static void import(void)
{
    export();
    while (rank == 1)
        export();
    OK(open_handle());
    CHECK(other != a);
}

/* The NCCL double */

static ncclResult_t settle(ncclResult_t state)
{
    for (; state == ncclInProgress; usleep(100))
        OK(ncclCommGetAsyncError(comm, &state));
    return state;
}

static ncclResult_t join(int size)
{
    ncclUniqueId *id = &shared->id;
    if (rank == 0)
        OK(ncclGetUniqueId(id));
    if (size > 1)
        meet();
    return settle(
        ncclCommInitRankConfig(&comm, size, *id, rank, (ncclConfig_t *)&NCCL_NONBLOCKING));
}

static ncclResult_t sum(CUdeviceptr from, CUdeviceptr into, size_t count)
{
    return ncclAllReduce(POINTER(from), POINTER(into), count, ncclInt32, ncclSum, comm, stream);
}

static void run(ncclResult_t started)
{
    OK(settle(started));
    finish();
}

static void reduce(ncclDataType_t type, ncclRedOp_t op, int root)
{
    run(ncclReduce(POINTER(a), POINTER(b), 1, type, op, root, comm, stream));
}

/* Keeps rank 1 alive, so that it is still there when rank 0 finds a fault. */
static void keep_partner(void)
{
    while (rank == 1)
        pause();
}

static void combines_each_type(void)
{
    static const struct {
        ncclDataType_t type;
        ncclRedOp_t op;
        uint64_t given[2], result;
    } rows[] = {
        { ncclInt8, ncclMax, { 0xff, 1 }, 1 },
        { ncclUint8, ncclMax, { 0xff, 1 }, 0xff },
        { ncclInt32, ncclMin, { 1, UINT32_MAX }, UINT32_MAX },
        { ncclUint32, ncclSum, { UINT32_MAX, 3 }, 2 },
        { ncclInt64, ncclProd, { UINT64_MAX, 2 }, UINT64_MAX - 1 },
        { ncclUint64, ncclMin, { UINT64_MAX, 2 }, 2 },
        { ncclFloat32, ncclSum, { 0x3f800000, 0x40000000 }, 0x40400000 },
        { ncclFloat64, ncclMin, { 0x4000000000000000, 1 }, 1 },
        { ncclFloat16, ncclSum, { 0x6801, 0x3c00 }, 0x6802 },  /* 2050 + 1, a tie */
        { ncclFloat16, ncclSum, { 0x7bff, 0x7bff }, 0x7c00 },  /* overflow */
        { ncclFloat16, ncclProd, { 0x0400, 0xb800 }, 0x8200 }, /* subnormal */
        { ncclBfloat16, ncclProd, { 0x4040, 0xc000 }, 0xc0c0 },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        uint64_t result;
        OK(cuMemcpyHtoD(a, &rows[i].given[rank], 8) || cuCtxSynchronize());
        run(ncclAllReduce(POINTER(a), POINTER(a), 1, rows[i].type, rows[i].op, comm, stream));
        CHECK(cuMemcpyDtoH(&result, a, 8) == CUDA_SUCCESS && result == rows[i].result);
    }
}

static void moves_each_way(void)
{
    const char wanted[2][7] = { { 4, 1, 3, 4, 3, 0, 3 }, { 6, 1, 3, 0, 3, 0, 1 } };
    char given[2] = { (char)(2 * rank + 1), (char)(2 * rank + 2) }, *from = POINTER(a);
    char *into = POINTER(b);
    OK(cuMemcpyHtoD(a, given, 2) || cuMemsetD8(b, 0, SIZE) || cuCtxSynchronize());
    OK(ncclGroupStart() || ncclReduceScatter(from, into, 1, ncclInt8, ncclSum, comm, stream) ||
       ncclAllGather(from, into + 1, 1, ncclInt8, comm, stream) ||
       ncclReduce(from, rank ? NULL : into + 3, 1, ncclInt8, ncclSum, 0, comm, stream) ||
       ncclBroadcast(rank ? from : NULL, into + 4, 1, ncclInt8, 1, comm, stream) ||
       ncclRecv(into + 6, 1, ncclInt8, !rank, comm, stream) ||
       ncclSend(from, 1, ncclInt8, !rank, comm, stream));
    run(ncclGroupEnd());
    OK(cuMemcpyDtoH(pageable, b, sizeof *wanted));
    CHECK(memcmp(pageable, wanted[rank], sizeof *wanted) == 0);
}

static void survives_failure(void)
{
    ncclResult_t result = settle(sum(a, b, 1));
    for (int i = 0; i < 10; i++)
        CHECK(cuStreamQuery(stream) == CUDA_ERROR_NOT_READY || result != ncclSuccess);
    meet();
    OK(ncclCommAbort(comm));
    finish();
    if (rank == 0)
        puts(ncclGetErrorString(result));
}

/* The name, how it starts, and its steps. */
/* clang-format off */
#define CASES(X)                                                                                   \
    X(correct_cuda, start, correct())                                                              \
    X(lists_kinds, start, kinds())                                                                 \
    X(lists_devices, nothing, say(cuDeviceGet(&rank, 0)), say(cuInit(0)), list())                  \
    X(allocates_twice, start, say(cuMemAlloc(&a, 1)), say(cuMemAlloc(&b, 1)))                      \
    X(copies_rows, start, say(copy_rows(16, 2)), say(copy_rows(4, 2)), say(copy_rows(SIZE, 2)))    \
    X(touches_device, start, *(volatile char *)a = 0)                                              \
    X(reads_early, start, copy(pinned, a), CHECK(*(char *)pinned != 0))                            \
    X(reuses_source, start, copy(a, pinned), *(char *)pinned = 1, finish(), expect_byte(a, 0))     \
    X(trusts_memcpy, start, cuMemcpyHtoD(a, pageable, SIZE), copy(b, a),                           \
      cuStreamSynchronize(stream))                                                                 \
    X(runs_ahead, start, hold_default_stream(), cuMemsetD8Async(a, 1, 1, NULL), copy(b, a),        \
      finish())                                                                                    \
    X(blocks, start, hold_default_stream(), cuStreamSynchronize(CU_STREAM_LEGACY))                 \
    X(queries_in_capture, start, cuStreamBeginCapture(stream, 0), cuEventQuery(event))             \
    X(joins_capture, start, cuStreamCreate(&stream, 0), cuStreamBeginCapture(stream, 0),           \
      cuEventRecord(event, CU_STREAM_LEGACY))                                                      \
    X(overruns, start, copy(b, a + 1))                                                             \
    X(overlaps, start, cuMemcpyDtoD(a, a + 1, 2))                                                  \
    X(swaps_direction, start, cuMemcpyDtoH(POINTER(a), b, 1))                                      \
    X(uses_freed, start, cuMemFree(a), copy(b, a))                                                 \
    X(frees_early, start, copy(b, a), cuMemFree(a), cuMemAlloc(&a, SIZE), finish())                \
    X(frees_middle, start, cuMemFree(a + 1))                                                       \
    X(lacks_access, start, map_two_pieces(1), copy(b, other + PIECE - 1))                          \
    X(lacks_context, start, in_thread(copy_in_thread))                                             \
    X(pops_twice, start, cuCtxPopCurrent(NULL), cuCtxPopCurrent(NULL))                             \
    X(over_releases, start, cuDevicePrimaryCtxRelease(0), cuDevicePrimaryCtxRelease(0))            \
    X(keeps_stream, start, cuDevicePrimaryCtxReset(0), use_device(0), finish())                    \
    X(keeps_event, start, cuDevicePrimaryCtxReset(0), use_device(0), cuEventQuery(event))          \
    X(mixes_contexts, start, use_device(1), cuEventRecord(event, NULL))                            \
    X(shares, start_two, import(), expect_byte(other + SIZE - 1, 9), export(), say(open_handle()), \
      cuIpcCloseMemHandle(other), say(open_handle()))                                              \
    X(exports_middle, start, cuIpcGetMemHandle(&shared->handle, a + 1))                            \
    X(imports_own, start, cuIpcGetMemHandle(&shared->handle, a), open_handle())                    \
    X(touches_mapping, start_two, import(), *(volatile char *)other = 0)                           \
    X(keeps_mapping, start_two, import(), export(), copy(b, other))                                \
    X(closes_early, start_two, import(), copy(b, other), cuIpcCloseMemHandle(other), finish())     \
    X(correct_nccl, join_two, combines_each_type(), moves_each_way(), OK(ncclCommDestroy(comm)),   \
      meet())                                                                                      \
    X(fails, join_two, survives_failure())                                                         \
    X(shares_gpu, start_two, use_device(0), CHECK(join(2) == ncclInvalidUsage), meet())            \
    X(gives_host, join_one, sum(pinned, b, 1))                                                     \
    X(gives_foreign, join_one, use_device(1), cuMemAlloc(&a, SIZE), sum(a, b, 1))                  \
    X(gives_too_little, join_one, sum(a, b, SIZE))                                                 \
    X(shifts_in_place, join_one, sum(a, a + 4, 2))                                                 \
    X(clashes_in_group, join_one, ncclGroupStart(), sum(a, b, 1), sum(b, b, 1))                    \
    X(hurries, join_one, sum(a, b, 1), sum(a, b, 1))                                               \
    X(trusts_stream, join_one, cuMemsetD8(a, 1, 4), cuCtxSynchronize(), sum(a, b, 1), finish(),    \
      expect_byte(b, 1))                                                                           \
    X(skips_default, join_one, hold_default_stream(), cuMemsetD8(a, 1, 4), run(sum(a, b, 1)))      \
    X(uses_two, join_one, settle(sum(a, a, 1)), join(1), sum(b, b, 1))                             \
    X(uses_aborted, join_one, ncclCommAbort(comm), sum(a, b, 1))                                   \
    X(differs_in_count, join_two, run(sum(a, b, 1 + rank)))                                        \
    X(differs_in_type, join_two, reduce(rank ? ncclInt32 : ncclUint32, ncclSum, 0))                \
    X(differs_in_op, join_two, reduce(ncclInt32, rank ? ncclMin : ncclMax, 0))                     \
    X(differs_in_root, join_two, reduce(ncclInt32, ncclSum, rank))                                 \
    X(differs_in_call, join_two, rank ? run(sum(a, b, 1)) : reduce(ncclInt32, ncclSum, 0))         \
    X(sums_alone, join_two, keep_partner(), set_zero_timeout(), run(sum(a, b, 1)))                          \
    X(destroys_alone, join_two, keep_partner(), set_zero_timeout(), ncclCommDestroy(comm))
/* clang-format on */

static void nothing(void)
{
}

static void join_one(void)
{
    start();
    OK(join(1));
}

static void join_two(void)
{
    start_two();
    OK(join(2));
}

static void set_zero_timeout(void)
{
    setenv("NCCL_DOUBLE_TIMEOUT", "0", 1);
}

#define DEFINE(name, opening, ...)                                                                 \
    static void name(void)                                                                         \
    {                                                                                              \
        opening(), __VA_ARGS__;                                                                    \
    }
#define ROW(name, ...) { #name, name },

CASES(DEFINE)

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = { CASES(ROW) };

static void run_in_child(void (*function)(void))
{
    memset(shared, 0, sizeof *shared);
    pid_t child = fork();
    if (child == 0) {
        function();
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT)
        puts(strsignal(WTERMSIG(status)));
    while (wait(NULL) > 0) /* its partner */
        continue;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    for (int i = 1; i < argc; i++) {
        size_t found = 0;
        while (strcmp(cases[found].name, argv[i]) != 0)
            CHECK(++found < COUNT_OF(cases));
        if (argc == 2 && getenv("CUDA_DOUBLE_COUNTS")) /* a child's are not printed */
            cases[found].run();
        else
            run_in_child(cases[found].run);
    }
    return 0;
}
