/* runtime.h - whether MPI is running in this process, and its engine. Only start/ changes them.
 * The runtime runs from the first MPI_Init or MPI_Session_init; lifecycle.h says when it ends. */
#pragma once

#include <mpi.h>
#include <pthread.h>
#include <string.h>

#include "common/proc_table.h"
#include "pmi/client.h"

extern struct runtime_state {
    _Atomic enum { WORLD_NOT_STARTED, WORLD_RUNNING, WORLD_FINISHED } phase;
    bool is_running, has_threads; /* whether for MPI_Init or for a session */
    int thread_level;
    pthread_t main_thread;
} runtime_state;

/* Valid while the runtime runs. */
extern struct engine *runtime_engine;
extern const struct proc_table *runtime_procs; /* that engine's */
/* The name of the call that the holder of the library's lock is in. */
extern const char *runtime_call;
/* Where the agent can sample that name: this rank's entry of the wait table, if it has one. */
extern char *runtime_sampled_call;

/* These go around a call, under the lock. `name` is a literal, and lacks the "MPI_". */
#define RUNTIME_BEGIN_CALL(name)                                                                   \
    do {                                                                                           \
        _Static_assert(sizeof(name) <= WAIT_CALL_SIZE, "the wait table has room for the name");    \
        runtime_call = "MPI_" name;                                                                \
        memcpy(runtime_sampled_call, name, sizeof(name));                                          \
    } while (0)

static inline void runtime_end_call(void)
{
    *runtime_sampled_call = '\0';
}

/* Returns an error class unless the runtime runs. */
int runtime_check(void);
/* Returns an error class unless we are between MPI_Init and MPI_Finalize. */
int runtime_check_world(void);

int runtime_initialized(int *flag);
int runtime_finalized(int *flag);
int runtime_abort(int code);
int runtime_query_thread(int *provided);
int runtime_is_thread_main(int *flag);
/* Whether several threads may call MPI at once. */
bool runtime_allows_threads(void);
