/* profile_table.h - where the ranks of a host count and time their calls, for --profile and
 * --trace.
 *
 * It is a record for each rank, in the wait table's file after that table's entries, and exists
 * only if the job has asked for it. So the agent can read it however a rank has ended. A rank
 * writes its record under the library's lock. Until the rank has ended, its agent reads only the
 * events and their names. The program may have overwritten any of it, so the agent trusts nothing
 * there. Times are in the ticks of profile_ticks. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "common/util.h"

enum {
    PROFILE_CALLS = 512,
    PROFILE_TRANSPORTS = 8,
    PROFILE_THREADS = 64, /* that are timed at once */
    PROFILE_NAME_SIZE = 40,
    PROFILE_EVENTS = 1 << 16,
    /* The room in the ring that a rank leaves for profile_record_close. */
    PROFILE_LAST_EVENTS = 2 * PROFILE_THREADS + 1,
};

/* Of one MPI function's calls, or of one transport's messages. */
struct profile_count {
    char name[PROFILE_NAME_SIZE];
    uint64_t count, bytes, ticks;
};

struct profile_event {
    uint64_t start, end, bytes;
    uint32_t count;  /* of the calls that it stands for; 0 if there is no such event */
    int32_t peer;    /* a rank of the call's communicator; negative for none */
    uint16_t call;   /* an index into `calls` */
    uint16_t thread; /* an index into `threads`; or PROFILE_THREADS for calls that were dropped */
    bool is_poll, is_unfinished;
};

struct profile_thread {
    uintptr_t owner;
    unsigned depth;             /* above 1 if a callback has called MPI */
    struct profile_event call;  /* the outermost one, while `depth` is not 0 */
    struct profile_event polls; /* the latest run of them, which is to be one event */
};

struct profile_record {
    /* The agent sets these two. */
    bool uses_counter; /* the ticks are the CPU's counter, and not nanoseconds */
    uint32_t capacity; /* how many events may be unread; 0 without --trace */

    bool has_started;
    uint64_t started_at; /* 0 unless MPI is running */
    uint64_t elapsed;    /* while it ran before that */
    /* A rank is in MPI while any of its threads is. */
    unsigned threads_in_mpi;
    uint64_t entered_at, in_mpi;
    struct profile_thread threads[PROFILE_THREADS];
    struct profile_count transports[PROFILE_TRANSPORTS], calls[PROFILE_CALLS];

    struct profile_event dropped; /* the calls that have found the ring full since it had room */
    alignas(128) _Atomic uint32_t written;
    alignas(128) _Atomic uint32_t read;
    alignas(128) struct profile_event events[]; /* a ring of PROFILE_EVENTS, for --trace */
};

/* The CPU's counter takes under half as long to read as the clock, and a call needs two readings.
 */
static inline uint64_t profile_ticks(bool uses_counter)
{
#ifdef __x86_64__
    if (uses_counter)
        return __builtin_ia32_rdtsc();
#elif defined __aarch64__
    if (uses_counter) {
        uint64_t ticks;
        __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
    }
#endif
    return (uint64_t)now_ns();
}

/* Where the first record is in the wait table's file, and how far apart the records are. */
size_t profile_table_offset(int rank_count);
size_t profile_table_stride(bool traces);
/* For a rank. Maps its record until the process ends. Returns NULL if there is none. */
struct profile_record *profile_table_join(int fd, int local_rank, int rank_count);

/* For the agent. Returns as much of a count's name as consists of letters, digits and "_". */
struct profile_name {
    char text[PROFILE_NAME_SIZE];
} profile_count_name(const struct profile_count *count);

/* Ends the call that a thread is in. */
void profile_record_end_call(struct profile_record *record, struct profile_thread *thread,
                             uint64_t now);
/* Notes that MPI no longer runs. */
void profile_record_stop(struct profile_record *record, uint64_t now);
/* For the agent, once the rank has ended: completes whatever was under way at that time. */
void profile_record_close(struct profile_record *record, bool traces, uint64_t ended_at);
