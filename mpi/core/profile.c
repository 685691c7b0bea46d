#include "mpi/core/profile.h"

#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "mpi/core/lock.h"

struct profile_record *profile_record;

static uint64_t ticks(void)
{
    return profile_ticks(profile_record->uses_counter);
}

/* A wrapper's earlier programs have used the same record, and their counts add up. */
void profile_start(struct profile_record *record)
{
    if (!(profile_record = record))
        return;
    for (int i = 0; i < PROFILE_THREADS; i++)
        record->threads[i].owner = record->threads[i].depth = 0;
    record->threads_in_mpi = 0;
    record->started_at = ticks();
    record->has_started = true;
}

void profile_stop(void)
{
    if (profile_record)
        profile_record_stop(profile_record, ticks());
}

/* Returns NULL if the thread has no entry. */
static struct profile_thread *find_thread(uintptr_t owner)
{
    for (int i = 0; i < PROFILE_THREADS; i++)
        if (profile_record->threads[i].owner == owner)
            return &profile_record->threads[i];
    return NULL;
}

/* Once every entry has been used, a thread takes over one that is in no call, if there is any. */
COLD static struct profile_thread *claim_thread(void)
{
    struct profile_thread *thread = find_thread(0);
    for (int i = PROFILE_THREADS - 1; !thread && i >= 0; i--)
        thread = profile_record->threads[i].depth ? NULL : &profile_record->threads[i];
    if (thread)
        thread->owner = lock_this_thread();
    return thread;
}

COLD static void set_name(struct profile_count *count, const char *name)
{
    snprintf(count->name, sizeof count->name, "%s", name);
}

void profile_begin_call(int call, const char *name, bool is_poll, int peer, uint64_t bytes)
{
    struct profile_record *record = profile_record;
    struct profile_count *count = &record->calls[call];
    /* With MPI_PROC_NULL no data moves, and with MPI_ROOT the counts may be anything. */
    bytes = peer < 0 && peer != MPI_ANY_SOURCE ? 0 : bytes;
    if (!*count->name)
        set_name(count, name);
    count->count++;
    count->bytes += bytes;
    struct profile_thread *thread = find_thread(lock_this_thread());
    if (!(thread || (thread = claim_thread())) || (thread->depth && thread->depth++))
        return; /* A callback's calls take their time from the call that runs it. */
    uint64_t now = ticks();
    thread->call = (struct profile_event){ .start = now,
                                           .bytes = bytes,
                                           .count = 1,
                                           .peer = peer,
                                           .call = (uint16_t)call,
                                           .thread = (uint16_t)(thread - record->threads),
                                           .is_poll = is_poll };
    if (!record->threads_in_mpi)
        record->entered_at = now;
    /* A rank that is killed here must not seem to be in a call that began with the last one. */
    atomic_signal_fence(memory_order_seq_cst);
    record->threads_in_mpi++;
    thread->depth = 1;
}

void profile_end_call(void)
{
    struct profile_thread *thread = find_thread(lock_this_thread());
    if (thread && thread->depth > 1)
        thread->depth--;
    else if (thread && thread->depth)
        profile_record_end_call(profile_record, thread, ticks());
}

void profile_note_received(int peer, uint64_t bytes)
{
    struct profile_thread *thread = find_thread(lock_this_thread());
    if (!thread || thread->depth != 1)
        return;
    thread->call.peer = peer;
    thread->call.bytes = bytes;
    profile_record->calls[thread->call.call].bytes += bytes;
}

void profile_add_message(const char *transport, size_t length)
{
    static const char *known_as[PROFILE_TRANSPORTS]; /* which spares comparing the texts */
    for (int i = 0; i < PROFILE_TRANSPORTS; i++) {
        struct profile_count *count = &profile_record->transports[i];
        if (!*count->name)
            set_name(count, transport);
        if (known_as[i] == transport ||
            (*count->name == *transport && strcmp(count->name, transport) == 0)) {
            known_as[i] = transport;
            count->count++;
            count->bytes += length;
            return;
        }
    }
}
