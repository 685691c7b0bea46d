#include "transport/gpu/device.h"

#include <pthread.h>

#include "common/alloc.h"
#include "common/settings.h"

/* Calls the driver, and ends the process if the call fails. */
#define MUST(name, ...) must(cu.name(__VA_ARGS__), "cu" #name)

bool gpu_has_driver, gpu_was_sought;
_Thread_local const struct gpu *gpu_synchronized;

/* The driver and its contexts belong to the process, so this state does too. */
static struct cause driver_status;
/* The list only grows, at its front, so it can be searched without the lock. */
static struct gpu *_Atomic known_gpus;
static pthread_mutex_t known_gpus_lock = PTHREAD_MUTEX_INITIALIZER;

static void must(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS)
        message_fatal("cannot move GPU memory: %s gave %s", call, cuda_error_name(result));
}

static void load(void)
{
    gpu_was_sought = true;
    int version = setting_is_on(SETTING_GPU)
                      ? cuda_load(&driver_status)
                      : cause_set(&driver_status, 0, "the setting gpu is off");
    if ((gpu_has_driver = version > 0))
        cause_set(&driver_status, 0, "CUDA %d.%d", version / 1000, version % 1000 / 10);
}

const char *gpu_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, load); /* fails only for bad arguments */
    return driver_status.text;
}

/* While a graph is being captured, calls such as cuEventQuery fail and ruin the capture, in every
 * thread that is not in the relaxed mode. Our work is never part of the graph, so we use that mode.
 * Entries nest, and only the outermost one changes it. */
static _Thread_local struct {
    int depth;
    CUstreamCaptureMode outer_mode;
} entered;

static CUresult enter(const struct gpu *gpu)
{
    CUresult result = cu.CtxPushCurrent(gpu->context);
    if (result == CUDA_SUCCESS && entered.depth++ == 0) {
        entered.outer_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        MUST(ThreadExchangeStreamCaptureMode, &entered.outer_mode);
    }
    return result;
}

bool gpu_try_enter(const struct gpu *gpu)
{
    return enter(gpu) == CUDA_SUCCESS;
}

void gpu_enter(const struct gpu *gpu)
{
    if (gpu)
        must(enter(gpu), "cuCtxPushCurrent");
}

void gpu_leave(const struct gpu *gpu)
{
    if (!gpu)
        return;
    if (--entered.depth == 0)
        MUST(ThreadExchangeStreamCaptureMode, &entered.outer_mode);
    MUST(CtxPopCurrent, &(CUcontext){ NULL });
}

/* While a blocking stream is being captured, any other use of the default stream would ruin the
 * capture. The context must be current. */
static bool may_use_default_stream(void)
{
    CUstreamCaptureStatus status;
    return cu.StreamIsCapturing(CU_STREAM_LEGACY, &status) != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

/* Contexts */

/* Returns 0 if the driver is too old to have ids, and all ones for a destroyed context. */
static unsigned long long id_of(CUcontext context)
{
    unsigned long long id = 0;
    return !cu.CtxGetId || cu.CtxGetId(context, &id) == CUDA_SUCCESS ? id : ~0ULL;
}

bool gpu_is_alive(const struct gpu *gpu)
{
    return id_of(gpu->context) == gpu->id;
}

bool gpu_is_busy(const struct gpu *gpu)
{
    if (!gpu_is_alive(gpu))
        return false;
    gpu_enter(gpu);
    bool is_busy =
        !may_use_default_stream() || cu.StreamQuery(CU_STREAM_LEGACY) == CUDA_ERROR_NOT_READY;
    gpu_leave(gpu);
    return is_busy;
}

/* Returns a device's primary context. If the program has not created it, we do so and keep the
 * reference if `may_create`, and otherwise return NULL. */
static CUcontext primary_context(CUdevice device, bool may_create)
{
    CUcontext context = NULL;
    int is_active = 0;
    MUST(DevicePrimaryCtxGetState, device, &(unsigned){ 0 }, &is_active);
    if (is_active || may_create)
        MUST(DevicePrimaryCtxRetain, &context, device);
    if (is_active)
        MUST(DevicePrimaryCtxRelease, device);
    return context;
}

static struct gpu *find(CUcontext context, unsigned long long id)
{
    struct gpu *gpu = known_gpus;
    while (gpu && (gpu->context != context || gpu->id != id))
        gpu = gpu->next;
    return gpu;
}

COLD static struct gpu *add(CUcontext context, unsigned long long id)
{
    (void)pthread_mutex_lock(&known_gpus_lock); /* a plain mutex cannot fail */
    struct gpu *gpu = find(context, id);
    if (!gpu) {
        gpu = alloc_zeroed(1, sizeof *gpu);
        *gpu = (struct gpu){ .context = context, .id = id, .next = known_gpus };
        gpu_enter(gpu);
        MUST(CtxGetDevice, &gpu->device);
        for (int i = 0; i < STREAM_COUNT; i++)
            MUST(StreamCreate, &gpu->streams[i], CU_STREAM_NON_BLOCKING);
        gpu_leave(gpu);
        gpu->is_primary = primary_context(gpu->device, false) == context;
        known_gpus = gpu;
    }
    (void)pthread_mutex_unlock(&known_gpus_lock);
    return gpu;
}

/* Chooses a context for memory that belongs to none. Any context on the memory's device will do,
 * so the current one is preferred. A negative ordinal means that it has no device either. */
static CUcontext borrow_context(int ordinal)
{
    CUcontext current = NULL;
    CUdevice wanted, present;
    MUST(CtxGetCurrent, &current);
    MUST(DeviceGet, &wanted, ordinal < 0 ? 0 : ordinal);
    if (current && cu.CtxGetDevice(&present) == CUDA_SUCCESS && (present == wanted || ordinal < 0))
        return current;
    return primary_context(wanted, true);
}

/* The query fails until the program has initialised CUDA, and until then all memory is the host's.
 * The program may do that at any time, so the failure cannot be remembered. */
struct gpu_place gpu_locate(const void *address)
{
    static CUpointer_attribute asked[] = { CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                           CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                           CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                           CU_POINTER_ATTRIBUTE_CONTEXT };
    unsigned type = 0, is_managed = 0;
    int ordinal = 0;
    CUcontext context = NULL;
    void *answers[] = { &type, &is_managed, &ordinal, &context };
    if (cu.PointerGetAttributes(COUNT_OF(asked), asked, answers, (uintptr_t)address) || !type)
        return (struct gpu_place){ MEMORY_HOST, NULL };
    if (type == CU_MEMORYTYPE_HOST && context && !is_managed)
        return (struct gpu_place){ MEMORY_PINNED, NULL };
    enum memory_kind kind = is_managed ? MEMORY_MANAGED : context ? MEMORY_DEVICE : MEMORY_MAPPED;
    if (!context)
        context = borrow_context(type == CU_MEMORYTYPE_HOST ? -1 : ordinal);
    unsigned long long id = id_of(context);
    struct gpu *gpu = find(context, id);
    return (struct gpu_place){ kind, gpu ? gpu : add(context, id) };
}

bool gpu_find_allocation(const void *address, size_t length, struct gpu_allocation *out)
{
    static CUpointer_attribute asked[] = { CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                           CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                           CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                           CU_POINTER_ATTRIBUTE_BUFFER_ID };
    unsigned is_shareable = 0;
    *out = (struct gpu_allocation){ 0 };
    void *answers[] = { &is_shareable, &out->base, &out->size, &out->id };
    return !cu.PointerGetAttributes(COUNT_OF(asked), asked, answers, (uintptr_t)address) &&
           is_shareable && (uintptr_t)address - out->base + length <= out->size;
}

/* Copies */

void gpu_copy(struct gpu *gpu, enum gpu_stream stream, const struct gpu_rows *rows)
{
    CUDA_MEMCPY2D all = { .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = (uintptr_t)rows->from,
                          .srcPitch = rows->from_pitch,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = (uintptr_t)rows->into,
                          .dstPitch = rows->into_pitch,
                          .WidthInBytes = rows->width,
                          .Height = rows->count };
    gpu_enter(gpu);
    /* The driver refuses a 2D copy with some pitches, or across allocations. Then each row is
     * copied by itself. */
    if (rows->count == 1 || cu.Memcpy2DAsync(&all, gpu->streams[stream]) != CUDA_SUCCESS)
        for (size_t i = 0; i < rows->count; i++)
            MUST(MemcpyAsync, all.dstDevice + i * all.dstPitch, all.srcDevice + i * all.srcPitch,
                 rows->width, gpu->streams[stream]);
    gpu_leave(gpu);
}

static void synchronise(struct gpu *gpu, CUstream stream)
{
    gpu_enter(gpu);
    if (stream != CU_STREAM_LEGACY || may_use_default_stream())
        MUST(StreamSynchronize, stream);
    gpu_leave(gpu);
}

void gpu_finish_copies(struct gpu *gpu, enum gpu_stream stream)
{
    synchronise(gpu, gpu->streams[stream]);
}

void gpu_finish_default_stream(struct gpu *gpu)
{
    if (gpu && gpu != gpu_synchronized)
        synchronise(gpu, CU_STREAM_LEGACY);
}

/* Events */

/* `spare_events` grows with each new event, so that there is always room to take one back. */
static CUevent record(struct gpu *gpu, CUstream stream)
{
    CUevent event;
    if (gpu->spare_count) {
        event = gpu->spare_events[--gpu->spare_count];
    } else {
        MUST(EventCreate, &event, CU_EVENT_DISABLE_TIMING);
        gpu->spare_events = alloc_resize(gpu->spare_events, ++gpu->event_count, sizeof(CUevent));
    }
    MUST(EventRecord, event, stream);
    return event;
}

CUevent gpu_event_record(struct gpu *gpu, enum gpu_stream stream)
{
    gpu_enter(gpu);
    CUevent event = record(gpu, gpu->streams[stream]);
    gpu_leave(gpu);
    return event;
}

CUevent gpu_event_record_default(struct gpu *gpu)
{
    if (gpu == gpu_synchronized)
        return NULL;
    gpu_enter(gpu);
    bool is_idle = !may_use_default_stream() || cu.StreamQuery(CU_STREAM_LEGACY) == CUDA_SUCCESS;
    CUevent event = is_idle ? NULL : record(gpu, CU_STREAM_LEGACY);
    gpu_leave(gpu);
    return event;
}

void gpu_event_release(struct gpu *gpu, CUevent *event)
{
    ASSERT(!*event || gpu->spare_count < gpu->event_count);
    if (*event)
        gpu->spare_events[gpu->spare_count++] = *event;
    *event = NULL;
}

bool gpu_event_test(struct gpu *gpu, CUevent *event)
{
    if (!*event)
        return true;
    gpu_enter(gpu);
    CUresult result = cu.EventQuery(*event);
    gpu_leave(gpu);
    if (result == CUDA_ERROR_NOT_READY)
        return false;
    must(result, "cuEventQuery");
    gpu_event_release(gpu, event);
    return true;
}
