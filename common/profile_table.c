#include "common/profile_table.h"

#include <ctype.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/stack.h"
#include "common/wait_table.h"

enum {
    LARGEST_PAGE = 64 << 10,
    POLL_GAP_TICKS = 10000, /* Polls that are closer, by some microseconds, are one event. */
};

size_t profile_table_offset(int rank_count)
{
    return round_up((size_t)rank_count * sizeof(struct wait_table_entry), LARGEST_PAGE);
}

size_t profile_table_stride(bool traces)
{
    size_t ring = traces ? PROFILE_EVENTS * sizeof(struct profile_event) : 0;
    return round_up(sizeof(struct profile_record) + ring, LARGEST_PAGE);
}

struct profile_record *profile_table_join(int fd, int local_rank, int rank_count)
{
    struct stat status;
    size_t offset = profile_table_offset(rank_count);
    if (fstat(fd, &status) < 0 || (size_t)status.st_size <= offset)
        return NULL;
    size_t stride =
        ((size_t)status.st_size - offset) / (size_t)rank_count - sizeof(struct crash_record);
    if (stride != profile_table_stride(false) && stride != profile_table_stride(true))
        return NULL;
    void *record = mmap(NULL, stride, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                        (off_t)(offset + (size_t)local_rank * stride));
    return record == MAP_FAILED ? NULL : record;
}

struct profile_name profile_count_name(const struct profile_count *count)
{
    struct profile_name name;
    memcpy(name.text, count->name, sizeof name.text);
    size_t length = 0;
    while (length + 1 < sizeof name.text &&
           (isalnum((unsigned char)name.text[length]) || name.text[length] == '_'))
        length++;
    name.text[length] = '\0';
    return name;
}

/* Moves an event, if there is one, to the ring. Returns false if that is full. */
static bool put(struct profile_record *record, struct profile_event *event)
{
    if (!event->count)
        return true;
    uint32_t written = atomic_load_explicit(&record->written, memory_order_relaxed);
    if (written - atomic_load_explicit(&record->read, memory_order_acquire) >= record->capacity)
        return false;
    record->events[written % PROFILE_EVENTS] = *event;
    atomic_store_explicit(&record->written, written + 1, memory_order_release);
    event->count = 0;
    return true;
}

/* A rank never waits for its agent, since that would change what is being measured. */
static void put_or_drop(struct profile_record *record, struct profile_event *event)
{
    struct profile_event *dropped = &record->dropped;
    if (!event->count || (put(record, dropped) && put(record, event)))
        return;
    if (!dropped->count)
        *dropped = (struct profile_event){ event->start, .peer = -1, .thread = PROFILE_THREADS };
    dropped->end = event->end;
    if (__builtin_add_overflow(dropped->count, event->count, &dropped->count))
        dropped->count = UINT32_MAX;
    event->count = 0;
}

NOINLINE static void trace(struct profile_record *record, struct profile_thread *thread)
{
    struct profile_event *call = &thread->call, *polls = &thread->polls;
    if (polls->count && polls->count < UINT32_MAX && polls->call == call->call &&
        call->start - polls->end < POLL_GAP_TICKS && !call->is_unfinished) {
        polls->end = call->end;
        polls->count++;
        return;
    }
    put_or_drop(record, polls);
    if (call->is_poll)
        *polls = *call;
    else
        put_or_drop(record, call);
}

/* A thread that moves to another CPU may find the counter a little behind. */
static uint64_t ticks_since(uint64_t then, uint64_t now)
{
    return now > then ? now - then : 0;
}

void profile_record_end_call(struct profile_record *record, struct profile_thread *thread,
                             uint64_t now)
{
    thread->depth = 0;
    thread->call.end = now;
    record->calls[thread->call.call % PROFILE_CALLS].ticks += ticks_since(thread->call.start, now);
    if (--record->threads_in_mpi == 0)
        record->in_mpi += ticks_since(record->entered_at, now);
    if (record->capacity)
        trace(record, thread);
}

void profile_record_stop(struct profile_record *record, uint64_t now)
{
    if (record->started_at)
        record->elapsed += ticks_since(record->started_at, now);
    record->started_at = 0;
}

void profile_record_close(struct profile_record *record, bool traces, uint64_t ended_at)
{
    record->capacity = traces ? PROFILE_EVENTS : 0;
    /* A program can outlive the wrapper whose end was noted. */
    uint64_t now = record->entered_at > ended_at ? record->entered_at : ended_at;
    for (int i = 0; i < PROFILE_THREADS; i++) {
        struct profile_thread *thread = &record->threads[i];
        if ((thread->call.is_unfinished = thread->depth))
            profile_record_end_call(record, thread, now);
        put_or_drop(record, &thread->polls);
    }
    put(record, &record->dropped);
    profile_record_stop(record, now);
}
