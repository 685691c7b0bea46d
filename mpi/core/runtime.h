/* runtime.h - starting and ending MPI in this process. */
#pragma once

#include <mpi.h>

/* Returns an error unless this is between MPI_Init and MPI_Finalize. */
int runtime_check(void);
/* Ends every rank of the job, with `code` as its exit status. */
_Noreturn void runtime_end_job(int code);

int runtime_init(int *argc, char ***argv);
int runtime_init_thread(int *argc, char ***argv, int required, int *provided);
int runtime_finalize(void);
int runtime_initialized(int *flag);
int runtime_finalized(int *flag);
int runtime_abort(MPI_Comm comm, int code);
int runtime_query_thread(int *provided);
int runtime_is_thread_main(int *flag);
