#include "mpi/start/lifecycle.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/descriptor.h"
#include "common/settings.h"
#include "mpi/coll/algorithm.h"
#include "mpi/coll/nccl_coll.h"
#include "mpi/comm/group.h"
#include "mpi/comm/lifetime.h"
#include "mpi/core/abi_values.h"
#include "mpi/core/inquiry.h"
#include "mpi/core/lock.h"
#include "mpi/core/profile.h"
#include "mpi/core/runtime.h"
#include "mpi/datatype/op.h"
#include "mpi/dynamic/port.h"
#include "mpi/dynamic/spawn.h"
#include "mpi/engine/finalize_query.h"
#include "mpi/engine/gpu_stats.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/engine/oversubscription.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/engine/quiescence.h"
#include "mpi/engine/selection.h"
#include "mpi/engine/wait_state.h"
#include "mpi/io/file.h"
#include "mpi/start/crash_handler.h"

static int sessions;
static pid_t session_process; /* the process that opened a session, or 0 if none has */

/* Connects to the launcher, makes the engine, and opens its transports. Returns 0 or -errno. */
static int join_job(const char **parent_port, struct cause *cause)
{
    struct pmi_job job;
    int rc = pmi_client_open(abi_values.name, &job, cause);
    if (rc < 0)
        return rc;
    *parent_port = job.parent_port;
    message_set_origin("muster: rank %d%s", job.rank, job.parent_port ? " of a spawned job" : "");
    if ((rc = settings_load(cause)) < 0 || (rc = algorithm_configure(cause)) < 0)
        return rc;
    crash_handler_install(job.crash_record);
    struct proc_name self = { job.id, job.rank };
    struct engine *engine = engine_create(proc_table_create(self, job.size, job.host_of));
    if ((engine->wait_table = job.wait_table))
        runtime_sampled_call = job.wait_table->call;
    runtime_engine = engine;
    runtime_procs = engine->procs;
    if ((rc = oversubscription_measure(engine, cause)) < 0)
        return rc;
    gpu_load();
    nccl_coll_configure();
    wait_state_show_call(engine);
    quiescence_begin_opening();
    rc = selection_open_transports(engine, cause);
    quiescence_end_opening();
    if (rc == 0 && (rc = oversubscription_agree(engine, cause)) == 0)
        gpu_stats_report_paths(engine);
    profile_start(job.profile);
    wait_state_hide(engine);
    return rc;
}

static int start(int level)
{
    runtime_state.has_threads |= level == MPI_THREAD_MULTIPLE;
    if (runtime_state.is_running)
        return MPI_SUCCESS;
    int rc = descriptor_fill_standard(); /* before the library opens any descriptor */
    if (rc < 0)
        return error_set(MPI_ERR_OTHER,
                         "cannot open /dev/null in place of a closed standard stream: %s",
                         strerror(-rc));
    if ((rc = lock_prepare()) != MPI_SUCCESS)
        return rc;
    struct cause cause;
    const char *parent_port;
    if (join_job(&parent_port, &cause) < 0)
        return error_set(MPI_ERR_OTHER, "%s", cause.text);
    datatype_predefine_all();
    op_predefine_all();
    group_predefine();
    comm_open_predefined(runtime_engine);
    if (runtime_state.phase == WORLD_NOT_STARTED) /* programs use them with only a session too */
        comm_publish_predefined();
    request_predefine(runtime_engine);
    if (runtime_procs->count > 1)
        progress_thread_start(runtime_engine);
    runtime_state.is_running = true;
    return parent_port ? spawn_connect_to_parent(parent_port) : MPI_SUCCESS;
}

/* Waits for all ranks, and keeps messages moving meanwhile. It uses the launcher's fence, since a
 * barrier would open connections that the job may not have needed. */
static int fence(struct engine *engine)
{
    int rc = pmi_client_fence_begin();
    if (rc < 0)
        return rc;
    wait_state_show_call(engine);
    struct wait_state state = { .is_fence = true };
    while ((rc = pmi_client_fence_end(false)) == -EAGAIN)
        if (!progress_poll(engine))
            progress_sleep(engine, pmi_client_fd(), wait_state_before_sleep(engine, &state));
    wait_state_hide(engine);
    return rc;
}

/* The first pass only asks, so that all the answers are on their way at once. */
static void await_other_jobs(struct engine *engine)
{
    uint32_t query = ++engine->last_finalize_query;
    for (int waits = 0; waits <= 1; waits++)
        for (int peer = engine->procs->world_size; peer < engine->procs->count; peer++)
            for (struct progress_waiter waiter = { 0 };
                 !foreign_leave(engine, peer, query) && waits;)
                progress_wait(engine, &waiter);
}

/* No rank may close its transports while another still needs it. So each finishes its own sends
 * and then waits for the others. Transports that close with their peers' help need a second wait.
 */
static int await_other_ranks(struct engine *engine)
{
    while (engine->pulls.first) /* or a reply could overtake their CTSs */
        progress_poll(engine);
    finalize_query_start_replying(engine);
    for (struct progress_waiter waiter = { .state.sends = WAIT_ALL_SENDS };
         !peer_queues_are_empty(engine) || engine->abandoned_sends;)
        progress_wait(engine, &waiter);
    engine->user.is_finishing = true; /* but a peer may still be waiting for our last message */
    await_other_jobs(engine);
    gpu_transfer_close_all(engine); /* before other ranks can free the memory that we have mapped */
    gpu_stats_report_counts();
    if (engine->procs->world_size == 1)
        return 0;
    int rc = fence(engine);
    engine->transports.peers_may_exit = true;
    if (rc < 0 || !selection_may_need_draining(engine))
        return rc;
    for (struct progress_waiter waiter = { 0 }; !transport_set_drain(&engine->transports);)
        progress_wait(engine, &waiter);
    return fence(engine);
}

static int stop(void)
{
    handle_each(HANDLE_FILE, file_finish);
    port_close_all();
    progress_thread_stop(runtime_engine);
    int rc = await_other_ranks(runtime_engine);
    progress_thread_join(runtime_engine);
    if (rc == 0) {
        progress_catch_up(runtime_engine);
        if ((rc = comm_check_world()) != MPI_SUCCESS)
            return rc;
        peer_drop_all_queues(runtime_engine); /* first, since requests may be in them */
        handle_each(HANDLE_REQUEST, request_discard);
        for (enum handle_kind kind = HANDLE_MESSAGE; kind < HANDLE_HIDDEN; kind++)
            handle_each(kind, object_discard);
        comm_close_predefined();
        engine_destroy(runtime_engine);
        runtime_engine = NULL;
        runtime_procs = NULL;
        runtime_state.is_running = false;
        rc = pmi_client_close();
        profile_stop();
    }
    return rc < 0 ? error_set(MPI_ERR_OTHER, "lost the launcher: %s", strerror(-rc)) : MPI_SUCCESS;
}

/* Ends the runtime of a program that used sessions, and so need not call MPI_Finalize. A rank that
 * exits with a failure skips this, because the other ranks might never reach the fence. So does a
 * forked child. */
static void stop_at_exit(int status, void *unused)
{
    if (getpid() != session_process || status != 0)
        return;
    lock_enter();
    runtime_call = "exit";
    if (runtime_state.is_running && (sessions == 0 || runtime_state.phase == WORLD_FINISHED) &&
        stop() != MPI_SUCCESS)
        message("%s", error_detail());
    lock_leave();
}

#ifdef __GLIBC__
static int watch_for_exit(void)
{
    return on_exit(stop_at_exit, NULL);
}
#else
static void stop_at_any_exit(void)
{
    stop_at_exit(0, NULL);
}

static int watch_for_exit(void)
{
    return atexit(stop_at_any_exit);
}
#endif

int lifecycle_open_session(int level)
{
    runtime_call = "MPI_Session_init";
    int rc = start(level);
    if (rc != MPI_SUCCESS)
        return rc;
    if (!session_process && watch_for_exit() != 0)
        return error_set(MPI_ERR_NO_MEM, "cannot register an exit handler");
    session_process = getpid();
    sessions++;
    return MPI_SUCCESS;
}

void lifecycle_close_session(void)
{
    sessions--;
}

int lifecycle_init(int required, int *provided)
{
    if (runtime_state.phase != WORLD_NOT_STARTED)
        return error_set(MPI_ERR_OTHER, "MPI can be initialised only once");
    runtime_state.thread_level = required <= MPI_THREAD_SINGLE       ? MPI_THREAD_SINGLE
                                 : required <= MPI_THREAD_FUNNELED   ? MPI_THREAD_FUNNELED
                                 : required <= MPI_THREAD_SERIALIZED ? MPI_THREAD_SERIALIZED
                                                                     : MPI_THREAD_MULTIPLE;
    runtime_call = "MPI_Init";
    int rc = start(runtime_state.thread_level);
    if (rc != MPI_SUCCESS)
        return rc;
    inquiry_fill_environment();
    runtime_state.main_thread = pthread_self();
    runtime_state.phase = WORLD_RUNNING;
    if (provided)
        *provided = runtime_state.thread_level;
    return MPI_SUCCESS;
}

int lifecycle_finalize(void)
{
    runtime_call = "MPI_Finalize";
    int rc;
    if ((rc = runtime_check_world()) || (rc = comm_withdraw_predefined()))
        return rc;
    rc = sessions ? MPI_SUCCESS : stop();
    runtime_state.phase = WORLD_FINISHED;
    return rc;
}
