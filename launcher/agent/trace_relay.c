#include "launcher/agent/trace_relay.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/alloc.h"

#define TICK_SECONDS 0.02

enum {
    FRAME_BYTES = 256 << 10,
    EVENTS_A_TURN = 256,
    FIRST_ROUND_TRIPS = 16, /* which only compare the clocks */
    DRIFT = 20000,          /* Two clocks drift apart by about one part in this many. */
};

struct traced_rank {
    uint32_t read; /* the agent's own copy, which the rank cannot spoil */
    /* Where each thread's last event ended. Perfetto drops one that overlaps another, which a
     * better estimate of the clocks could cause. */
    int64_t ends[PROFILE_THREADS + 1];
};

struct trace_relay {
    struct channel *head;
    const struct launch_message *launch;
    struct profile_record **records;
    struct tick_clock *clock;
    ev_timer timer;
    int turn; /* the local rank that is read next */
    bool awaits_answer;
    int64_t sent_at, round_trips;
    int64_t offset;            /* the trace's time minus this host's */
    int64_t error, learned_at; /* of that offset */
    int64_t give_up_at;        /* when the unsent events are dropped; or 0 */
    struct buffer json;
    int64_t dropped; /* since the last frame */
    struct traced_rank ranks[];
};

static uint32_t unread(const struct trace_relay *relay, int local_rank)
{
    uint32_t count =
        atomic_load(&relay->records[local_rank]->written) - relay->ranks[local_rank].read;
    return count <= PROFILE_EVENTS ? count : 0;
}

static bool has_unread(const struct trace_relay *relay, uint32_t more_than)
{
    for (int i = 0; i < relay->launch->rank_count; i++)
        if (unread(relay, i) > more_than)
            return true;
    return false;
}

/* Returns the time in the trace, but none before `*latest`, which it updates. */
static int64_t advance(const struct trace_relay *relay, int64_t *latest, uint64_t ticks)
{
    int64_t time = tick_clock_time(relay->clock, ticks) + relay->offset;
    return *latest = time > *latest ? time : *latest;
}

/* The format wants microseconds. */
static void put_event(struct trace_relay *relay, int local_rank, struct profile_event event)
{
    struct buffer *out = &relay->json;
    bool is_dropped = event.thread >= PROFILE_THREADS;
    int thread = is_dropped ? PROFILE_THREADS : event.thread;
    int64_t *latest = &relay->ranks[local_rank].ends[thread];
    int64_t start = advance(relay, latest, event.start), end = advance(relay, latest, event.end);
    struct profile_name name =
        profile_count_name(&relay->records[local_rank]->calls[event.call % PROFILE_CALLS]);
    buffer_printf(out,
                  ",\n{\"ph\":\"X\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%" PRId64
                  ".%03d,\"dur\":%" PRId64 ".%03d,\"args\":{\"%s\":%" PRIu64,
                  is_dropped ? "dropped" : name.text,
                  relay->launch->trace_pid + relay->launch->ranks[local_rank].rank, thread + 1,
                  start / 1000, (int)(start % 1000), (end - start) / 1000,
                  (int)((end - start) % 1000), is_dropped || event.is_poll ? "calls" : "bytes",
                  is_dropped || event.is_poll ? event.count : event.bytes);
    if (event.peer >= 0)
        buffer_printf(out, ",\"peer\":%d", event.peer);
    if (event.is_unfinished)
        buffer_printf(out, ",\"unfinished\":true");
    buffer_append(out, "}}", 2);
    relay->dropped += is_dropped ? event.count : 0;
}

/* Takes the ranks in turns, until the frame is full or no rank has more. If it `drops` their
 * events, it only counts them. */
static void read_events(struct trace_relay *relay, bool drops)
{
    int rank_count = relay->launch->rank_count;
    tick_clock_update(relay->clock);
    for (int idle = 0; idle < rank_count && (drops || buffer_length(&relay->json) < FRAME_BYTES);) {
        int i = relay->turn = (relay->turn + 1) % rank_count;
        uint32_t count = unread(relay, i), *read = &relay->ranks[i].read;
        idle = count > EVENTS_A_TURN ? 0 : idle + 1;
        for (count = (uint32_t)min_size(count, EVENTS_A_TURN); count > 0; count--) {
            const struct profile_event *event =
                &relay->records[i]->events[(*read)++ % PROFILE_EVENTS];
            if (drops)
                relay->dropped += event->count;
            else
                put_event(relay, i, *event);
        }
        atomic_store(&relay->records[i]->read, *read);
    }
}

static void send_frame(struct trace_relay *relay)
{
    struct buffer *frame = channel_begin(relay->head, CONTROL_TRACE);
    wire_put_i64(frame, relay->dropped);
    buffer_append(frame, buffer_bytes(&relay->json), buffer_length(&relay->json));
    relay->sent_at = now_ns();
    channel_end(relay->head);
    buffer_clear(&relay->json);
    relay->dropped = 0;
    relay->awaits_answer = true;
}

static void send_events(struct trace_relay *relay)
{
    if (relay->awaits_answer)
        return;
    if (relay->round_trips >= FIRST_ROUND_TRIPS)
        read_events(relay, false);
    send_frame(relay);
}

/* A frame goes each second even if it is empty, so that the offset follows the clocks' drift. */
static void on_tick(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct trace_relay *relay = CONTAINER_OF(timer, struct trace_relay, timer);
    if (has_unread(relay, 0) || now_ns() - relay->sent_at > NS_PER_SECOND)
        send_events(relay);
}

struct trace_relay *trace_relay_create(struct channel *head, const struct launch_message *launch,
                                       struct profile_record **records, struct tick_clock *clock)
{
    struct trace_relay *relay =
        alloc_zeroed(1, sizeof *relay + (size_t)launch->rank_count * sizeof *relay->ranks);
    *relay = (struct trace_relay){ head, launch, records, .clock = clock };
    ev_timer_init(&relay->timer, on_tick, TICK_SECONDS, TICK_SECONDS);
    ev_timer_start(EV_DEFAULT, &relay->timer);
    send_frame(relay);
    return relay;
}

void trace_relay_destroy(struct trace_relay *relay)
{
    if (!relay)
        return;
    ev_timer_stop(EV_DEFAULT, &relay->timer);
    buffer_free(&relay->json);
    free(relay);
}

void trace_relay_hurry(struct trace_relay *relay)
{
    relay->give_up_at = relay->give_up_at ? relay->give_up_at : now_ns() + NS_PER_SECOND;
}

/* The head read its clock at some time in the round trip, so the middle errs by half at most. */
void trace_relay_acknowledge(struct trace_relay *relay, struct wire_reader *body)
{
    int64_t time = wire_get_i64(body), now = now_ns(), error = (now - relay->sent_at) / 2;
    if (body->failed || !ev_is_active(&relay->timer))
        return;
    if (!relay->round_trips++ || error <= relay->error + (now - relay->learned_at) / DRIFT) {
        relay->offset = time - (now - error);
        relay->error = error;
        relay->learned_at = now;
    }
    relay->awaits_answer = false;
    if (relay->round_trips < FIRST_ROUND_TRIPS || has_unread(relay, EVENTS_A_TURN))
        send_events(relay);
}

bool trace_relay_finish(struct trace_relay *relay)
{
    if (relay->give_up_at && relay->round_trips && now_ns() > relay->give_up_at) {
        read_events(relay, false);
        read_events(relay, true);
        send_frame(relay);
    } else if (has_unread(relay, 0)) {
        send_events(relay);
        if (has_unread(relay, 0))
            return false;
    }
    ev_timer_stop(EV_DEFAULT, &relay->timer);
    return true;
}
