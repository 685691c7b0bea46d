/* pvar.h - MPI_T's performance variables, which are the engine's queues and counts.
 *
 * A level is read straight from the engine, and is continuous and read-only. A counter's handle
 * starts stopped, at 0, and adds what the engine counts while it is started. So the engine knows
 * nothing of handles or sessions, and they do not affect each other. */
#pragma once

#include "mpi/tool/tool.h"

/* The index of the first variable about GPUs, and the number of all. */
enum { PVAR_GPUS = 10, PVAR_COUNT = 14 };

int pvar_describe(int index, char *name, int *name_length, int *verbosity, int *class,
                  MPI_Datatype *type, MPI_T_enum *values, char *description,
                  int *description_length, int *bind, int *is_read_only, int *is_continuous,
                  int *is_atomic);
int pvar_find(const char *name, int class, int *index);
int pvar_open_session(MPI_T_pvar_session *out);
int pvar_close_session(MPI_T_pvar_session *session);
int pvar_open(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *handle, int *count);

/* The calls on a handle. The first three also take MPI_T_PVAR_ALL_HANDLES. `buffer` has the value
 * to read or write, or for PVAR_CLOSE the handle, which becomes null. */
enum pvar_action {
    PVAR_START,
    PVAR_STOP,
    PVAR_RESET,
    PVAR_WRITE,
    PVAR_READ_RESET,
    PVAR_READ,
    PVAR_CLOSE
};
int pvar_act(enum pvar_action action, MPI_T_pvar_session session, MPI_T_pvar_handle handle,
             const void *buffer);
