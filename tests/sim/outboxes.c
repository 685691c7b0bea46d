/* outboxes.c - the collectives that go through a host's outboxes, at the sizes of real hosts. It
 * counts their cache lines and copies, and takes them to where the outboxes have no room. */
#include "tests/unit/unit.h"

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/engine/progress.h"
#include "tests/sim/suites.h"
#include "tests/sim/trial.h"
#include "transport/shm/outbox.h"

enum { KIB = 1024 };

static struct sim_options host_of_size(int size, bool is_oversubscribed)
{
    return (struct sim_options){ size, .seed = (uint64_t)size, .disturbs_one_in = 4,
                                 .is_oversubscribed = is_oversubscribed, .has_outboxes = true };
}

static int plan_sum(struct coll *c, double *value)
{
    return coll_plan_allreduce(c, MPI_IN_PLACE, data_of(value, 1, datatype_of(MPI_DOUBLE)),
                               handle_find(MPI_SUM, HANDLE_OP));
}

static void finish(struct request *request)
{
    progress_until(request, NULL);
    SIM_OK(request_outcome(request, MPI_STATUS_IGNORE));
    SIM_OK(request_free(request));
}

/* Counting */

struct most {
    size_t watches, wakes;
};

static void sum_once(struct comm *world, void *argument)
{
    struct most *most = argument;
    double value = 1;
    SIM_OK(COLL_RUN(world, plan_sum, &value));
    SIM_CHECK(value == world->local.size);
    if (sim_own_counts()->watches > most->watches)
        *most = (struct most){ sim_own_counts()->watches, sim_own_counts()->wakes };
}

/* An entry, a watch and a wake each touch one line, and a message touches three. */
static void a_short_allreduce_moves_a_few_lines_for_each_rank(void **state)
{
    static const struct {
        int size;
        size_t most_children, messages_without;
    } rows[] = { { 64, 14, 384 }, { 96, 22, 448 }, { 128, 15, 896 }, { 192, 23, 1024 } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct sim_options options = host_of_size(rows[i].size, false);
        struct most most = { 0 };
        struct sim_counts counts = sim_run(&options, sum_once, &most);
        assert_int_equal(counts.messages, 0);
        assert_int_equal(counts.entries, options.size);
        assert_int_equal(counts.watches, 2 * (options.size - 1));
        assert_int_equal(counts.wakes, 2 * (options.size - 1));
        assert_int_equal(most.watches, rows[i].most_children);
        assert_int_equal(most.wakes, rows[i].most_children);
        options.has_outboxes = false;
        assert_int_equal(sim_run(&options, sum_once, &most).messages, rows[i].messages_without);
    }
}

static void the_tree_of_an_oversubscribed_host_has_one_level(void **state)
{
    struct sim_options options = host_of_size(96, true);
    struct most most = { 0 };
    sim_run(&options, sum_once, &most);
    assert_int_equal(most.watches, options.size - 1);
}

static unsigned char byte_at(size_t offset, int call)
{
    return (unsigned char)(offset / 64 % 251 + (size_t)call);
}

/* A pattern that fills every byte would make this slow. */
static unsigned char *make_data(size_t length, int call, bool is_root)
{
    unsigned char *data = alloc_zeroed(1, length);
    for (size_t at = (length - 1) % 64; is_root && at < length; at += 64)
        data[at] = byte_at(at, call);
    return data;
}

static void check_data(unsigned char *data, size_t length, int call)
{
    for (size_t at = (length - 1) % 64; at < length; at += 64)
        SIM_CHECK(data[at] == byte_at(at, call));
    free(data);
}

static void broadcast_once(struct comm *world, void *argument)
{
    size_t length = *(size_t *)argument;
    int root = world->local.size / 3;
    unsigned char *data = make_data(length, 0, world->local.rank == root);
    SIM_OK(COLL_RUN(world, coll_plan_bcast, data_of_bytes(data, length), root));
    check_data(data, length, 0);
}

static void a_long_broadcast_is_written_once_and_read_once_by_each(void **state)
{
    static const struct {
        int size;
        int length, parts;
    } rows[] = { { 192, 16 * KIB + 1, 1 },
                 { 192, 128 * KIB, 4 },
                 { 64, 128 * KIB + 3, 3 },
                 { 10, 1024 * KIB, 4 },
                 { 3, 3000 * KIB, 12 } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct sim_options options = host_of_size(rows[i].size, false);
        size_t length = (size_t)rows[i].length, readers = (size_t)options.size - 1;
        struct sim_counts counts = sim_run(&options, broadcast_once, &length);
        assert_int_equal(counts.bytes, 0);
        assert_int_equal(counts.messages, readers * (size_t)rows[i].parts);
        /* The last few bytes may be copied without memcpy. */
        assert_in_range(counts.copied_to_outboxes, length - 3, length);
        assert_in_range(counts.copied_from_outboxes, readers * (length - 3), readers * length);
    }
}

static void a_short_broadcast_is_one_entry_and_one_message(void **state)
{
    struct sim_options options = host_of_size(192, false);
    struct sim_counts counts = sim_run(&options, broadcast_once, &(size_t){ 8 });
    assert_int_equal(counts.entries, 1);
    assert_int_equal(counts.watches, options.size - 1);
    assert_int_equal(counts.messages, 1);
}

/* Room in the outboxes */

static void check_outboxes_are_free(const struct comm *comm)
{
    SIM_CHECK(!comm->engine->user.outboxes->held && comm->engine->user.outboxes->buffers < 1 << 8);
    SIM_CHECK(!comm->engine->watching.first && !comm->engine->user.poll_outboxes);
}

/* Each communicator is freed with an entry still in the root's outbox. */
static void sum_on_one_communicator_after_another(struct comm *world, void *argument)
{
    for (int i = 0; i < 5 * OUTBOX_ENTRIES; i++) {
        struct comm *comm = i % 3 ? object_retain(world) : trial_make_comm(world, 0, 0);
        double value = i;
        SIM_OK(COLL_RUN(comm, plan_sum, &value));
        SIM_CHECK(value == i * world->local.size);
        object_release(comm);
    }
    check_outboxes_are_free(world);
}

static void places_are_used_again_once_all_have_read(void **state)
{
    struct sim_options options = host_of_size(11, false);
    assert_int_equal(sim_run(&options, sum_on_one_communicator_after_another, NULL).messages, 0);
}

static void broadcast_again_and_again(struct comm *world, void *argument)
{
    if (world->local.rank == 5)
        sim_settle();
    for (int i = 0; i < 5 * OUTBOX_ENTRIES; i++) {
        size_t length = 1 + (size_t)i * 37 % (i % 2 ? OUTBOX_SHORT : 4 * OUTBOX_SHORT);
        unsigned char *data = make_data(length, i, world->local.rank == 1);
        SIM_OK(COLL_RUN(world, coll_plan_bcast, data_of_bytes(data, length), 1));
        check_data(data, length, i);
    }
    check_outboxes_are_free(world);
}

static void a_root_may_run_far_ahead_of_its_readers(void **state)
{
    struct sim_options options = host_of_size(12, false);
    struct sim_counts counts = sim_run(&options, broadcast_again_and_again, NULL);
    assert_true(counts.bytes > 0 && counts.copied_from_outboxes > 0);
}

static void broadcast_and_synchronize(struct comm *world, void *argument)
{
    enum { LENGTH = 2 * KIB };
    for (int i = 0; i < OUTBOX_ENTRIES; i++) {
        unsigned char *data = make_data(LENGTH, i, world->local.rank == 0);
        SIM_OK(COLL_RUN(world, coll_plan_bcast, data_of_bytes(data, LENGTH), 0));
        check_data(data, LENGTH, i);
        SIM_OK(COLL_RUN(world, coll_plan_barrier));
    }
}

static void a_root_that_does_not_run_ahead_always_has_room(void **state)
{
    struct sim_options options = host_of_size(9, false);
    assert_int_equal(sim_run(&options, broadcast_and_synchronize, NULL).messages, OUTBOX_ENTRIES);
}

static void start_more_than_fit(struct comm *world, void *argument)
{
    enum { CALLS = 3 * OUTBOX_ENTRIES, EVERY = 16, LENGTH = 70 * KIB };
    struct request *requests[CALLS];
    double values[CALLS];
    unsigned char *data[CALLS];
    for (int i = 0; i < CALLS; i++) {
        int root = i / EVERY % 2;
        values[i] = i;
        data[i] = i % EVERY ? NULL : make_data(LENGTH, i, world->local.rank == root);
        if (data[i])
            SIM_OK(COLL_START(world, &requests[i], coll_plan_bcast, data_of_bytes(data[i], LENGTH),
                              root));
        else
            SIM_OK(COLL_START(world, &requests[i], plan_sum, &values[i]));
        if (!sim_random(8))
            progress_poll(world->engine);
    }
    for (int k = 0; k < CALLS; k++) {
        int i = world->local.rank % 2 ? k : CALLS - 1 - k;
        finish(requests[i]);
        if (data[i])
            check_data(data[i], LENGTH, i);
        else
            SIM_CHECK(values[i] == i * world->local.size);
    }
    check_outboxes_are_free(world);
}

static void calls_that_find_no_room_send_messages(void **state)
{
    for (int size = 3; size < 24; size += 4) {
        struct sim_options options = host_of_size(size, size % 3);
        struct sim_counts counts = sim_run(&options, start_more_than_fit, NULL);
        assert_true(counts.bytes > 0 && counts.copied_from_outboxes > 0);
    }
}

/* The order of a sum */

static void sum_fractions(struct comm *world, void *argument)
{
    double *sums = argument;
    for (int i = 0; i < 4; i++) {
        double value = (world->local.rank % 2 ? -1e3 : 1e3) / (3 + i + world->local.rank % 17);
        SIM_OK(COLL_RUN(world, plan_sum, &value));
        SIM_CHECK(!sums[i] || sums[i] == value);
        sums[i] = value;
    }
}

static void a_sum_has_the_same_bits_with_outboxes_and_without(void **state)
{
    static const int sizes[] = { 3, 5, 6, 7, 9, 12, 15, 17, 23, 31, 47, 65, 100, 150 };
    int host_of[150];
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        double sums[4] = { 0 };
        for (int rank = 0; rank < sizes[i / 2]; rank++)
            host_of[rank] = i % 2 && rank % 5 == 1;
        for (int way = 0; way < 3; way++) {
            struct sim_options options = host_of_size(sizes[i / 2], way == 2);
            options.host_of = host_of;
            options.has_outboxes = way > 0;
            sim_run(&options, sum_fractions, sums);
        }
    }
}

int run_outbox_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_allreduce_moves_a_few_lines_for_each_rank),
        cmocka_unit_test(the_tree_of_an_oversubscribed_host_has_one_level),
        cmocka_unit_test(a_long_broadcast_is_written_once_and_read_once_by_each),
        cmocka_unit_test(a_short_broadcast_is_one_entry_and_one_message),
        cmocka_unit_test(a_root_may_run_far_ahead_of_its_readers),
        cmocka_unit_test(a_root_that_does_not_run_ahead_always_has_room),
        cmocka_unit_test(places_are_used_again_once_all_have_read),
        cmocka_unit_test(calls_that_find_no_room_send_messages),
        cmocka_unit_test(a_sum_has_the_same_bits_with_outboxes_and_without),
    };
    return cmocka_run_group_tests(tests, trial_setup, trial_teardown);
}
