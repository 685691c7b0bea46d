/* tool.h - the tool interface, MPI_T, which has no variables, categories or events to report.
 * Its calls return their own error codes, and never run a handler. */
#pragma once

#include <mpi.h>

int tool_init(int required, int *provided);
int tool_finalize(void);
int tool_count_none(int *count);
/* Returns `code`, or MPI_T_ERR_NOT_INITIALIZED if MPI_T_init_thread has not been called. */
int tool_result(int code);
int tool_open_session(MPI_T_pvar_session *out);
int tool_close_session(MPI_T_pvar_session *session);
/* MPI_T_pvar_start, stop and reset. No handle exists, so only MPI_T_PVAR_ALL_HANDLES succeeds. */
int tool_control(MPI_T_pvar_handle handle);
