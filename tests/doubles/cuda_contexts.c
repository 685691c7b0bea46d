/* cuda_contexts.c - initialisation, the devices, and each thread's stack of contexts. */
#include "cuda.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_DEVICES = 64, MAX_DEPTH = 16 };

const char double_name[] = "cuda double", variable_prefix[] = "CUDA_DOUBLE_";
int device_count;
uint32_t host_number;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct CUctx_st contexts[MAX_DEVICES];        /* by ordinal */
static _Thread_local CUcontext stack[MAX_DEPTH + 1]; /* the first is always NULL */
static _Thread_local int depth;

int cuda_double_lock(void)
{
    return pthread_mutex_lock(&lock);
}

void cuda_double_unlock(const int *unused)
{
    pthread_mutex_unlock(&lock);
}

unsigned long long new_id(void)
{
    static unsigned long long last;
    return ++last;
}

CUresult cuDriverGetVersion(int *version)
{
    BEGIN_AT_ANY_TIME();
    *version = 13000;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
#define NAME_ERROR(constant, value)                                                                \
    if (error == (value) && strncmp(#constant, "CUDA_", 5) == 0)                                   \
        *name = #constant;
    *name = NULL;
    CUDA_CONSTANTS(NAME_ERROR)
    MORE_CUDA_CONSTANTS(NAME_ERROR)
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* Devices */

/* Returns NULL past the end of the list. */
static const char *item_of(const char *list, int index)
{
    for (; list && index; index--)
        if ((list = strchr(list, ',')))
            list++;
    return list;
}

static CUuuid uuid_of(int physical)
{
    CUuuid uuid = { "\x00\xd0\xb1\xe0\x11\x11\x22\x22\x33\x33\x44\x44" };
    uuid.bytes[0] = (char)physical;
    memcpy(uuid.bytes + 12, &host_number, sizeof host_number);
    return uuid;
}

static bool is_named(int physical, const char *name, size_t length)
{
    char text[48] = "GPU", *end = text + 3;
    if (strncmp(name, "GPU-", 4) != 0)
        return (size_t)sprintf(text, "%d", physical) == length && memcmp(text, name, length) == 0;
    CUuuid uuid = uuid_of(physical);
    for (int i = 0; i < 16; i++)
        end += sprintf(end, i % 2 || i == 2 || i > 10 ? "%02x" : "-%02x", uuid.bytes[i] & 0xff);
    return strncmp(text, name, length) == 0;
}

/* The list ends at the first entry that is not one device. A repeated device hides them all. */
static int find_visible(int present)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES"), *name;
    int count = 0;
    for (; list ? (name = item_of(list, count)) != NULL : count < present; count++) {
        int physical = count, matches = !list;
        for (int i = 0; list && i < present; i++)
            if (is_named(i, name, strcspn(name, ",")) && ++matches)
                physical = i;
        if (matches != 1)
            break;
        for (int i = 0; i < count; i++)
            if (contexts[i].physical == physical)
                return 0;
        contexts[count] = (struct CUctx_st){ .ordinal = count, .physical = physical };
    }
    return count;
}

CUresult cuInit(unsigned flags)
{
    BEGIN_AT_ANY_TIME();
    if (flags || device_count)
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    host_number = 0;
    for (const char *at = host; *at; at++)
        host_number = host_number * 131 + (unsigned char)*at;
    int listed = 0;
    while (item_of(variable("PCI"), listed))
        listed++;
    long present = variable_number("DEVICES", listed ? listed : 8);
    device_count = find_visible(present < MAX_DEVICES ? (int)present : MAX_DEVICES);
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

static CUcontext primary_of(CUdevice device)
{
    if (device < 0 || device >= device_count)
        misuse("device", "%s was given %d, of %d", present_call, device, device_count);
    return &contexts[device];
}

uint64_t cuda_double_identity(int ordinal)
{
    return (uint64_t)host_number << 32 | (unsigned)primary_of(ordinal)->physical;
}

CUresult cuDeviceGetCount(int *count)
{
    BEGIN();
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    BEGIN();
    if (ordinal < 0 || ordinal >= device_count)
        return CUDA_ERROR_INVALID_DEVICE;
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device)
{
    BEGIN();
    primary_of(device);
    snprintf(name, (size_t)room, "CUDA double");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int room, CUdevice device)
{
    BEGIN();
    int physical = primary_of(device)->physical;
    const char *given = item_of(variable("PCI"), physical);
    if (given)
        snprintf(text, (size_t)room, "%.*s", (int)strcspn(given, ","), given);
    else
        snprintf(text, (size_t)room, "0000:%02X:00.0", 0x10 + physical);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    BEGIN();
    *uuid = uuid_of(primary_of(device)->physical);
    return CUDA_SUCCESS;
}

/* Primary contexts. A handle outlasts a reset, and works again after the next retain. */

static void reset(CUcontext context)
{
    streams_end(context);
    regions_free(context);
    context->id = 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device)
{
    BEGIN();
    CUcontext context = *out = primary_of(device);
    context->retains++;
    if (!context->id) {
        context->id = new_id();
        context->legacy = stream_new(context, true);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    BEGIN();
    CUcontext context = primary_of(device);
    if (!context->retains)
        misuse("context", "that of device %d was released more often than retained", device);
    if (--context->retains == 0)
        reset(context);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    BEGIN();
    reset(primary_of(device));
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active)
{
    BEGIN();
    *flags = 0;
    *is_active = primary_of(device)->id != 0;
    return CUDA_SUCCESS;
}

/* The stack */

CUcontext need_context(void)
{
    if (!depth)
        misuse("context", "%s needs one to be current in this thread", present_call);
    if (!stack[depth]->id)
        misuse("context", "%s was called in one that was reset", present_call);
    return stack[depth];
}

int cuda_double_ordinal(CUstream stream)
{
    HOLD_CUDA_LOCK();
    if (stream)
        return stream_ordinal(stream_check(stream));
    return depth && stack[depth]->id ? stack[depth]->ordinal : -1;
}

static void push(CUcontext context)
{
    if ((uintptr_t)context - (uintptr_t)contexts >= device_count * sizeof *contexts)
        misuse("context", "%s was given something else", present_call);
    if (depth == MAX_DEPTH)
        misuse("context", "%d were pushed and not popped", MAX_DEPTH);
    stack[++depth] = context;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    BEGIN();
    push(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *out)
{
    BEGIN();
    if (!depth)
        misuse("context", "there is none to pop");
    if (out)
        *out = stack[depth];
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    BEGIN();
    depth -= depth > 0;
    if (context)
        push(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *out)
{
    BEGIN();
    *out = stack[depth];
    return CUDA_SUCCESS;
}

static CUresult state_of(CUcontext context)
{
    return !context      ? CUDA_ERROR_INVALID_CONTEXT
           : context->id ? CUDA_SUCCESS
                         : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    BEGIN();
    if (state_of(stack[depth]) == CUDA_SUCCESS)
        *device = stack[depth]->ordinal;
    return state_of(stack[depth]);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    BEGIN();
    context = context ? context : stack[depth];
    if (context && context->id)
        *id = context->id;
    return state_of(context);
}
