/* comms.c - every way to make a communicator from another, on two jobs whose process tables number
 * the peers differently. A test works out which world ranks the new communicator should have, and
 * messages on it must then show that it has them. */
#include "tests/unit/unit.h"

#include "mpi/coll/collectives.h"
#include "mpi/comm/create.h"
#include "mpi/comm/create_group.h"
#include "mpi/p2p/p2p.h"
#include "mpi/rma/epoch.h"
#include "mpi/rma/rma.h"
#include "tests/sim/sim.h"
#include "tests/sim/suites.h"

enum { SEEDS = 24, MAX_SMALL = 13, MAX_RANKS = 203, MAX_SPARE_CONTEXTS = 4 };

/* Each of these picks an independent value for every rank. */
enum choice { HOST, SHUFFLE, COLOR, KEY, SIDE, LEADER, HIGH };

/* World ranks, in the order that a communicator should have them. */
struct ranks {
    int size;
    int world[MAX_RANKS];
};

/* What a test is given at one rank. */
struct process {
    const struct sim_options *options;
    int world_rank;
    struct comm *parent; /* all the ranks, shuffled, so that the two jobs are mixed */
    struct ranks in_parent;
};

typedef void scenario(const struct process *self);

/* Returns a number below `limit`. Unlike sim_random, it gives every rank the same answer. */
static int choose(const struct sim_options *options, enum choice choice, int world_rank, int limit)
{
    SIM_CHECK(limit > 0);
    uint64_t bits = options->seed << 32 | (uint64_t)choice << 16 | (uint64_t)world_rank;
    for (int i = 0; i < 3; i++)
        bits = (bits ^ bits >> 29) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return (int)((bits >> 32) % (uint64_t)limit);
}

/* The model: what a split should give */

typedef int property(const struct sim_options *options, int world_rank);

static int zero(const struct sim_options *options, int world_rank)
{
    return 0;
}

static int identity(const struct sim_options *options, int world_rank)
{
    return world_rank;
}

static int job_of(const struct sim_options *options, int world_rank)
{
    return options->second_job && world_rank >= options->second_job;
}

static int host_of(const struct sim_options *options, int world_rank)
{
    return choose(options, HOST, world_rank, 1 + options->size / 4);
}

static int shuffle_key(const struct sim_options *options, int world_rank)
{
    return choose(options, SHUFFLE, world_rank, 1000);
}

static int color_of(const struct sim_options *options, int world_rank)
{
    int color = choose(options, COLOR, world_rank, 4);
    return color == 3 ? MPI_UNDEFINED : color;
}

/* There are few keys, so that many are tied. */
static int key_of(const struct sim_options *options, int world_rank)
{
    return choose(options, KEY, world_rank, 5) - 2;
}

/* Which group of an intercommunicator a rank is in. Neither is empty. */
static int side_of(const struct sim_options *options, int world_rank)
{
    return world_rank < 2 ? world_rank : choose(options, SIDE, world_rank, 2);
}

/* Returns the ranks of `from` that have the wanted color, in a stable order by key. */
static struct ranks model_split(const struct sim_options *options, const struct ranks *from,
                                property *color, int wanted, property *key)
{
    struct ranks result = { 0 };
    for (int i = 0; i < from->size && wanted != MPI_UNDEFINED; i++) {
        if (color(options, from->world[i]) != wanted)
            continue;
        int at = result.size++, own_key = key(options, from->world[i]);
        for (; at > 0 && key(options, result.world[at - 1]) > own_key; at--)
            result.world[at] = result.world[at - 1];
        result.world[at] = from->world[i];
    }
    return result;
}

static struct ranks model_own_split(const struct process *self, const struct ranks *from,
                                    property *color, property *key)
{
    return model_split(self->options, from, color, color(self->options, self->world_rank), key);
}

static int rank_in(const struct ranks *ranks, int world_rank)
{
    for (int i = 0; i < ranks->size; i++)
        if (ranks->world[i] == world_rank)
            return i;
    return MPI_UNDEFINED;
}

/* Checking */

/* Each rank sends its world rank to one other, and then to all in an allgather. For an
 * intracommunicator, `remote` is `local`. */
static void check(const struct process *self, struct comm *comm, const struct ranks *local,
                  const struct ranks *remote)
{
    SIM_CHECK(comm && comm_is_inter(comm) == (local != remote));
    SIM_CHECK(comm->local.size == local->size && comm->remote.size == remote->size);
    int rank = comm->local.rank, heard[MAX_RANKS];
    SIM_CHECK(rank == rank_in(local, self->world_rank));

    struct data own = data_of_bytes(&self->world_rank, sizeof(int));
    struct request *send;
    SIM_OK(p2p_isend(own, (rank + 1) % remote->size, 0, comm, SEND_STANDARD, &send));
    for (int from = 0; from < remote->size; from++) {
        if ((from + 1) % local->size != rank)
            continue;
        SIM_OK(p2p_recv(data_of_bytes(heard, sizeof(int)), from, 0, comm, MPI_STATUS_IGNORE));
        SIM_CHECK(heard[0] == remote->world[from]);
    }
    SIM_OK(p2p_finish(send, MPI_STATUS_IGNORE));

    SIM_OK(COLL_RUN(comm, coll_plan_allgather, own,
                    BUFFER_LAYOUT_UNIFORM(heard, sizeof(int), datatype_byte)));
    SIM_CHECK(memcmp(heard, remote->world, (size_t)remote->size * sizeof(int)) == 0);
}

/* An empty group on either side means that this rank should have no communicator. */
static void check_and_free(const struct process *self, struct comm *comm, const struct ranks *local,
                           const struct ranks *remote)
{
    if (local->size && remote->size)
        check(self, comm, local, remote);
    else
        SIM_CHECK(comm == NULL);
    object_release(comm);
}

/* Running */

struct run {
    struct sim_options options;
    scenario *scenario;
};

static void run_rank(struct comm *world, void *argument)
{
    const struct run *run = argument;
    /* Spare contexts make the ranks pick different ids for the same communicator. */
    uint32_t spares[MAX_SPARE_CONTEXTS];
    unsigned spare_count = sim_random(MAX_SPARE_CONTEXTS + 1);
    for (unsigned i = 0; i < spare_count; i++)
        spares[i] = match_open_context(&world->engine->matcher);

    struct process self = { .options = &run->options, .world_rank = world->local.rank };
    struct ranks in_world = { .size = world->local.size };
    for (int i = 0; i < in_world.size; i++)
        in_world.world[i] = i;
    self.in_parent = model_own_split(&self, &in_world, zero, shuffle_key);
    SIM_OK(comm_split(world, 0, shuffle_key(self.options, self.world_rank), &self.parent));
    run->scenario(&self);
    object_release(self.parent);

    for (unsigned i = 0; i < spare_count; i++)
        match_close_context(&world->engine->matcher, spares[i]);
}

static struct sim_counts run_once(scenario *test, int size, int second_job, uint64_t seed)
{
    int hosts[MAX_RANKS];
    struct run run = { { .size = size,
                         .host_of = hosts,
                         .second_job = second_job,
                         .seed = seed,
                         .disturbs_one_in = size > MAX_SMALL ? 16 : 0 },
                       test };
    for (int rank = 0; rank < size; rank++)
        hosts[rank] = host_of(&run.options, rank);
    return sim_run(&run.options, run_rank, &run);
}

/* Runs it on many small jobs, of which a few are a single job, and on one large pair of jobs. */
static void run_everywhere(scenario *test)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        int size = 2 + seed % (MAX_SMALL - 1);
        run_once(test, size, (seed / 2 + 1) % size, (uint64_t)seed);
    }
    run_once(test, MAX_RANKS, MAX_RANKS / 3, SEEDS);
}

/* Intracommunicators */

/* The second dup starts before the first has finished. */
static void check_duplicates(const struct process *self, struct comm *comm,
                             const struct ranks *local, const struct ranks *remote)
{
    struct comm *nonblocking, *blocking;
    struct request *request;
    SIM_OK(comm_dup(comm, NULL, &nonblocking, &request));
    SIM_OK(comm_dup(comm, NULL, &blocking, NULL));
    check_and_free(self, blocking, local, remote);
    SIM_OK(p2p_finish(request, MPI_STATUS_IGNORE));
    check_and_free(self, nonblocking, local, remote);
}

static void duplicate(const struct process *self)
{
    check_duplicates(self, self->parent, &self->in_parent, &self->in_parent);
}

static void dup_and_idup_keep_every_rank(void **state)
{
    run_everywhere(duplicate);
}

static void only_dup(const struct process *self)
{
    struct comm *comm;
    SIM_OK(comm_dup(self->parent, NULL, &comm, NULL));
    object_release(comm);
}

static void only_allgather(const struct process *self)
{
    uint32_t all[MAX_RANKS] = { 0 };
    SIM_OK(COLL_RUN(self->parent, coll_plan_allgather_bytes, all, sizeof *all));
}

static void a_dup_costs_one_allgather_of_context_ids(void **state)
{
    struct sim_counts dup = run_once(only_dup, MAX_SMALL, 5, 0);
    struct sim_counts allgather = run_once(only_allgather, MAX_SMALL, 5, 0);
    assert_int_equal(dup.messages, allgather.messages);
    assert_int_equal(dup.bytes, allgather.bytes);
}

static struct comm *split_by_color(const struct process *self, struct comm *parent)
{
    struct comm *comm;
    SIM_OK(comm_split(parent, color_of(self->options, self->world_rank),
                      key_of(self->options, self->world_rank), &comm));
    return comm;
}

static void split(const struct process *self)
{
    struct ranks wanted = model_own_split(self, &self->in_parent, color_of, key_of);
    check_and_free(self, split_by_color(self, self->parent), &wanted, &wanted);
}

static void a_split_orders_each_color_by_key_and_then_by_rank(void **state)
{
    run_everywhere(split);
}

static void check_split_type(const struct process *self, int type, const char *set, property *color)
{
    struct info *hints = info_new();
    if (set)
        info_put(hints, "mpi_pset_name", "%s", set);
    struct comm *comm;
    SIM_OK(
        comm_split_type(self->parent, type, key_of(self->options, self->world_rank), hints, &comm));
    object_release(hints);
    struct ranks wanted = model_own_split(self, &self->in_parent, color, key_of);
    check_and_free(self, comm, &wanted, &wanted);
}

static void split_by_type(const struct process *self)
{
    check_split_type(self, MPI_COMM_TYPE_SHARED, NULL, host_of);
    check_split_type(self, MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi://WORLD", job_of);
    check_split_type(self, MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi://SELF", identity);
}

static void split_type_divides_by_host_by_job_and_by_process(void **state)
{
    run_everywhere(split_by_type);
}

/* Returns the group of `wanted`, who are among the communicator's local ranks, `in_comm`. */
static struct group *group_of(struct comm *comm, const struct ranks *in_comm,
                              const struct ranks *wanted)
{
    int ranks[MAX_RANKS];
    for (int i = 0; i < wanted->size; i++)
        ranks[i] = rank_in(in_comm, wanted->world[i]);
    struct group *all, *group;
    SIM_OK(group_of_comm(comm, false, &all));
    SIM_OK(group_select(all, wanted->size, ranks, &group, true));
    object_release(all);
    return group;
}

/* Each color is a group, so different ranks give different groups in one call. */
static void create(const struct process *self)
{
    struct ranks wanted = model_own_split(self, &self->in_parent, color_of, key_of);
    struct group *group = group_of(self->parent, &self->in_parent, &wanted);
    struct comm *by_all, *by_members = NULL;
    SIM_OK(comm_create(self->parent, group, &by_all));
    SIM_OK(comm_create_group(self->parent, group, 7, &by_members));
    object_release(group);
    check_and_free(self, by_all, &wanted, &wanted);
    check_and_free(self, by_members, &wanted, &wanted);
}

static void create_and_create_group_keep_the_groups_order(void **state)
{
    run_everywhere(create);
}

/* Intercommunicators */

struct inter {
    struct comm *comm;
    struct ranks local, remote;
    int leader; /* in `local` */
};

/* Divides the parent by `side`. Returns this rank's half, and fills in all but `inter->comm`. */
static struct comm *halve(const struct process *self, property *side, struct inter *inter)
{
    int own = side(self->options, self->world_rank);
    inter->local = model_split(self->options, &self->in_parent, side, own, zero);
    inter->remote = model_split(self->options, &self->in_parent, side, !own, zero);
    inter->leader = choose(self->options, LEADER, inter->local.world[0], inter->local.size);
    struct comm *half;
    SIM_OK(comm_split(self->parent, own, 0, &half));
    return half;
}

static int join(const struct process *self, struct comm *half, struct inter *inter)
{
    int remote_leader = choose(self->options, LEADER, inter->remote.world[0], inter->remote.size);
    MPI_Comm bridge = object_publish(object_retain(self->parent));
    int rc = comm_create_inter(half, inter->leader, bridge,
                               rank_in(&self->in_parent, inter->remote.world[remote_leader]), 3,
                               &inter->comm);
    object_withdraw(self->parent);
    object_release(half);
    return rc;
}

static void derive_from_inter(const struct process *self)
{
    struct inter inter;
    SIM_OK(join(self, halve(self, side_of, &inter), &inter));
    check(self, inter.comm, &inter.local, &inter.remote);
    check_duplicates(self, inter.comm, &inter.local, &inter.remote);

    struct ranks local = model_own_split(self, &inter.local, color_of, key_of);
    struct ranks remote = model_own_split(self, &inter.remote, color_of, key_of);
    check_and_free(self, split_by_color(self, inter.comm), &local, &remote);

    /* Here all the ranks of one side give the same group. */
    local = model_split(self->options, &inter.local, color_of, 0, key_of);
    remote = model_split(self->options, &inter.remote, color_of, 0, key_of);
    struct group *group = group_of(inter.comm, &inter.local, &local);
    struct comm *created;
    SIM_OK(comm_create(inter.comm, group, &created));
    object_release(group);
    if (rank_in(&local, self->world_rank) == MPI_UNDEFINED)
        local.size = 0;
    check_and_free(self, created, &local, &remote);
    object_release(inter.comm);
}

static void an_intercommunicator_and_those_made_from_it_join_the_right_ranks(void **state)
{
    run_everywhere(derive_from_inter);
}

static void merge(const struct process *self)
{
    struct inter inter;
    SIM_OK(join(self, halve(self, self->options->second_job ? job_of : side_of, &inter), &inter));
    int high = choose(self->options, HIGH, inter.local.world[0], 2);
    int remote_high = choose(self->options, HIGH, inter.remote.world[0], 2);
    /* World ranks are in the same order as process names. */
    bool goes_second = high != remote_high ? high : inter.local.world[0] > inter.remote.world[0];
    struct ranks wanted = goes_second ? inter.remote : inter.local;
    const struct ranks *second = goes_second ? &inter.local : &inter.remote;
    for (int i = 0; i < second->size; i++)
        wanted.world[wanted.size++] = second->world[i];
    struct comm *merged;
    SIM_OK(comm_merge(inter.comm, high, &merged));
    check_and_free(self, merged, &wanted, &wanted);
    object_release(inter.comm);
}

static void both_jobs_agree_on_the_order_of_a_merge(void **state)
{
    run_everywhere(merge);
}

/* Only the leaders talk across the jobs, so the others can do without the other job in their
 * tables. It is the last one there. */
static void join_strangers(const struct process *self)
{
    struct inter inter = { 0 };
    struct comm *half = halve(self, job_of, &inter);
    struct proc_table *procs = half->engine->procs;
    bool forgets = half->local.rank != inter.leader;
    sim_settle();
    int count = procs->count;
    procs->count = forgets ? procs->world_size : count;
    int rc = join(self, half, &inter);
    procs->count = count;
    SIM_CHECK(rc == (forgets ? MPI_ERR_OTHER : MPI_SUCCESS) && forgets == !inter.comm);
    SIM_CHECK(!forgets || strstr(error_detail(), "a process that this one does not know: rank"));
    object_release(inter.comm);
}

static void an_unknown_process_is_an_error(void **state)
{
    run_once(join_strangers, 7, 3, 0);
}

static void two_jobs_with_one_id_are_refused(void **state)
{
    struct engine *engine =
        engine_create(proc_table_create((struct proc_name){ 7, 0 }, 2, (int[]){ 0, 0 }));
    engine->card = (struct foreign_card){ { 7, 0 }, .job_key = 1, .tcp.length = 1 };
    struct foreign_card card = { { 7, 1 }, .job_key = 2, .tcp.length = 1 };
    struct cause cause;
    assert_int_equal(foreign_meet(engine, &card, &cause), -EEXIST);
    card.name.job = 8;
    assert_int_equal(foreign_meet(engine, &card, &cause), 2);
    assert_int_equal(foreign_meet(engine, &card, &cause), 2);
    card.job_key = 3;
    assert_int_equal(foreign_meet(engine, &card, &cause), -EEXIST);
    engine_destroy(engine);
}

/* Windows */

static struct group *neighbour(const struct process *self, int distance)
{
    int size = self->in_parent.size, rank = (self->parent->local.rank + size + distance) % size;
    return group_of(self->parent, &self->in_parent,
                    &(struct ranks){ 1, { self->in_parent.world[rank] } });
}

/* Each rank puts its world rank into the next one's window. */
static void put_round_a_ring(const struct process *self)
{
    int size = self->in_parent.size, rank = self->parent->local.rank, slot = -1;
    struct info *hints = info_new();
    info_put(hints, "no_locks", "true"); /* the simulator cannot run a progress thread */
    struct win *win;
    SIM_OK(window_create(MPI_WIN_FLAVOR_CREATE, &slot, sizeof slot, 1, hints, self->parent, &win));
    struct group *previous = neighbour(self, -1), *next = neighbour(self, 1);
    SIM_OK(epoch_post(previous, win));
    SIM_OK(epoch_start(next, win));
    SIM_OK(rma_put(data_of_bytes(&self->world_rank, sizeof slot),
                   RMA_TARGET((rank + 1) % size, 0, sizeof slot, datatype_byte), win, NULL));
    SIM_OK(epoch_complete(win));
    SIM_OK(epoch_wait(win, NULL));
    SIM_CHECK(slot == self->in_parent.world[(rank + size - 1) % size]);
    SIM_OK(epoch_close(win));
    object_release(win);
    object_release(previous);
    object_release(next);
    object_release(hints);
}

static void a_windows_groups_name_the_same_processes_in_both_jobs(void **state)
{
    run_everywhere(put_round_a_ring);
}

/* Moving the table to the end of its ids stands for the hundreds of millions of handles between. */
static void a_stale_handle_finds_nothing_when_its_id_comes_round_again(void **state)
{
    int first, second;
    handle_table.next = IDMAP_ID_LIMIT;
    void *stale = handle_create(HANDLE_MESSAGE, &first);
    handle_destroy(stale);
    handle_table.next = IDMAP_ID_LIMIT;
    void *newer = handle_create(HANDLE_MESSAGE, &second);
    int number = handle_toint(newer);
    assert_int_equal(handle_toint(stale), number);
    assert_null(handle_find(stale, HANDLE_MESSAGE));
    assert_false(handle_is_same(newer, stale));
    assert_ptr_equal(handle_find(newer, HANDLE_MESSAGE), &second);
    assert_ptr_equal(handle_find(handle_fromint(number), HANDLE_MESSAGE), &second);
    assert_null(handle_find(handle_fromint(number), HANDLE_REQUEST));
    assert_ptr_equal(handle_restore(number), newer);
    handle_destroy(newer);
}

int run_comm_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dup_and_idup_keep_every_rank),
        cmocka_unit_test(a_dup_costs_one_allgather_of_context_ids),
        cmocka_unit_test(a_split_orders_each_color_by_key_and_then_by_rank),
        cmocka_unit_test(split_type_divides_by_host_by_job_and_by_process),
        cmocka_unit_test(create_and_create_group_keep_the_groups_order),
        cmocka_unit_test(an_intercommunicator_and_those_made_from_it_join_the_right_ranks),
        cmocka_unit_test(both_jobs_agree_on_the_order_of_a_merge),
        cmocka_unit_test(an_unknown_process_is_an_error),
        cmocka_unit_test(two_jobs_with_one_id_are_refused),
        cmocka_unit_test(a_windows_groups_name_the_same_processes_in_both_jobs),
        cmocka_unit_test(a_stale_handle_finds_nothing_when_its_id_comes_round_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
