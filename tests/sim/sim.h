/* sim.h - runs a whole job in one thread, for testing the engine and all that is built on it.
 *
 * Each rank is a coroutine with its own engine and process table, so a test is written like an MPI
 * program, on the library's internal functions, and blocking calls work. The ranks are joined by a
 * simulated transport (network.h) that does all that transport.h allows: it delays frames, reorders
 * those from different peers, is busy at random, and takes any bulk path. The clock stands still,
 * and one seed decides everything, so a failure repeats. A deadlock fails the test at once.
 *
 * Settings apply to all ranks. Set their variables and call settings_load before sim_run. */
#pragma once

#include "mpi/core/comm.h"
#include "mpi/engine/frame.h"

struct sim_options {
    int size;
    const int *host_of; /* for each rank, a number below `size`; or NULL, for one host */
    /* If this is not 0, the ranks from here on are a second job. Each job's tables list it first,
     * so the two number their peers differently. The world still has all ranks, in order. */
    int second_job;
    uint64_t seed;
    /* One frame in this many is delayed, one step in this many is taken out of turn, and one send
     * in four times as many finds its link busy. The default is 2. A higher number makes a large
     * run faster. */
    unsigned disturbs_one_in;
    bool is_oversubscribed; /* as the collectives see it */
    bool has_outboxes;      /* as shared memory has (transport/shm/outbox.h) */
};

/* The simulated transport's limits are small, so that short messages reach every path. */
enum { SIM_EAGER_LIMIT = 1024, SIM_MAX_PAYLOAD = 2048 };

/* What has been sent to other ranks. A rank's messages to itself take the real self transport. */
struct sim_counts {
    size_t messages;      /* EAGER and RTS frames */
    size_t between_hosts; /* of those messages */
    size_t bytes;         /* in those messages */
    size_t frames[FRAME_FIN + 1];
    size_t pulls, pushes;  /* bulk transfers */
    size_t watches, wakes; /* how often an entry was awaited, and a possible sleeper looked at */
    /* These three are only for a whole job. */
    size_t entries;                                  /* in the outboxes at its end */
    size_t copied_to_outboxes, copied_from_outboxes; /* bytes, by memcpy */
};

typedef void sim_program(struct comm *world, void *argument);

/* Runs the program on every rank, and returns the job's counts once nothing more can happen. It
 * fails if a receive is then still posted, or a send or a message is still unmatched. */
struct sim_counts sim_run(const struct sim_options *options, sim_program *program, void *argument);

/* The rest are for a rank's program. */

/* What this rank has sent so far. */
const struct sim_counts *sim_own_counts(void);
/* Makes progress until no frame is on its way, and every rank is waiting or is in this call. */
void sim_settle(void);
/* Lets other ranks and the network run for a moment, and makes no progress. */
void sim_yield(void);
/* Makes this rank's next malloc fail, if it comes before the rank next waits. */
void sim_fail_next_malloc(bool fails);
/* A number below `limit`, from the run's seed. Each call gives another. */
unsigned sim_random(unsigned limit);

/* Prints the message, with the rank and the options that repeat the run, and ends the process. */
_Noreturn void sim_fail(const char *format, ...) PRINTF_LIKE(1);

#define SIM_CHECK(condition)                                                                       \
    ((condition) ? (void)0 : sim_fail("%s:%d: %s is false", __FILE__, __LINE__, #condition))
#define SIM_OK(call) SIM_CHECK((call) == MPI_SUCCESS)
