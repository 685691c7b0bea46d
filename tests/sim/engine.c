/* engine.c - matching, the eager and rendezvous protocols, flow control and cancelling, each under
 * many seeds of the simulator. */
#include "tests/unit/unit.h"

#include "common/alloc.h"
#include "common/settings.h"
#include "mpi/datatype/derived.h"
#include "mpi/engine/credit.h"
#include "mpi/engine/finalize_query.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/status.h"
#include "mpi/p2p/buffered.h"
#include "mpi/p2p/p2p.h"
#include "tests/sim/sim.h"
#include "tests/sim/suites.h"

enum { SEEDS = 200, SHORT = 100, LONG = 5 * SIM_MAX_PAYLOAD + 3, UNTOUCHED = 0xee };

/* Messages. Each byte follows from its position and a key, which says which message it is. */

static struct datatype *every_other_byte;

struct message {
    unsigned char *memory;
    size_t stride;
    struct data data;
    struct request *request;
};

static unsigned char byte_of(unsigned key, size_t position)
{
    return (unsigned char)((key * 2654435761U >> 24) + position * 7 + position / 251);
}

/* Makes an empty buffer, with gaps half of the time. */
static struct message new_buffer(size_t length)
{
    struct message message = { .stride = 1 + sim_random(2) };
    message.memory = alloc_resize(NULL, 1, length * message.stride + 1);
    memset(message.memory, UNTOUCHED, length * message.stride + 1);
    message.data = data_of(message.memory, (MPI_Count)length,
                           message.stride == 1 ? datatype_byte : every_other_byte);
    return message;
}

static struct message start_send(struct comm *comm, int to, int tag, size_t length, unsigned key,
                                 enum send_mode mode)
{
    struct message message = new_buffer(length);
    for (size_t i = 0; i < length; i++)
        message.memory[i * message.stride] = byte_of(key, i);
    SIM_OK(p2p_isend(message.data, to, tag, comm, mode, &message.request));
    return message;
}

static struct message start_receive(struct comm *comm, int from, int tag, size_t room)
{
    struct message message = new_buffer(room);
    SIM_OK(p2p_irecv(message.data, from, tag, comm, &message.request));
    return message;
}

/* Checks the first `length` bytes, and that no other byte of the buffer was written. */
static void check_and_free(struct message *message, size_t length, unsigned key)
{
    for (size_t at = 0; at <= (size_t)message->data.count * message->stride; at++) {
        size_t position = at / message->stride;
        bool is_data = at % message->stride == 0 && position < length;
        SIM_CHECK(message->memory[at] == (is_data ? byte_of(key, position) : UNTOUCHED));
    }
    free(message->memory);
}

/* Returns whether it was cancelled. */
static bool finish_send(struct message *message)
{
    MPI_Status status;
    int is_cancelled;
    SIM_OK(p2p_finish(message->request, &status));
    SIM_OK(status_cancelled(&status, &is_cancelled));
    free(message->memory);
    return is_cancelled;
}

static size_t length_in(const MPI_Status *status)
{
    MPI_Count length;
    SIM_OK(status_count(status, datatype_byte, &length));
    return (size_t)length;
}

static void finish_receive(struct message *message, size_t length, unsigned key)
{
    MPI_Status status;
    SIM_OK(p2p_finish(message->request, &status));
    SIM_CHECK(length_in(&status) == length);
    check_and_free(message, length, key);
}

static void send_now(struct comm *comm, int to, int tag, size_t length, unsigned key)
{
    struct message message = start_send(comm, to, tag, length, key, SEND_STANDARD);
    SIM_CHECK(!finish_send(&message));
}

static void receive_now(struct comm *comm, int from, int tag, size_t length, unsigned key)
{
    struct message message = start_receive(comm, from, tag, length);
    finish_receive(&message, length, key);
}

/* The two ranks are of different jobs under every other seed, so each is the other's peer 1. */
static struct sim_counts run_pair(uint64_t seed, sim_program *program, void *argument)
{
    struct sim_options options = { .size = 2, .second_job = (int)(seed % 2), .seed = seed };
    return sim_run(&options, program, argument);
}

static void set_eager_budget(const char *bytes)
{
    assert_int_equal(
        bytes ? setenv("MUSTER_EAGER_BUDGET", bytes, true) : unsetenv("MUSTER_EAGER_BUDGET"), 0);
    assert_int_equal(settings_load(&(struct cause){ "" }), 0);
}

/* Which protocol a message takes */

static void one_message(struct comm *world, void *length)
{
    if (world->local.rank == 0)
        send_now(world, 1, 0, *(size_t *)length, 1);
    else
        receive_now(world, 0, 0, *(size_t *)length, 1);
}

static void a_message_up_to_the_eager_limit_is_one_frame(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        size_t length = (size_t[]){ 0, 1, SIM_EAGER_LIMIT }[seed % 3];
        struct sim_counts counts = run_pair(seed, one_message, &length);
        assert_memory_equal(counts.frames, ((size_t[FRAME_FIN + 1]){ [FRAME_EAGER] = 1 }),
                            sizeof counts.frames);
    }
}

static void a_longer_one_takes_an_rts_a_cts_and_one_data_path(void **state)
{
    size_t by_frames = 0, pulls = 0, pushes = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        size_t length = seed % 3 ? LONG : SIM_EAGER_LIMIT + 1;
        size_t fragments = (length + SIM_MAX_PAYLOAD - 1) / SIM_MAX_PAYLOAD;
        struct sim_counts counts = run_pair(seed, one_message, &length);
        size_t bulk = counts.pulls + counts.pushes;
        size_t expected[FRAME_FIN + 1] = {
            [FRAME_RTS] = 1, [FRAME_CTS] = 1, [FRAME_DATA] = bulk ? 0 : fragments
        };
        assert_memory_equal(counts.frames, expected, sizeof expected);
        assert_in_range(bulk, 0, 1);
        by_frames += !bulk;
        pulls += counts.pulls;
        pushes += counts.pushes;
    }
    assert_true(by_frames && pulls && pushes);
}

static void late_receiver(struct comm *world, void *unused)
{
    if (world->local.rank == 0) {
        struct message eager = start_send(world, 1, 0, SHORT, 1, SEND_STANDARD);
        struct message synchronous = start_send(world, 1, 0, 0, 2, SEND_SYNCHRONOUS);
        struct message long_one = start_send(world, 1, 0, LONG, 3, SEND_STANDARD);
        sim_settle();
        SIM_CHECK(eager.request->done && !synchronous.request->done && !long_one.request->done);
        SIM_CHECK(sim_own_counts()->frames[FRAME_DATA] + sim_own_counts()->pushes == 0);
        sim_settle();
        SIM_CHECK(!finish_send(&eager) && !finish_send(&synchronous) && !finish_send(&long_one));
    } else {
        sim_settle();
        sim_settle();
        receive_now(world, 0, 0, SHORT, 1);
        receive_now(world, 0, 0, 0, 2);
        receive_now(world, 0, 0, LONG, 3);
    }
}

static void only_an_eager_send_completes_before_its_receive(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        run_pair(seed, late_receiver, NULL);
}

static void truncated(struct comm *world, void *unused)
{
    static const size_t lengths[] = { SHORT, LONG, LONG }, rooms[] = { SHORT - 1, LONG / 2, 0 };
    for (unsigned i = 0; i < COUNT_OF(lengths); i++) {
        if (world->local.rank == 0) {
            send_now(world, 1, 0, lengths[i], i);
            continue;
        }
        struct message message = start_receive(world, 0, 0, rooms[i]);
        SIM_CHECK(p2p_finish(message.request, MPI_STATUS_IGNORE) == MPI_ERR_TRUNCATE);
        check_and_free(&message, rooms[i], i);
    }
}

static void a_truncated_message_fills_the_buffer_and_no_more(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        run_pair(seed, truncated, NULL);
}

/* Matching. Every rank sends EACH messages to every rank, itself included. */

enum { MOST_RANKS = 6, EACH = 12, TAGS = 3 };

static unsigned key_of(int from, int to, int number)
{
    return (unsigned)((from * MOST_RANKS + to) * EACH + number);
}

static int tag_of(unsigned key)
{
    return byte_of(key, 0) % TAGS;
}

static size_t length_of(unsigned key)
{
    return (size_t[]){ 0, SHORT, SIM_EAGER_LIMIT, SIM_EAGER_LIMIT + 1, LONG }[byte_of(key, 1) % 5];
}

/* MPI's rule: of one sender's messages that a receive could match, it gets the earliest that no
 * earlier receive has. Returns that message's key, and marks it as taken. */
static unsigned take_earliest(bool is_taken[EACH], int from, int to, int wanted_tag)
{
    for (int number = 0; number < EACH; number++) {
        unsigned key = key_of(from, to, number);
        if (!is_taken[number] && (wanted_tag == MPI_ANY_TAG || wanted_tag == tag_of(key))) {
            is_taken[number] = true;
            return key;
        }
    }
    sim_fail("rank %d has no such message left", from);
}

/* The receives with fewer wildcards are posted first, so that a later one cannot take a message
 * that an earlier one needs. Returns how many were posted. */
static int post_receives(struct comm *world, struct message receives[], int wanted_tags[])
{
    int count = 0, size = world->local.size;
    for (int pass = 0; pass < 3; pass++) {
        for (int i = 0; i < size * EACH; i++) {
            unsigned key = key_of(i % size, world->local.rank, i / size);
            if (byte_of(key, 2) / 5 % 3 != pass)
                continue;
            /* The second pass has any source, and then only the third any tag as well. */
            wanted_tags[count] = pass == 2 ? MPI_ANY_TAG : tag_of(key);
            receives[count] =
                start_receive(world, pass ? MPI_ANY_SOURCE : i % size, wanted_tags[count], LONG);
            count++;
            if (sim_random(4) == 0)
                progress_test(world->engine);
        }
    }
    return count;
}

static void all_to_all_traffic(struct comm *world, void *unused)
{
    int size = world->local.size, rank = world->local.rank, wanted_tags[MOST_RANKS * EACH];
    struct message sends[MOST_RANKS * EACH], receives[MOST_RANKS * EACH];
    bool receives_first = sim_random(2), is_taken[MOST_RANKS][EACH] = { 0 };
    int count = receives_first ? post_receives(world, receives, wanted_tags) : 0;
    for (int i = 0; i < size * EACH; i++) {
        unsigned key = key_of(rank, i % size, i / size);
        sends[i] = start_send(world, i % size, tag_of(key), length_of(key), key,
                              sim_random(5) ? SEND_STANDARD : SEND_SYNCHRONOUS);
        if (sim_random(4) == 0)
            sim_yield();
    }
    if (!receives_first) {
        if (sim_random(2))
            sim_settle();
        count = post_receives(world, receives, wanted_tags);
    }
    SIM_CHECK(count == size * EACH);
    for (int i = 0; i < count; i++) {
        MPI_Status status;
        SIM_OK(p2p_finish(receives[i].request, &status));
        int from = status.MPI_SOURCE;
        unsigned key = take_earliest(is_taken[from], from, rank, wanted_tags[i]);
        SIM_CHECK(status.MPI_TAG == tag_of(key) && length_in(&status) == length_of(key));
        check_and_free(&receives[i], length_of(key), key);
    }
    for (int i = 0; i < count; i++)
        SIM_CHECK(!finish_send(&sends[i]));
}

static void mixed_traffic_matches_in_order_with_any_budget(void **state)
{
    static const char *const budgets[] = { "0", "20000", NULL };
    for (uint64_t seed = 0; seed < 60; seed++) {
        set_eager_budget(budgets[seed % 3]);
        int size = 2 + (int)(seed % (MOST_RANKS - 1));
        struct sim_options options = { size, .second_job = (int)seed % size, .seed = seed };
        assert_int_equal(sim_run(&options, all_to_all_traffic, NULL).messages,
                         size * (size - 1) * EACH);
    }
}

static void everyone_to_rank_zero(struct comm *world, void *unused)
{
    int rank = world->local.rank;
    if (rank > 0)
        send_now(world, 0, rank, length_of((unsigned)rank), (unsigned)rank);
    else
        sim_settle();
    for (int from = world->local.size; rank == 0 && --from > 0;)
        receive_now(world, from % 2 ? from : MPI_ANY_SOURCE, from, length_of((unsigned)from),
                    (unsigned)from);
}

static void a_thousand_ranks_send_to_one(void **state)
{
    struct sim_options options = { 1000, .second_job = 400 };
    assert_int_equal(sim_run(&options, everyone_to_rank_zero, NULL).messages, 999);
}

/* Flow control */

enum { BUDGET = 20000, FLOOD = 300 };

/* A prefetched message takes a little more of the budget than an eager one. */
enum { LEAST_COST = SHORT + CREDIT_OVERHEAD, MOST_COST = LEAST_COST + 80 };

/* All the other ranks flood rank 0, and `*completed` counts their sends that need no receive. */
static void flood(struct comm *world, void *completed)
{
    struct message sends[FLOOD];
    int rank = world->local.rank;
    for (unsigned i = 0; rank > 0 && i < FLOOD; i++)
        sends[i] = start_send(world, 0, 0, SHORT, i, SEND_STANDARD);
    sim_settle();
    for (unsigned i = 0; rank > 0 && i < FLOOD; i++)
        *(size_t *)completed += sends[i].request->done;
    size_t held = world->engine->budget.held;
    SIM_CHECK(rank > 0 || (held >= BUDGET && held <= BUDGET * 3 / 2 + MOST_COST));
    sim_settle();
    for (int i = 0; rank == 0 && i < FLOOD * (world->local.size - 1); i++)
        receive_now(world, 1 + i / FLOOD, 0, SHORT, (unsigned)(i % FLOOD));
    for (unsigned i = 0; rank > 0 && i < FLOOD; i++)
        SIM_CHECK(!finish_send(&sends[i]));
}

static void sends_wait_once_the_receiver_holds_its_budget(void **state)
{
    set_eager_budget("20000");
    for (uint64_t seed = 0; seed < 40; seed++) {
        size_t completed = 0;
        struct sim_options options = { (int[]){ 2, 3, 10, 30 }[seed % 4], .seed = seed };
        sim_run(&options, flood, &completed);
        assert_in_range(completed, BUDGET / MOST_COST, BUDGET * 3 / 2 / LEAST_COST + 1);
    }
}

/* Ranks 0 and 1 each send almost a whole budget, with blocking sends, before they receive. */
static void send_before_receiving(struct comm *world, void *unused)
{
    int rank = world->local.rank;
    for (unsigned i = 0; rank < 2 && i < 2 * (BUDGET / MOST_COST); i++)
        (i < BUDGET / MOST_COST ? send_now : receive_now)(world, !rank, 0, SHORT,
                                                          i % (BUDGET / MOST_COST));
}

static void one_sender_may_use_the_whole_budget_at_any_job_size(void **state)
{
    set_eager_budget("20000");
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct sim_options options = { (int[]){ 2, 20, 500 }[seed % 3], .seed = seed };
        sim_run(&options, send_before_receiving, NULL);
    }
}

/* Rank 0 only sends, and so never polls unless a send must wait. */
static void pairs_in_the_other_order(struct comm *world, void *unused)
{
    for (unsigned i = 0; i < 2 * FLOOD; i++) {
        if (world->local.rank == 0)
            send_now(world, 1, (int)i % 2, SHORT, i);
        else
            receive_now(world, 0, (int)(i ^ 1) % 2, SHORT, i ^ 1);
        if (i % 2)
            sim_settle();
    }
}

static void credit_returns_while_the_receiver_keeps_up(void **state)
{
    set_eager_budget("20000");
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct sim_counts counts = run_pair(seed, pairs_in_the_other_order, NULL);
        assert_int_equal(counts.frames[FRAME_EAGER], 2 * FLOOD);
        /* It is returned in batches of over half the window, which is an eighth of the budget. */
        assert_in_range(counts.frames[FRAME_CREDIT], 1, 2 * FLOOD * LEAST_COST / (BUDGET / 16));
    }
}

static void stream_to_rank_zero(struct comm *world, void *unused)
{
    int rank = world->local.rank;
    for (unsigned i = 0; i < 20; i++) {
        if (rank < 2)
            (rank ? send_now : receive_now)(world, !rank, 0, SIM_EAGER_LIMIT, i);
        sim_settle();
    }
}

static void a_window_that_is_too_small_grows(void **state)
{
    set_eager_budget("1000000");
    struct sim_counts counts =
        sim_run(&(struct sim_options){ .size = 300 }, stream_to_rank_zero, NULL);
    assert_int_equal(counts.frames[FRAME_BUFFERABLE_RTS], 1);
    assert_int_equal(counts.frames[FRAME_EAGER], 19);
}

/* Rank 1 closes a context before, during or after a flood of it. All the sends must end, and the
 * budget must be whole again. */
static void flood_a_closing_context(struct comm *world, void *unused)
{
    struct matcher *matcher = &world->engine->matcher;
    uint32_t context = match_open_context(matcher);
    if (world->local.rank == 1) {
        SIM_OK(p2p_send(data_of_bytes(&context, sizeof context), 0, 0, world, SEND_STANDARD));
        for (unsigned polls = sim_random(3) ? sim_random(FLOOD) : 0; polls > 0; polls--) {
            progress_poll(world->engine);
            sim_yield();
        }
        bool closes_last = sim_random(3) == 0;
        if (!closes_last)
            match_close_context(matcher, context);
        receive_now(world, 0, 1, 0, 0);
        if (closes_last)
            match_close_context(matcher, context);
    } else {
        struct member *to = &world->remote.members[1];
        uint32_t usual = to->context;
        struct message sends[FLOOD];
        SIM_OK(p2p_recv(data_of_bytes(&to->context, sizeof usual), 1, 0, world, MPI_STATUS_IGNORE));
        for (unsigned i = 0; i < FLOOD; i++)
            sends[i] = start_send(world, 1, 0, SHORT, i, SEND_STANDARD);
        to->context = usual;
        struct message last = start_send(world, 1, 1, 0, 0, SEND_STANDARD);
        for (unsigned i = 0; i < FLOOD; i++)
            SIM_CHECK(!finish_send(&sends[i]));
        SIM_CHECK(!finish_send(&last));
    }
    sim_settle();
    send_before_receiving(world, NULL);
}

static void dropped_messages_take_nothing_from_the_budget(void **state)
{
    set_eager_budget("20000");
    for (uint64_t seed = 0; seed < 60; seed++)
        run_pair(seed, flood_a_closing_context, NULL);
}

/* Cancelling */

/* Rank 0 cancels a long send while rank 1 posts its receive, and then tells it what happened. */
static void cancel_races_with_receive(struct comm *world, void *outcomes)
{
    bool is_cancelled;
    struct data verdict = data_of_bytes(&is_cancelled, sizeof is_cancelled);
    for (unsigned pauses = sim_random(4); pauses > 0; pauses--) {
        progress_test(world->engine);
        sim_yield();
    }
    if (world->local.rank == 0) {
        struct message message = start_send(world, 1, 0, LONG, 1, SEND_STANDARD);
        SIM_OK(request_cancel(message.request));
        is_cancelled = finish_send(&message);
        ((int *)outcomes)[is_cancelled]++;
        SIM_OK(p2p_send(verdict, 1, 1, world, SEND_STANDARD));
        if (is_cancelled)
            send_now(world, 1, 0, SHORT, 2);
    } else {
        struct message message = start_receive(world, 0, 0, LONG);
        SIM_OK(p2p_recv(verdict, 0, 1, world, MPI_STATUS_IGNORE));
        finish_receive(&message, is_cancelled ? SHORT : LONG, is_cancelled ? 2 : 1);
    }
}

static void a_cancelled_send_is_received_whole_or_not_at_all(void **state)
{
    int outcomes[2] = { 0 };
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        run_pair(seed, cancel_races_with_receive, outcomes);
    assert_true(outcomes[false] > 0 && outcomes[true] > 0);
}

static void cancel_the_middle_one(struct comm *world, void *unused)
{
    struct message messages[3];
    bool is_sender = world->local.rank == 0;
    if (!is_sender) {
        messages[0] = start_receive(world, 0, 0, LONG);
        SIM_OK(request_cancel(messages[0].request));
        SIM_CHECK(messages[0].request->cancelled);
        finish_receive(&messages[0], 0, 0);
    }
    sim_settle();
    for (unsigned i = 0; is_sender && i < 3; i++)
        messages[i] = start_send(world, 1, 0, LONG, i, SEND_STANDARD);
    if (is_sender) {
        SIM_OK(request_cancel(messages[1].request));
        SIM_CHECK(finish_send(&messages[1]));
    }
    sim_settle();
    for (unsigned i = 0; i < 3; i += 2) {
        if (is_sender)
            SIM_CHECK(!finish_send(&messages[i]));
        else
            receive_now(world, 0, 0, LONG, i);
    }
}

static void cancelling_removes_only_its_own_request(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        run_pair(seed, cancel_the_middle_one, NULL);
}

/* With no budget none can be buffered, so each must be cancelled, wherever it is in the queue. */
static void cancel_short_sends(struct comm *world, void *unused)
{
    struct message sends[FLOOD];
    for (unsigned i = 0; i < FLOOD; i++)
        sends[i] = start_send(world, !world->local.rank, 0, SHORT, i, SEND_STANDARD);
    for (unsigned i = FLOOD; i-- > 0;)
        SIM_OK(request_cancel(sends[i].request));
    for (unsigned i = 0; i < FLOOD; i++)
        SIM_CHECK(finish_send(&sends[i]));
}

static void a_cancelled_send_never_waits_for_a_receive(void **state)
{
    set_eager_budget("0");
    for (uint64_t seed = 0; seed < 20; seed++)
        run_pair(seed, cancel_short_sends, NULL);
}

/* The rest */

static void ask_about_finalize(struct comm *world, void *unused)
{
    struct peer *other = peer_get(world->engine, world->local.members[!world->local.rank].peer);
    if (world->local.rank == 1) {
        sim_settle();
        sim_settle();
        struct message last = start_send(world, 0, 0, SHORT, 1, SEND_STANDARD);
        finalize_query_start_replying(world->engine);
        SIM_CHECK(!finish_send(&last));
        return;
    }
    struct message last = start_receive(world, 1, 0, SHORT);
    SIM_CHECK(!finalize_query_ask(other, 1));
    sim_settle();
    SIM_CHECK(!finalize_query_ask(other, 1));
    sim_settle();
    for (struct progress_waiter waiter = { 0 }; !finalize_query_ask(other, 1);)
        progress_wait(world->engine, &waiter);
    SIM_CHECK(last.request->done);
    finish_receive(&last, SHORT, 1);
}

static void a_finalize_reply_follows_the_peers_last_message(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct sim_counts counts = run_pair(seed, ask_about_finalize, NULL);
        assert_int_equal(counts.frames[FRAME_FINALIZE_QUERY], 1);
        assert_int_equal(counts.frames[FRAME_FINALIZE_REPLY], 1);
    }
}

/* The simulated transport fails the test if a busy frame is not the next one sent. */
static void buffered_send_without_memory(struct comm *world, void *unused)
{
    int result = MPI_SUCCESS;
    if (world->local.rank == 0) {
        send_now(world, 1, 0, SHORT, 1); /* so that connecting allocates nothing later */
        SIM_OK(buffered_attach(&world->buffer, MPI_BUFFER_AUTOMATIC, 0));
        sim_fail_next_malloc(true);
        result = p2p_send(data_of_bytes("lost", 4), 1, 1, world, SEND_BUFFERED);
        sim_fail_next_malloc(false);
        SIM_CHECK(result == MPI_SUCCESS || result == MPI_ERR_NO_MEM);
        SIM_OK(p2p_send(data_of_bytes(&result, sizeof result), 1, 2, world, SEND_STANDARD));
        return;
    }
    receive_now(world, 0, 0, SHORT, 1);
    SIM_OK(p2p_recv(data_of_bytes(&result, sizeof result), 0, 2, world, MPI_STATUS_IGNORE));
    if (result == MPI_SUCCESS)
        SIM_OK(p2p_recv(data_of_bytes((char[4]){ 0 }, 4), 0, 1, world, MPI_STATUS_IGNORE));
}

static void a_buffered_send_that_lacks_memory_sends_nothing(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        run_pair(seed, buffered_send_without_memory, NULL);
}

static int reset_settings(void **state)
{
    set_eager_budget(NULL);
    return 0;
}

int run_engine_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_up_to_the_eager_limit_is_one_frame),
        cmocka_unit_test(a_longer_one_takes_an_rts_a_cts_and_one_data_path),
        cmocka_unit_test(only_an_eager_send_completes_before_its_receive),
        cmocka_unit_test(a_truncated_message_fills_the_buffer_and_no_more),
        cmocka_unit_test_teardown(mixed_traffic_matches_in_order_with_any_budget, reset_settings),
        cmocka_unit_test(a_thousand_ranks_send_to_one),
        cmocka_unit_test_teardown(sends_wait_once_the_receiver_holds_its_budget, reset_settings),
        cmocka_unit_test_teardown(one_sender_may_use_the_whole_budget_at_any_job_size,
                                  reset_settings),
        cmocka_unit_test_teardown(credit_returns_while_the_receiver_keeps_up, reset_settings),
        cmocka_unit_test_teardown(a_window_that_is_too_small_grows, reset_settings),
        cmocka_unit_test_teardown(dropped_messages_take_nothing_from_the_budget, reset_settings),
        cmocka_unit_test(a_cancelled_send_is_received_whole_or_not_at_all),
        cmocka_unit_test(cancelling_removes_only_its_own_request),
        cmocka_unit_test_teardown(a_cancelled_send_never_waits_for_a_receive, reset_settings),
        cmocka_unit_test(a_finalize_reply_follows_the_peers_last_message),
        cmocka_unit_test(a_buffered_send_that_lacks_memory_sends_nothing),
    };
    SIM_OK(datatype_resized(datatype_byte, 0, 2, &every_other_byte, false));
    SIM_OK(datatype_commit(every_other_byte));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    object_release(every_other_byte);
    return failed;
}
