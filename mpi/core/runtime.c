#include "mpi/core/runtime.h"

#include "common/fatal.h"
#include "mpi/core/error.h"

struct engine *runtime_engine;
const struct proc_table *runtime_procs;
const char *runtime_call;
char *runtime_sampled_call = (char[WAIT_CALL_SIZE]){ 0 };
struct runtime_state runtime_state;

int runtime_check_world(void)
{
    if (runtime_state.phase == WORLD_RUNNING)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_OTHER, runtime_state.phase == WORLD_FINISHED
                                        ? "called after MPI_Finalize"
                                        : "called before MPI_Init");
}

int runtime_check(void)
{
    return runtime_state.is_running ? MPI_SUCCESS : runtime_check_world();
}

int runtime_initialized(int *flag)
{
    *flag = runtime_state.phase != WORLD_NOT_STARTED;
    return MPI_SUCCESS;
}

int runtime_finalized(int *flag)
{
    *flag = runtime_state.phase == WORLD_FINISHED;
    return MPI_SUCCESS;
}

int runtime_abort(int code)
{
    fatal_exit(code, NULL);
}

int runtime_query_thread(int *provided)
{
    *provided = runtime_state.phase == WORLD_RUNNING ? runtime_state.thread_level
                : runtime_state.has_threads          ? MPI_THREAD_MULTIPLE
                                                     : MPI_THREAD_SERIALIZED;
    return MPI_SUCCESS;
}

bool runtime_allows_threads(void)
{
    return runtime_state.has_threads;
}

int runtime_is_thread_main(int *flag)
{
    *flag = pthread_equal(pthread_self(), runtime_state.main_thread) != 0;
    return runtime_check_world();
}
