/* cuda_streams.c - streams and events: when queued work runs.
 * Waiting for a stream runs only what it depends on. A poll also gives each other one a chance. */
#include "cuda.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_POLLS = 3,
    BYSTANDER_ODDS = 8,
    NAP_US = 100,
    STREAM_MARK = 0x57e4,
    EVENT_MARK = 0xe7e4
};

/* Streams and events are never freed, so that use after their end can be reported. */
struct CUstream_st {
    int mark;
    CUcontext context;
    unsigned long long context_id;
    bool is_blocking;
    struct work *first, *last;
    uint64_t polls;
    CUstream next;
};

struct CUevent_st {
    int mark;
    CUcontext context;
    unsigned long long context_id;
    CUstream stream; /* NULL until it is recorded */
    uint64_t number;
    CUevent next;
};

uint64_t running_number = UINT64_MAX;

static CUstream streams, ended;
static CUevent events;
static uint64_t last_number;

CUstream stream_new(CUcontext context, bool is_blocking)
{
    CUstream stream = allocate(sizeof *stream);
    *stream =
        (struct CUstream_st){ STREAM_MARK, context, context->id, is_blocking, .next = streams };
    return streams = stream;
}

CUstream stream_check(CUstream handle)
{
    if (!handle || handle == CU_STREAM_LEGACY)
        return need_context()->legacy;
    if ((uintptr_t)handle < PAGE || handle->mark != STREAM_MARK ||
        handle->context_id != handle->context->id)
        misuse("stream", "%s was given one that is destroyed, or whose context is", present_call);
    return handle;
}

CUstream stream_find(CUstream handle)
{
    need_context();
    CUstream stream = stream_check(handle);
    capture_check_stream(stream);
    return stream;
}

int stream_ordinal(CUstream stream)
{
    return stream->context->ordinal;
}

void stream_add(CUstream stream, struct work *work)
{
    work->call = present_call;
    work->number = ++last_number;
    work->due = stream->polls + 1 + random_below(MOST_POLLS);
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
}

void cuda_double_launch(CUstream stream, bool (*step)(void *), void *argument)
{
    HOLD_CUDA_LOCK();
    struct work *work = allocate(sizeof *work);
    *work = (struct work){ .step = step, .argument = argument };
    stream_add(stream_check(stream), work);
}

static bool is_legacy(CUstream stream)
{
    return stream == stream->context->legacy;
}

static bool take_turns(CUstream a, CUstream b)
{
    return a != b && a->context == b->context && a->is_blocking && b->is_blocking &&
           is_legacy(a) != is_legacy(b);
}

bool stream_is_default_for(CUstream stream, CUstream other)
{
    return is_legacy(stream) && take_turns(stream, other);
}

static bool run(CUstream stream, uint64_t number, bool only_if_due);

static bool has_turn(CUstream stream, uint64_t number)
{
    for (CUstream other = streams; other; other = other->next)
        if (take_turns(stream, other) && !run(other, number, false))
            return false;
    return true;
}

/* Returns true once all its work up to that number is done. */
static bool run(CUstream stream, uint64_t number, bool only_if_due)
{
    while (stream->first && stream->first->number <= number) {
        if ((only_if_due && stream->first->due > stream->polls) ||
            !has_turn(stream, stream->first->number))
            return false;
        struct work *work = stream->first;
        running_number = work->number;
        bool is_done = !work->step || work->step(work->argument);
        running_number = UINT64_MAX;
        if (!is_done)
            return false;
        copy_run(work);
        stream->first = work->next;
        free(work);
    }
    return true;
}

static void poll_others(CUstream stream)
{
    for (CUstream other = streams; other; other = other->next)
        if (other != stream && other->first && random_below(BYSTANDER_ODDS) == 0 && ++other->polls)
            run(other, last_number, true);
}

/* The legacy stream is not idle while one that it would wait for is busy. */
static bool run_all(CUstream stream, bool only_if_due)
{
    bool is_done = true;
    for (CUstream other = streams; other; other = other->next)
        if (other == stream || stream_is_default_for(stream, other)) {
            other->polls++;
            is_done &= run(other, last_number, only_if_due);
        }
    return is_done;
}

bool stream_hurry(CUstream stream)
{
    return run_all(stream, false);
}

void await(bool (*is_done)(void *), void *argument)
{
    for (int64_t start = now_ns(); !is_done(argument);) {
        if (now_ns() - start > variable_number("TIMEOUT", 40) * NS_PER_SECOND)
            misuse("blocked", "%s waits for work that does not end", present_call);
        poll_others(NULL);
        cuda_double_unlock(NULL);
        usleep(NAP_US);
        cuda_double_lock();
    }
}

static bool is_finished(void *stream)
{
    return stream_hurry(stream);
}

void stream_finish(CUstream stream)
{
    await(is_finished, stream);
}

const struct work *default_work(bool (*matches)(const struct work *, const void *),
                                const void *argument, uint64_t number)
{
    for (CUstream stream = streams; stream; stream = stream->next)
        for (struct work *work = is_legacy(stream) ? stream->first : NULL;
             work && work->number < number; work = work->next)
            if (matches(work, argument))
                return work;
    return NULL;
}

/* Sets aside the destroyed streams that are idle, and all those of a context, with their work. */
void streams_end(CUcontext context)
{
    for (CUstream *link = &streams, stream; (stream = *link);) {
        for (struct work *work; stream->context == context && (work = stream->first); free(work))
            stream->first = work->next;
        if (stream->first || (stream->mark && stream->context != context)) {
            link = &stream->next;
            continue;
        }
        *link = stream->next;
        stream->next = ended;
        ended = stream;
    }
}

CUresult cuStreamCreate(CUstream *out, unsigned flags)
{
    BEGIN();
    if (flags & ~CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    *out = stream_new(need_context(), !flags);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    BEGIN();
    if (is_legacy(stream_find(stream)))
        misuse("stream", "the default one cannot be destroyed");
    stream->mark = 0;
    streams_end(NULL);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream handle)
{
    BEGIN();
    CUstream stream = stream_find(handle);
    poll_others(stream);
    return run_all(stream, true) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    BEGIN();
    stream_finish(stream_find(stream));
    return CUDA_SUCCESS;
}

static bool is_idle(void *context)
{
    bool is_done = true;
    for (CUstream stream = streams; stream; stream = stream->next)
        is_done &= stream->context != context || run(stream, last_number, false);
    return is_done;
}

CUresult cuCtxSynchronize(void)
{
    BEGIN();
    await(is_idle, need_context());
    return CUDA_SUCCESS;
}

struct awaited {
    const uint32_t *address;
    uint32_t value;
    bool must_equal;
};

static bool has_value(void *argument)
{
    const struct awaited *wanted = argument;
    uint32_t found = __atomic_load_n(wanted->address, __ATOMIC_ACQUIRE);
    return wanted->must_equal ? found == wanted->value : (int32_t)(found - wanted->value) >= 0;
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, uint32_t value, unsigned flags)
{
    BEGIN();
    const struct region *region = region_check(address, sizeof value, present_call);
    if (!region || region->kind < PINNED || address % sizeof value ||
        flags > CU_STREAM_WAIT_VALUE_EQ)
        misuse("unsupported", "waiting for anything but a pinned word to reach or equal a value");
    struct work *work = allocate(sizeof *work + sizeof(struct awaited));
    *work = (struct work){ .step = has_value, .argument = work + 1 };
    *(struct awaited *)work->argument = (struct awaited){ (uint32_t *)address, value, flags };
    stream_add(stream_find(stream), work);
    return CUDA_SUCCESS;
}

/* Events */

static CUevent need_event(CUevent event)
{
    if (!event || event->mark != EVENT_MARK || event->context_id != event->context->id)
        misuse("event", "%s was given one that is destroyed, or whose context is", present_call);
    return event;
}

CUresult cuEventCreate(CUevent *out, unsigned flags)
{
    BEGIN();
    CUcontext context = need_context();
    *out = allocate(sizeof **out);
    **out = (struct CUevent_st){ EVENT_MARK, context, context->id, .next = events };
    events = *out;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    BEGIN();
    need_event(event)->mark = 0;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle)
{
    BEGIN();
    CUstream stream = stream_find(handle);
    if (need_event(event)->context != stream->context)
        misuse("event", "it was recorded on a stream of another context");
    stream_add(stream, allocate(sizeof(struct work)));
    event->stream = stream;
    event->number = last_number;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    BEGIN();
    CUstream stream = need_event(event)->stream;
    poll_others(stream);
    if (!stream)
        return CUDA_SUCCESS;
    stream->polls++;
    return run(stream, event->number, true) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
