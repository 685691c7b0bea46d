#include "launcher/agent/profile_relay.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "launcher/agent/trace_relay.h"
#include "launcher/control/notify.h"
#include "launcher/os/status.h"

struct profile_relay {
    struct channel *head;
    const struct launch_message *launch;
    char *file; /* the wait table's, mapped */
    struct tick_clock clock;
    struct profile_record **records; /* by local rank */
    uint64_t *exited_at;             /* by local rank, in ticks */
    struct trace_relay *trace;       /* NULL without --trace */
    bool has_sent_counts;
};

static size_t offset_of_record(const struct launch_message *launch, int local_rank)
{
    return profile_table_offset(launch->rank_count) +
           (size_t)local_rank * profile_table_stride(launch->trace_pid);
}

size_t profile_relay_file_size(const struct launch_message *launch)
{
    return launch->profiles || launch->trace_pid ? offset_of_record(launch, launch->rank_count) : 0;
}

struct profile_relay *profile_relay_create(struct channel *head,
                                           const struct launch_message *launch, int wait_table)
{
    size_t size = profile_relay_file_size(launch), count = (size_t)launch->rank_count;
    if (!size)
        return NULL;
    char *file = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, wait_table, 0);
    if (file == MAP_FAILED) {
        notify_cannot_start(head, STATUS_CANNOT_RUN, "make shared memory for the profile",
                            strerror(wait_table < 0 ? -wait_table : errno));
        return NULL;
    }
    struct profile_relay *relay = alloc_zeroed(1, sizeof *relay);
    *relay = (struct profile_relay){ head,
                                     launch,
                                     file,
                                     tick_clock_start(),
                                     .records = alloc_zeroed(count, sizeof(void *)),
                                     .exited_at = alloc_zeroed(count, sizeof(uint64_t)) };
    for (int i = 0; i < launch->rank_count; i++) {
        relay->records[i] = (void *)(file + offset_of_record(launch, i));
        relay->records[i]->uses_counter = relay->clock.uses_counter;
        relay->records[i]->capacity = launch->trace_pid ? PROFILE_EVENTS - PROFILE_LAST_EVENTS : 0;
    }
    if (launch->trace_pid)
        relay->trace = trace_relay_create(head, launch, relay->records, &relay->clock);
    return relay;
}

void profile_relay_destroy(struct profile_relay *relay)
{
    if (!relay)
        return;
    trace_relay_destroy(relay->trace);
    munmap(relay->file, profile_relay_file_size(relay->launch));
    free(relay->records);
    free(relay->exited_at);
    free(relay);
}

void profile_relay_note_exit(struct profile_relay *relay, int local_rank)
{
    if (relay)
        relay->exited_at[local_rank] = profile_ticks(relay->clock.uses_counter);
}

void profile_relay_hurry(struct profile_relay *relay)
{
    if (relay && relay->trace)
        trace_relay_hurry(relay->trace);
}

void profile_relay_acknowledge(struct profile_relay *relay, struct wire_reader *body)
{
    if (!(body->failed = !relay || !relay->trace))
        trace_relay_acknowledge(relay->trace, body);
}

static void put_counts(struct buffer *out, const struct tick_clock *clock,
                       const struct profile_count *counts, int length)
{
    const uint64_t most = UINT64_C(1) << 60;
    for (const struct profile_count *at = counts; at < counts + length; at++) {
        struct profile_name name = profile_count_name(at);
        if (!*name.text)
            continue;
        wire_put_text(out, name.text);
        wire_put_i64(out, (int64_t)(at->count % most));
        wire_put_i64(out, (int64_t)(at->bytes % most));
        wire_put_i64(out, tick_clock_duration(clock, at->ticks));
    }
    wire_put_text(out, "");
}

static void send_counts(struct profile_relay *relay, int local_rank)
{
    struct profile_record *record = relay->records[local_rank];
    profile_record_close(record, relay->trace, relay->exited_at[local_rank]);
    struct buffer *frame = channel_begin(relay->head, CONTROL_PROFILE);
    wire_put_u32(frame, (uint32_t)relay->launch->ranks[local_rank].rank);
    wire_put_u32(frame, record->has_started);
    wire_put_i64(frame, tick_clock_duration(&relay->clock, record->elapsed));
    wire_put_i64(frame, tick_clock_duration(&relay->clock, record->in_mpi));
    put_counts(frame, &relay->clock, record->calls, record->has_started ? PROFILE_CALLS : 0);
    put_counts(frame, &relay->clock, record->transports, PROFILE_TRANSPORTS);
    channel_end(relay->head);
}

bool profile_relay_finish(struct profile_relay *relay)
{
    if (relay && !relay->has_sent_counts) {
        tick_clock_update(&relay->clock);
        for (int i = 0; i < relay->launch->rank_count; i++)
            send_counts(relay, i);
        relay->has_sent_counts = true;
    }
    return !relay || !relay->trace || trace_relay_finish(relay->trace);
}
