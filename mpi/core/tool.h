/* tool.h - the tool interface, MPI_T, which has no variables, categories or events to report.
 * Its calls return their own error codes, and never run a handler. */
#pragma once

#include <mpi.h>

int tool_init(int required, int *provided);
int tool_finalize(void);
int tool_count_none(int *count);
/* Returns `code`, once the interface has been initialised. */
int tool_result(int code);
int tool_open_session(MPI_T_pvar_session *out);
int tool_close_session(MPI_T_pvar_session *session);
/* Starts, stops or resets. That succeeds only for "all handles", of which there are none. */
int tool_control(MPI_T_pvar_handle handle);
