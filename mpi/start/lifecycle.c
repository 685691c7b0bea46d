#include "mpi/start/lifecycle.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/settings.h"
#include "mpi/coll/choice.h"
#include "mpi/coll/nccl_coll.h"
#include "mpi/comm/comm.h"
#include "mpi/comm/group.h"
#include "mpi/core/inquiry.h"
#include "mpi/core/lock.h"
#include "mpi/core/runtime.h"
#include "mpi/datatype/op.h"
#include "mpi/engine/finalize_query.h"
#include "mpi/engine/gpu_stats.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/engine/oversubscription.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/transport_set.h"
#include "mpi/engine/wait_state.h"

static int sessions;
static pid_t session_process; /* 0 unless there has been a session */

static int join_job(struct cause *cause)
{
    int rc = pmi_client_open(&runtime_job, cause);
    if (rc < 0)
        return rc;
    message_set_origin("muster: rank %d", runtime_job.rank);
    if ((rc = settings_load(cause)) < 0 || (rc = choices_configure(cause)) < 0 ||
        (rc = oversubscription_measure(&runtime_job, cause)) < 0)
        return rc;
    progress_configure();
    gpu_load();
    nccl_coll_configure();
    wait_state_show_call();
    if ((rc = protocol_open(&runtime_job, cause)) == 0 && (rc = oversubscription_agree(cause)) == 0)
        gpu_stats_report_paths();
    wait_state_hide();
    return rc;
}

static int start(int level)
{
    if (level == MPI_THREAD_MULTIPLE && !runtime_state.has_threads) {
        int rc = lock_add_need();
        if (rc != MPI_SUCCESS)
            return rc;
        runtime_state.has_threads = true;
    }
    if (runtime_state.is_running)
        return MPI_SUCCESS;
    struct cause cause;
    if (join_job(&cause) < 0)
        return error_set(MPI_ERR_OTHER, "%s", cause.text);
    datatypes_predefine();
    ops_predefine();
    groups_predefine();
    comms_open();
    if (runtime_state.phase == WORLD_NOT_STARTED) /* some programs use them with only a session */
        comms_predefine();
    requests_open();
    runtime_state.is_running = true;
    return MPI_SUCCESS;
}

/* The launcher's fence costs no new connections, as a barrier would. */
static int meet_other_ranks(void)
{
    int rc = pmi_client_fence_begin();
    if (rc < 0)
        return rc;
    wait_state_show_call();
    while ((rc = pmi_client_fence_end(false)) == -EAGAIN)
        if (!progress_poll())
            progress_sleep(pmi_client_fd(), -1);
    wait_state_hide();
    return rc;
}

/* No rank may close its transports while another still needs it. */
static int await_other_ranks(void)
{
    finalize_query_begin();
    for (struct progress_waiter waiter = { .state.sends = ALL_SENDS };
         !peers_are_quiet() || requests_have_unfinished_sends();)
        progress_wait(&waiter);
    gpu_transfers_close(); /* before their owners can free what is mapped here */
    gpu_stats_report_counts();
    if (runtime_job.size == 1)
        return 0;
    transport_set_expect_departures();
    int rc = meet_other_ranks();
    if (rc < 0 || !transport_set_need_draining())
        return rc;
    for (struct progress_waiter waiter = { 0 }; !transport_set_drain();)
        progress_wait(&waiter);
    return meet_other_ranks();
}

static int stop(void)
{
    int rc = await_other_ranks();
    if (rc == 0) {
        peers_drop_queues();
        handles_each(HANDLE_REQUEST, request_discard);
        for (enum handle_kind kind = HANDLE_MESSAGE; kind < HANDLE_HIDDEN; kind++)
            handles_each(kind, object_discard);
        comms_close();
        protocol_close();
        runtime_state.is_running = false;
        rc = pmi_client_close();
    }
    return rc < 0 ? error_set(MPI_ERR_OTHER, "lost the launcher: %s", strerror(-rc)) : MPI_SUCCESS;
}

/* A program may end its sessions in place of calling MPI_Finalize. If it has failed, the others may
 * never come, so it does not wait for them. */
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
    inquiry_note_start();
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
    if ((rc = runtime_check_world()) || (rc = comms_withdraw_predefined()))
        return rc;
    rc = sessions ? MPI_SUCCESS : stop();
    runtime_state.phase = WORLD_FINISHED;
    return rc;
}
