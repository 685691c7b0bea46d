/* cuda_capture.c - what a process may not do while one of its threads captures a graph. */
#include "cuda.h"

#include <stdlib.h>
#include <string.h>

static CUstream captured; /* NULL unless a capture is under way */
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

/* NVIDIA gives no list of the "potentially unsafe" calls. These allocate, free, wait or query. */
void capture_check_call(const char *name)
{
    static const char *const unsafe[] = { "Alloc", "Free",        "Register",
                                          "Query", "Synchronize", "MemHandle" };
    if (!captured || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return;
    for (size_t i = 0; i < COUNT_OF(unsafe); i++)
        if (strstr(name, unsafe[i]))
            misuse("capture", "%s needs the relaxed mode meanwhile", name);
}

void capture_check_stream(CUstream stream)
{
    if (captured && stream_is_default_for(stream, captured))
        misuse("capture", "%s on the default stream would depend on it", present_call);
    if (stream == captured)
        misuse("unsupported", "%s on a stream that is being captured", present_call);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    BEGIN();
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    BEGIN();
    if (captured || mode != CU_STREAM_CAPTURE_MODE_GLOBAL)
        misuse("unsupported", "anything but one capture at a time, in the global mode");
    captured = stream_find(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    BEGIN();
    CUstream stream = stream_check(handle);
    if (captured && stream_is_default_for(stream, captured))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *status = stream == captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    BEGIN();
    if (stream_check(stream) != captured)
        misuse("capture", "it was not begun on this stream");
    captured = NULL;
    *graph = allocate(1);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    BEGIN();
    free(graph);
    return CUDA_SUCCESS;
}
