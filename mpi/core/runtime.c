#include "mpi/core/runtime.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/settings.h"
#include "mpi/core/comm.h"
#include "mpi/datatype/datatype.h"
#include "mpi/datatype/op.h"
#include "mpi/p2p/progress.h"
#include "mpi/p2p/protocol.h"
#include "mpi/p2p/transports.h"
#include "pmi/abort.h"
#include "pmi/client.h"

static _Atomic enum { NOT_STARTED, RUNNING, FINISHED } phase;
static struct pmi_job job;
static int thread_level;
static pthread_t main_thread;

int runtime_check(void)
{
    if (phase == RUNNING)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_OTHER,
                     phase == FINISHED ? "called after MPI_Finalize" : "called before MPI_Init");
}

void runtime_end_job(int code)
{
    fflush(NULL); /* what the program printed last usually says why */
    pmi_client_abort(code);
    _exit(abort_exit_status(code));
}

static int join_job(struct cause *cause)
{
    int rc = pmi_client_open(&job, cause);
    if (rc < 0)
        return rc;
    message_set_origin("muster: rank %d", job.rank);
    if ((rc = settings_check(cause)) < 0)
        return rc;
    progress_configure(&job);
    return protocol_open(&job, cause);
}

int runtime_init_thread(int *argc, char ***argv, int required, int *provided)
{
    if (phase != NOT_STARTED)
        return error_set(MPI_ERR_OTHER, "MPI can be initialised only once");
    struct cause cause;
    if (join_job(&cause) < 0)
        return error_set(MPI_ERR_OTHER, "%s", cause.text);
    errhandlers_predefine();
    datatypes_predefine();
    ops_predefine();
    comms_predefine(&job);
    requests_open();
    thread_level = required > MPI_THREAD_SERIALIZED ? MPI_THREAD_SERIALIZED : required;
    main_thread = pthread_self();
    phase = RUNNING;
    *provided = thread_level;
    return MPI_SUCCESS;
}

int runtime_init(int *argc, char ***argv)
{
    int provided;
    return runtime_init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}

/* No rank may close its transports while another still needs it. The launcher's fence costs no
 * new connections, as a barrier would. */
static int await_other_ranks(void)
{
    for (struct idling idling = { 0 }; !protocol_is_quiet();)
        progress_wait(&idling);
    if (job.size == 1)
        return 0;
    transports_expect_departures();
    int rc = pmi_client_fence_begin();
    if (rc < 0)
        return rc;
    while ((rc = pmi_client_fence_end(false)) == -EAGAIN)
        if (!progress_poll())
            progress_sleep(pmi_client_fd());
    return rc;
}

int runtime_finalize(void)
{
    int rc = runtime_check();
    if (rc != MPI_SUCCESS)
        return rc;
    if ((rc = await_other_ranks()) == 0) {
        protocol_close();
        requests_close();
        comms_close();
        datatypes_close();
        handles_close();
        phase = FINISHED;
        rc = pmi_client_close();
    }
    return rc < 0 ? error_set(MPI_ERR_OTHER, "lost the launcher: %s", strerror(-rc)) : MPI_SUCCESS;
}

int runtime_initialized(int *flag)
{
    *flag = phase != NOT_STARTED;
    return MPI_SUCCESS;
}

int runtime_finalized(int *flag)
{
    *flag = phase == FINISHED;
    return MPI_SUCCESS;
}

int runtime_abort(MPI_Comm comm, int code)
{
    runtime_end_job(code);
}

int runtime_query_thread(int *provided)
{
    *provided = thread_level;
    return runtime_check();
}

int runtime_is_thread_main(int *flag)
{
    *flag = pthread_equal(pthread_self(), main_thread) != 0;
    return runtime_check();
}
