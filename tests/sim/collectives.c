/* collectives.c - every collective and every algorithm, at 1 to 1,000 ranks. This file says which
 * trials to run, and trial.h says how each is checked. */
#include "tests/unit/unit.h"

#include "mpi/coll/collectives.h"
#include "tests/sim/suites.h"
#include "tests/sim/trial.h"

enum { KIB_OF_ELEMENTS = 1024 / ELEMENT_SIZE, LARGE = 1000 };

static const int small_sizes[] = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33 };
static const int medium_sizes[] = { 63, 64, 65, 97, 127, 128, 129 };

/* Each test starts from the same seed, so it runs the same trials whatever the others do. */
static unsigned short random_state[3];

static int reset_seed(void **state)
{
    memcpy(random_state, (unsigned short[]){ 1, 2, 3 }, sizeof random_state);
    return 0;
}

static int below(int limit)
{
    return (int)(nrand48(random_state) / 16 % limit);
}

static bool has_blocks(enum call_kind kind)
{
    return (kind >= CALL_GATHER && kind < CALL_REDUCE) || kind == CALL_REDUCE_SCATTER;
}

/* Long messages are for few ranks. They take a rendezvous of several frames, even when a ring has
 * divided them, and a long broadcast has three segments. */
static int random_count(enum call_kind kind, int size)
{
    enum { LONG = 3 * SIM_MAX_PAYLOAD / 2 / ELEMENT_SIZE };
    int choice = below(size <= 9 || (size <= 17 && !below(4)) ? 6 : 5);
    if (has_blocks(kind))
        return (int[]){ 0, 1, 1, 2, 5, LONG }[choice];
    int long_count = kind == CALL_BCAST ? 130 * KIB_OF_ELEMENTS + 1 : LONG * size + 1;
    return (int[]){ 0, 1, size - 1, size, 2 * size + 3, long_count }[choice];
}

/* Draws all that the arguments leave open. */
static struct trial random_trial(enum call_kind kind, int size, enum host_layout hosts)
{
    struct trial t = { kind, size, hosts, .count = random_count(kind, size) };
    t.root = below(size);
    t.mode = below(MODES);
    t.is_in_place =
        kind != CALL_NEIGHBOUR_ALLGATHER && kind != CALL_NEIGHBOUR_ALLTOALL && !below(3);
    t.is_noncommutative = kind >= CALL_REDUCE && !below(3);
    t.is_oversubscribed = below(2);
    t.has_outboxes = below(2);
    t.is_cartesian = below(2);
    t.has_no_credit = !below(5);
    t.seed = (uint64_t)below(1 << 24);
    if (has_blocks(kind) && !below(3))
        t.form = (kind == CALL_ALLTOALL || kind == CALL_NEIGHBOUR_ALLTOALL) && below(2)
                     ? BUFFER_FORM_W
                     : BUFFER_FORM_V;
    return t;
}

static struct trial forcing(enum algorithm algorithm, struct trial t)
{
    t.is_forced = true;
    t.algorithm = algorithm;
    return t;
}

/* Changes the trial so that the algorithm can work, if there are at least 4 ranks. */
static struct trial suited_to(enum algorithm algorithm, struct trial t)
{
    unsigned needs = algorithm_facts[algorithm].needs;
    t.is_noncommutative &= !(needs & TRAIT_COMMUTES);
    if (needs & TRAIT_UNIFORM)
        t.form = BUFFER_FORM_UNIFORM;
    if (needs & TRAIT_HIERARCHY && t.hosts < HOSTS_UNEVEN)
        t.hosts = HOSTS_UNEVEN + below(HOST_LAYOUTS - HOSTS_UNEVEN);
    if (needs & TRAIT_OUTBOXES) {
        t.hosts = HOSTS_ONE;
        t.has_outboxes = true;
    }
    if (needs & TRAIT_SHORT)
        t.count = min_int(t.count, KIB_OF_ELEMENTS);
    return t;
}

/* Forced algorithms */

/* Some of these trials lack what the algorithm needs, and must then get the default. */
static void every_algorithm_at_small_sizes_on_every_host_layout(void **state)
{
    for (enum algorithm algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++) {
        enum call_kind kind = algorithm_facts[algorithm].kind;
        int ran[MODES] = { 0 };
        for (size_t i = 0; i < COUNT_OF(small_sizes); i++) {
            for (enum host_layout hosts = 0; hosts < HOST_LAYOUTS; hosts++) {
                struct trial t = forcing(algorithm, random_trial(kind, small_sizes[i], hosts));
                ran[t.mode] += trial_run(&t).algorithm == (int)algorithm;
                t = suited_to(algorithm, forcing(algorithm, random_trial(kind, t.size, hosts)));
                if (t.size <= 17)
                    ran[t.mode] += trial_run(&t).algorithm == (int)algorithm;
            }
        }
        for (enum call_mode mode = 0; mode < MODES; mode++)
            assert_in_range(ran[mode], 10, INT32_MAX);
    }
}

static void every_algorithm_at_medium_sizes(void **state)
{
    for (enum algorithm algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++) {
        for (size_t i = 0; i < COUNT_OF(medium_sizes); i++) {
            struct trial t =
                random_trial(algorithm_facts[algorithm].kind, medium_sizes[i], below(HOST_LAYOUTS));
            t = suited_to(algorithm, forcing(algorithm, t));
            t.has_no_credit = false;
            t.mode = MODE_BLOCKING;
            assert_int_equal(trial_run(&t).algorithm, algorithm);
        }
    }
}

/* The counts prove that an algorithm ran only if no other would have given the same. */
static void assert_no_other_costs_the_same(struct trial t, struct cost cost)
{
    for (enum algorithm other = 0; other < ALGORITHM_COUNT; other++) {
        if (algorithm_facts[other].kind != t.kind)
            continue;
        t.algorithm = other;
        struct cost rival = trial_cost(&t);
        assert_true(rival.algorithm == cost.algorithm || rival.messages != cost.messages ||
                    rival.bytes != cost.bytes ||
                    (rival.between_hosts >= 0 && cost.between_hosts >= 0 &&
                     rival.between_hosts != cost.between_hosts));
    }
}

static bool is_ring(enum algorithm algorithm)
{
    return strstr(algorithm_facts[algorithm].name, "_ring");
}

/* The quadratic algorithms are those in which all ranks together send about p * p messages. */
static void run_at_a_thousand_ranks(bool quadratic)
{
    for (enum algorithm algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++) {
        if (quadratic != (is_ring(algorithm) || algorithm == ALLTOALL_PAIRWISE))
            continue;
        enum call_kind kind = algorithm_facts[algorithm].kind;
        struct trial t = { kind, LARGE, .root = below(LARGE), .seed = algorithm };
        /* Grouping by host is slow at this size, so only the algorithms that use it get hosts. */
        bool uses_hosts = is_ring(algorithm) || algorithm_facts[algorithm].needs & TRAIT_HIERARCHY;
        t.hosts = uses_hosts ? HOSTS_UNEVEN : HOSTS_ONE;
        t.count = kind == CALL_BCAST                                  ? 64 * KIB_OF_ELEMENTS + 1
                  : has_blocks(kind) || algorithm == ALLREDUCE_DIRECT ? 1
                                                                      : LARGE + 3;
        t = suited_to(algorithm, forcing(algorithm, t));
        struct cost cost = trial_run(&t);
        assert_int_equal(cost.algorithm, algorithm);
        assert_no_other_costs_the_same(t, cost);
    }
}

static void every_scalable_algorithm_at_a_thousand_ranks(void **state)
{
    run_at_a_thousand_ranks(false);
}

static void every_quadratic_algorithm_at_a_thousand_ranks(void **state)
{
    run_at_a_thousand_ranks(true);
}

/* Default choices */

static void every_collective_with_its_default_algorithm(void **state)
{
    for (enum call_kind kind = 0; kind < CALL_KINDS; kind++) {
        for (size_t i = 0; i < COUNT_OF(small_sizes); i++) {
            for (enum host_layout hosts = 0; hosts < HOST_LAYOUTS; hosts++) {
                struct trial t = random_trial(kind, small_sizes[i], hosts);
                trial_run(&t);
            }
        }
    }
}

static void the_collectives_that_have_one_algorithm_at_a_thousand_ranks(void **state)
{
    const struct trial trials[] = {
        { CALL_SCAN, LARGE, .count = 3, .is_noncommutative = true },
        { CALL_EXSCAN, LARGE, .count = 3, .is_noncommutative = true, .is_in_place = true },
        { CALL_NEIGHBOUR_ALLGATHER, LARGE, .count = 3, .form = BUFFER_FORM_V },
        { CALL_NEIGHBOUR_ALLTOALL, LARGE, .count = 3, .form = BUFFER_FORM_W, .is_cartesian = true },
    };
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        trial_run(&trials[i]);
}

/* Every algorithm is some call's default. A row says which is used with its count, and which with
 * one element fewer. Both are also run with one rank fewer, where trial_cost.c says which. */
static void the_default_changes_at_each_threshold(void **state)
{
    enum { KIB = KIB_OF_ELEMENTS };
    static const struct {
        int size, count;
        enum host_layout hosts;
        enum algorithm at_count, below_count;
    } rows[] = {
        { 4, 1, HOSTS_UNEVEN, BARRIER_BY_HOST, BARRIER_BY_HOST },
        { 4, 1, HOSTS_ONE, BARRIER_DISSEMINATION, BARRIER_DISSEMINATION },
        { 5, 512 * KIB, HOSTS_ONE, BCAST_PIPELINE, BCAST_BINOMIAL },
        { 6, 512 * KIB, HOSTS_LONE_RANK, BCAST_BY_HOST, BCAST_BY_HOST },
        { 3, 3 * 32 * KIB, HOSTS_ONE, REDUCE_RING, REDUCE_BINOMIAL },
        { 9, 3 * 32 * KIB, HOSTS_ROUND_ROBIN, REDUCE_BY_HOST, REDUCE_BY_HOST },
        { 3, 1, HOSTS_ONE, BARRIER_DIRECT, BARRIER_DIRECT },
        { 3, 16 * KIB + 1, HOSTS_ONE, BCAST_DIRECT, BCAST_DIRECT },
        { 8, 16 * KIB + 1, HOSTS_ONE, BCAST_DIRECT, BCAST_DIRECT },
        { 3, KIB + 1, HOSTS_ONE, ALLREDUCE_DOUBLING, ALLREDUCE_DIRECT },
        { 9, KIB + 1, HOSTS_ROUND_ROBIN, ALLREDUCE_BY_HOST, ALLREDUCE_BY_HOST },
        { 20, 17 * KIB, HOSTS_LONE_RANK, ALLREDUCE_BY_HOST, ALLREDUCE_BY_HOST },
        { 17, 2, HOSTS_ONE, ALLREDUCE_DOUBLING, ALLREDUCE_DOUBLING },
        { 5, 32 * KIB, HOSTS_ONE, ALLREDUCE_HALVING, ALLREDUCE_DOUBLING },
        { 5, 5 * 16 * KIB, HOSTS_ONE, ALLREDUCE_RING, ALLREDUCE_HALVING },
        { 2, 2 * 16 * KIB, HOSTS_ONE, ALLREDUCE_RING, ALLREDUCE_DOUBLING },
        { 7, 7 * 16 * KIB, HOSTS_ROUND_ROBIN, ALLREDUCE_RING, ALLREDUCE_BY_HOST },
        { 2, KIB, HOSTS_ONE, REDUCE_SCATTER_RING, REDUCE_SCATTER_THROUGH_ROOT },
        { 5, KIB, HOSTS_ONE, REDUCE_SCATTER_RING, REDUCE_SCATTER_THROUGH_ROOT },
        { 16, KIB, HOSTS_ONE, GATHER_LINEAR, GATHER_BINOMIAL },
        { 16, KIB, HOSTS_ONE, SCATTER_LINEAR, SCATTER_BINOMIAL },
        { 5, 16 * KIB, HOSTS_ROUND_ROBIN, ALLGATHER_RING, ALLGATHER_BRUCK },
        { 16, KIB / 4, HOSTS_ONE, ALLTOALL_PAIRWISE, ALLTOALL_BRUCK },
    };
    bool was_default[ALGORITHM_COUNT] = { false };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (int fewer = 0; fewer < 2; fewer++) {
            enum algorithm expected = fewer ? rows[i].below_count : rows[i].at_count;
            bool has_outboxes = rows[i].hosts != HOSTS_ONE ||
                                algorithm_facts[rows[i].below_count].needs & TRAIT_OUTBOXES;
            struct trial t = {
                algorithm_facts[expected].kind, rows[i].size, rows[i].hosts, rows[i].count - fewer,
                .has_outboxes = has_outboxes,   .seed = i
            };
            assert_int_equal(trial_run(&t).algorithm, expected);
            was_default[expected] = true;
            t.size--;
            trial_run(&t);
        }
    }
    for (enum algorithm algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++)
        assert_true(was_default[algorithm]);
}

static void an_algorithm_is_forced_only_until_the_setting_changes(void **state)
{
    struct trial t = forcing(ALLREDUCE_RING, (struct trial){ CALL_ALLREDUCE, 8, .count = 1 });
    assert_int_equal(trial_run(&t).algorithm, ALLREDUCE_RING);
    t.is_forced = false;
    assert_int_equal(trial_run(&t).algorithm, ALLREDUCE_DOUBLING);
}

/* Hosts */

/* A hierarchical algorithm's stages choose again, so the setting applies to them too. */
static void hierarchical_algorithms_with_each_broadcast_and_reduce_inside(void **state)
{
    static const enum call_kind kinds[] = { CALL_BARRIER, CALL_ALLREDUCE, CALL_REDUCE_SCATTER };
    for (enum algorithm inner = BCAST_BINOMIAL; inner <= REDUCE_BY_HOST; inner++) {
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            for (int size = 4; size <= 14; size++) {
                enum host_layout hosts = HOSTS_UNEVEN + size % (HOST_LAYOUTS - HOSTS_UNEVEN);
                struct trial t = forcing(inner, random_trial(kinds[i], size, hosts));
                trial_run(&t);
            }
        }
    }
}

/* These figures are worked out by hand, for 1,000 ranks dealt to 7 hosts. */
static void hierarchical_algorithms_use_only_the_leaders_between_hosts(void **state)
{
    static const struct {
        enum call_kind kind;
        int between_hosts;
    } rows[] = {
        { CALL_BARRIER, 7 * 3 },           /* 3 rounds of dissemination */
        { CALL_BCAST, 6 },                 /* one into each other host */
        { CALL_REDUCE, 6 },                /* one out of each other host */
        { CALL_ALLREDUCE, 4 * 2 + 3 * 2 }, /* 4 in a hypercube, and 3 that are paired with those */
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct trial t = { rows[i].kind, LARGE, HOSTS_ROUND_ROBIN, .count = 3, .root = LARGE - 1 };
        assert_int_equal(trial_run(&t).between_hosts, rows[i].between_hosts);
    }
}

/* Intercommunicators */

static void run_between_groups(struct trial t, int second_group)
{
    t.second_group = second_group;
    t.root = below(second_group);
    t.is_in_place = false;
    if (t.kind == CALL_REDUCE_SCATTER && t.count > 1)
        t.count = 1 + t.count / t.size; /* since a rank gets this much for each remote one */
    trial_run(&t);
}

/* Each group runs a barrier, broadcast or reduce of its own, so half of the trials force one. */
static void every_collective_between_two_groups(void **state)
{
    for (enum call_kind kind = 0; kind < CALL_SCAN; kind++) {
        if (kind == CALL_NEIGHBOUR_ALLGATHER || kind == CALL_NEIGHBOUR_ALLTOALL)
            continue;
        for (size_t i = 1; i < COUNT_OF(small_sizes); i++) {
            for (enum host_layout hosts = 0; hosts < HOST_LAYOUTS; hosts++) {
                struct trial t = random_trial(kind, small_sizes[i], hosts);
                t = below(2) ? forcing(below(REDUCE_BY_HOST + 1), t) : t;
                run_between_groups(t, 1 + below(t.size - 1));
            }
        }
        run_between_groups((struct trial){ kind, 257, HOSTS_UNEVEN, .count = 1 }, 13);
    }
}

/* Mistakes */

static struct trial overlapping(enum call_kind kind, int size)
{
    struct trial t = random_trial(kind, size, below(HOST_LAYOUTS));
    t.is_in_place = false;
    t.overlaps = true;
    return t;
}

static void buffers_that_overlap_give_the_result_of_reading_the_input_first(void **state)
{
    for (int turn = 0; turn < 32; turn++) {
        int size = 1 + turn % 8;
        for (enum call_kind kind = CALL_GATHER; kind < CALL_KINDS; kind++) {
            struct trial t = overlapping(kind, size);
            trial_run(&t);
            if (size > 1 && kind < CALL_SCAN && kind != CALL_NEIGHBOUR_ALLGATHER &&
                kind != CALL_NEIGHBOUR_ALLTOALL)
                run_between_groups(t, 1 + below(size - 1));
        }
        for (enum algorithm algorithm = REDUCE_BINOMIAL; algorithm < ALGORITHM_COUNT; algorithm++) {
            struct trial t = overlapping(algorithm_facts[algorithm].kind, size);
            t = suited_to(algorithm, forcing(algorithm, t));
            trial_run(&t);
        }
    }
}

/* The blocks are given as offsets and lengths in bytes. */
static bool listed_blocks_overlap(const int a[][2], const int b[][2])
{
    enum { BLOCKS = 3 };
    static char memory[64];
    struct data of_a[BLOCKS], of_b[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        of_a[i] = data_of_bytes(memory + a[i][0], (size_t)a[i][1]);
        of_b[i] = data_of_bytes(memory + b[i][0], (size_t)b[i][1]);
    }
    return blocks_overlap(&(struct blocks){ .each = of_a }, BLOCKS,
                          &(struct blocks){ .each = of_b }, BLOCKS);
}

static void blocks_that_lie_between_others_need_no_copy(void **state)
{
    static const int sent[][2] = { { 40, 8 }, { 8, 8 }, { 26, 0 } };
    assert_false(listed_blocks_overlap(sent, (const int[][2]){ { 0, 8 }, { 16, 24 }, { 44, 0 } }));
    assert_true(listed_blocks_overlap(sent, (const int[][2]){ { 0, 8 }, { 16, 25 }, { 44, 0 } }));
    assert_true(listed_blocks_overlap(sent, (const int[][2]){ { 47, 1 }, { 9, 0 }, { 41, 0 } }));
}

enum { TRUNCATING_SIZE = 5, TRUNCATING_SHIFT = 2 };

static void gather_too_much_from_rank_1(struct comm *world, void *argument)
{
    struct comm *comm = trial_make_comm(world, TRUNCATING_SHIFT, 0);
    char own[2] = "", all[TRUNCATING_SIZE];
    int rc = COLL_RUN(comm, coll_plan_gather, data_of_bytes(own, comm->local.rank == 1 ? 2 : 1),
                      BUFFER_LAYOUT_UNIFORM(all, 1, datatype_byte), 0);
    SIM_CHECK(rc == (comm->local.rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    SIM_CHECK(!rc || strcmp(error_detail(), "rank 1 of the communicator sent 2 bytes, but the "
                                            "receive has room for 1") == 0);
    object_release(comm);
}

/* The data goes from rank 1 of the first group to rank 0 of the second, and from there to rank 1.
 * Each has less room than the one before. */
static void broadcast_too_much_between_groups(struct comm *world, void *argument)
{
    static const char *const causes[] = {
        "rank 1 of the communicator sent 3 bytes, but the receive has room for 2",
        "rank 0 of the local group sent 2 bytes, but the receive has room for 1",
    };
    struct comm *comm = trial_make_comm(world, TRUNCATING_SHIFT, 3);
    int rank = comm->local.rank;
    char data[3] = "";
    if (comm->local.size == 3) {
        SIM_OK(COLL_RUN(comm, coll_plan_bcast, data_of_bytes(data, 3),
                        rank == 1 ? MPI_ROOT : MPI_PROC_NULL));
    } else {
        int rc = COLL_RUN(comm, coll_plan_bcast, data_of_bytes(data, rank ? 1 : 2), 1);
        SIM_CHECK(rc == MPI_ERR_TRUNCATE && strcmp(error_detail(), causes[rank]) == 0);
    }
    object_release(comm);
}

static void a_truncation_names_the_senders_rank_in_the_communicator(void **state)
{
    struct sim_options options = { .size = TRUNCATING_SIZE };
    sim_run(&options, gather_too_much_from_rank_1, NULL);
    sim_run(&options, broadcast_too_much_between_groups, NULL);
}

int run_collective_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_truncation_names_the_senders_rank_in_the_communicator),
        cmocka_unit_test_setup(buffers_that_overlap_give_the_result_of_reading_the_input_first,
                               reset_seed),
        cmocka_unit_test(blocks_that_lie_between_others_need_no_copy),
        cmocka_unit_test(an_algorithm_is_forced_only_until_the_setting_changes),
        cmocka_unit_test(the_default_changes_at_each_threshold),
        cmocka_unit_test_setup(every_algorithm_at_small_sizes_on_every_host_layout, reset_seed),
        cmocka_unit_test_setup(every_algorithm_at_medium_sizes, reset_seed),
        cmocka_unit_test_setup(every_collective_with_its_default_algorithm, reset_seed),
        cmocka_unit_test_setup(every_collective_between_two_groups, reset_seed),
        cmocka_unit_test_setup(hierarchical_algorithms_with_each_broadcast_and_reduce_inside,
                               reset_seed),
        cmocka_unit_test(hierarchical_algorithms_use_only_the_leaders_between_hosts),
        cmocka_unit_test(the_collectives_that_have_one_algorithm_at_a_thousand_ranks),
        cmocka_unit_test_setup(every_scalable_algorithm_at_a_thousand_ranks, reset_seed),
    };
    return cmocka_run_group_tests(tests, trial_setup, trial_teardown);
}

/* These send seven million messages, and need nearly 1 GiB. They are a suite of their own so that
 * slow builds can leave them out. */
int run_quadratic_collective_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(every_quadratic_algorithm_at_a_thousand_ranks, reset_seed),
    };
    return cmocka_run_group_tests(tests, trial_setup, trial_teardown);
}
