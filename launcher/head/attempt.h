/* attempt.h - one run of a job, from finding its hosts to the end of its last link. head.h has a
 * diagram.
 *
 * An attempt owns all that belongs to that run: its backends and links, the heartbeat monitor, the
 * placement, the RPC server with its fences and names, the ranks' input and output, the hang
 * report, the stopping and the result. Destroying it leaves no descriptor, watcher or memory
 * behind. It never runs the event loop and handles no signal itself; those are its owner's. */
#pragma once

#include "launcher/head/restart.h"
#include "launcher/head/service/rpc_server.h"
#include "launcher/head/stdio/output.h"

/* What the attempts of a job and of those that it spawns have in common (universe.h). */
struct attempt_shared {
    struct rpc_universe rpcs;
    struct output_files files;
    struct strings refusals; /* the texts of CONTROL_REFUSAL so far */
};

/* Does what needs no event loop: it reads the settings, places the ranks if no host must be asked
 * first, and may fork the local agent. If the job names no hosts, a backend may discover some
 * later. The attempt adds those to `job`. A restart puts all this off until it has chosen its
 * hosts. A spawned job has no `restart`. */
struct attempt *attempt_create(struct job *job, struct restart *restart,
                               struct attempt_shared *shared);
void attempt_destroy(struct attempt *attempt);

/* False if the attempt is over already, after a failure or a dry run. Only its result is then of
 * use. */
bool attempt_needs_start(const struct attempt *attempt);
/* Starts to reach the hosts. The event loop and the writer must exist. */
void attempt_start(struct attempt *attempt);
/* Call it before the loop waits, each time. It acts on what the last events have recorded, and
 * returns true once the links have all ended and the output has gone to the writer. `must_stop`
 * says that another job has failed. */
bool attempt_advance(struct attempt *attempt, bool must_stop);
/* Whether it is still finding its hosts, or has links that have not ended. */
bool attempt_is_running(const struct attempt *attempt);
/* For a spawned job: whether all its ranks have entered MPI_Init. */
bool attempt_has_started_mpi(const struct attempt *attempt);
/* Returns NULL until the launch. */
struct output *attempt_output(const struct attempt *attempt);
/* Returns NULL until the launch. */
struct deadlock *attempt_deadlock(const struct attempt *attempt);
/* Adds its ranks that may be running to `busy` in another list's hosts. */
void attempt_count_busy(const struct attempt *attempt, struct hosts *hosts);
/* Whether mpirun was told to stop, and has waited as long as it will. */
bool attempt_has_given_up(const struct attempt *attempt);
/* Once the attempt is over, this closes its links and backends and cleans up after the local
 * agent. It adds to the hosts' histories, and only the result remains. */
void attempt_close(struct attempt *attempt);
/* The result lasts as long as the attempt. */
struct job_result *attempt_result(struct attempt *attempt);

/* For a started attempt */

/* Acts on a signal that mpirun has got, other than SIGTSTP. */
void attempt_take_signal(struct attempt *attempt, int signal);
/* Call these around a time for which mpirun is stopped. They stop and continue the ranks. */
void attempt_suspend(struct attempt *attempt);
void attempt_resume(struct attempt *attempt);
/* Takes a report of the writer's progress. `error` is an errno value, or 0. */
void attempt_note_written(struct attempt *attempt, int error);
