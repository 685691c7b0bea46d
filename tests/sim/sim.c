#include "tests/sim/sim.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "mpi/comm/lifetime.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/progress.h"
#include "tests/other_job.h"
#include "tests/sim/network.h"
#include "tests/sim/scheduler.h"

struct sim_rank {
    struct engine *engine;
    enum { RUNNING, SETTLING, FINISHED } phase;
};

static struct {
    const struct sim_options *options;
    sim_program *program;
    void *argument;
    struct sim_rank *ranks;
    int current;
    bool is_over, fails_malloc;
} sim;

void sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (sim.options)
        fprintf(stderr, "\nat rank %d of %d, with seed %" PRIu64 " and second_job %d", sim.current,
                sim.options->size, sim.options->seed, sim.options->second_job);
    fprintf(stderr, "\nthe library's last error was: %s\n", error_detail());
    fflush(NULL);
    _exit(1);
}

/* Setting up a rank */

static struct proc_table *make_table(int rank, const int *host_of)
{
    int size = sim.options->size, split = sim.options->second_job;
    struct proc_name name = sim_name_of(sim.options, rank);
    struct proc_table *procs;
    if (name.job == 1) {
        procs = proc_table_create(name, split ? split : size, host_of);
        if (split)
            add_other_job(procs, 2, size - split, host_of + split);
    } else {
        procs = proc_table_create(name, size - split, host_of + split);
        add_other_job(procs, 1, split, host_of);
    }
    for (int peer = 0; peer < size; peer++)
        procs->procs[peer].gpu_driver = PROC_GPU_ABSENT;
    return procs;
}

static struct engine *make_engine(int rank, const int *host_of)
{
    struct engine *engine = engine_create(make_table(rank, host_of));
    engine->spin_ns = 0;
    engine->is_oversubscribed_for_all = sim.options->is_oversubscribed;
    struct transport_address address;
    struct cause cause;
    if (transport_set_add(&engine->transports, &self_transport, &address, &cause) < 0 ||
        transport_set_add(&engine->transports, &network_transport, &address, &cause) < 0 ||
        transport_set_start(&engine->transports, &cause) < 0)
        sim_fail("%s", cause.text);
    return engine;
}

/* This is every engine's first context, so its id is the same at all ranks. */
static struct comm *make_world(struct engine *engine, int rank)
{
    uint32_t context = match_open_context(&engine->matcher);
    struct comm *world = comm_allocate(engine, NULL, context, sim.options->size, 0);
    for (int i = 0; i < sim.options->size; i++)
        world->local.members[i] =
            (struct member){ proc_table_find(engine->procs, sim_name_of(sim.options, i)), context };
    comm_set_rank(world, rank);
    return world;
}

/* The scheduler's hooks */

static void run_rank(int rank)
{
    struct engine *engine = sim.ranks[rank].engine;
    struct comm *world = make_world(engine, rank);
    sim.program(world, sim.argument);
    sim.ranks[rank].phase = FINISHED;
    for (struct progress_waiter waiter = { 0 }; !sim.is_over;)
        progress_wait(engine, &waiter);
    SIM_CHECK(peer_queues_are_empty(engine) && engine->abandoned_sends == 0);
    SIM_CHECK(!match_has_posted(&engine->matcher));
    SIM_CHECK(engine->matcher.unexpected[MATCH_EXACT].count == 0 && engine->budget.held == 0);
    object_release(world);
}

/* These are all that the library keeps for each process outside its engine. */
static void resume_rank(int rank)
{
    sim.current = rank;
    sim.fails_malloc = false;
    request_already_done.engine = runtime_engine = sim.ranks[rank].engine;
    runtime_procs = runtime_engine->procs;
}

static void on_stall(void)
{
    int settling = 0, waiting = 0;
    for (int rank = sim.options->size; rank-- > 0;) {
        if (sim.ranks[rank].phase == RUNNING) {
            waiting++;
            sim.current = rank;
        } else if (sim.ranks[rank].phase == SETTLING) {
            settling++;
            sim.ranks[rank].phase = RUNNING;
            scheduler_wake(rank);
        }
    }
    if (settling)
        return;
    if (waiting)
        sim_fail("deadlock: %d ranks are waiting, and nothing is on its way", waiting);
    sim.is_over = true;
    for (int rank = 0; rank < sim.options->size; rank++)
        scheduler_wake(rank);
}

static void add_counts(struct sim_counts *total, const struct sim_counts *counts)
{
    total->messages += counts->messages;
    total->between_hosts += counts->between_hosts;
    total->bytes += counts->bytes;
    total->watches += counts->watches;
    total->wakes += counts->wakes;
    total->pulls += counts->pulls;
    total->pushes += counts->pushes;
    for (size_t kind = 0; kind < COUNT_OF(total->frames); kind++)
        total->frames[kind] += counts->frames[kind];
}

struct sim_counts sim_run(const struct sim_options *options, sim_program *program, void *argument)
{
    static const struct scheduler_hooks hooks = { run_rank, resume_rank, on_stall };
    sim.options = options;
    sim.program = program;
    sim.argument = argument;
    sim.is_over = false;
    sim.ranks = alloc_zeroed((size_t)options->size, sizeof *sim.ranks);
    int *one_host = alloc_zeroed((size_t)options->size, sizeof *one_host);
    network_open(options);
    for (int rank = 0; rank < options->size; rank++)
        sim.ranks[rank].engine = make_engine(rank, options->host_of ? options->host_of : one_host);

    scheduler_run(options->size, options->seed, sim_disturbs_one_in(options), &hooks);

    struct sim_counts total = { 0 };
    for (int rank = 0; rank < options->size; rank++) {
        add_counts(&total, network_counts_of(rank));
        engine_destroy(sim.ranks[rank].engine);
    }
    network_close(&total);
    free(one_host);
    free(sim.ranks);
    sim.options = NULL;
    return total;
}

const struct sim_counts *sim_own_counts(void)
{
    return network_counts_of(sim.current);
}

void sim_settle(void)
{
    struct sim_rank *rank = &sim.ranks[sim.current];
    rank->phase = SETTLING;
    for (struct progress_waiter waiter = { 0 }; rank->phase == SETTLING;)
        progress_wait(rank->engine, &waiter);
}

void sim_yield(void)
{
    scheduler_yield();
}

unsigned sim_random(unsigned limit)
{
    return scheduler_random(limit);
}

void sim_fail_next_malloc(bool fails)
{
    sim.fails_malloc = fails;
}

/* The linker sends the library's calls of these functions here. See sim.mk. */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_malloc(size_t size);

__attribute__((used)) void *__wrap_malloc(size_t size)
{
    bool fails = sim.fails_malloc;
    sim.fails_malloc = false;
    return fails ? NULL : __real_malloc(size);
}

__attribute__((used)) int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    *now = (struct timespec){ .tv_sec = 1 };
    return 0;
}

/* The engine yields the CPU after each sleep here, which would be slow on a busy machine. */
__attribute__((used)) int __wrap_sched_yield(void)
{
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
