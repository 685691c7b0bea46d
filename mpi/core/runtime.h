/* runtime.h - starting and ending MPI in this process.
 * MPI_Init and each session use the same runtime. If a session is its last user it lasts until the
 * process exits, since another session may follow, and its end has to wait for the whole job. */
#pragma once

#include <mpi.h>

#include "pmi/client.h"

/* Valid while the runtime runs. */
extern struct pmi_job runtime_job;
/* The name of the call that the holder of the library's lock is in. */
extern const char *runtime_call;

/* These return an error unless the runtime runs; or unless MPI_Init has started it. */
int runtime_check(void);
int runtime_check_world(void);
/* Ends every rank of the job, with `code` as its exit status. */
_Noreturn void runtime_end_job(int code);

/* Call these between lock_enter and lock_leave. */
int runtime_open_session(int thread_level);
void runtime_close_session(void);

int runtime_init(int required, int *provided);
int runtime_finalize(void);
int runtime_initialized(int *flag);
int runtime_finalized(int *flag);
int runtime_abort(int code);
int runtime_query_thread(int *provided);
int runtime_is_thread_main(int *flag);
/* Whether several threads may call MPI at once. */
bool runtime_allows_threads(void);
