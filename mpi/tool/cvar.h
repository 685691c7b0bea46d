/* cvar.h - MPI_T's control variables. Each is a setting, and has that setting's index and name.
 * A write succeeds only if it takes effect: the library's settings can be written until MPI starts,
 * and a few at any time. mpirun's are read-only, since mpirun has acted on them already. */
#pragma once

#include "common/settings.h"
#include "mpi/tool/tool.h"

int cvar_describe(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *type,
                  MPI_T_enum *values, char *description, int *description_length, int *bind,
                  int *scope);
int cvar_find(const char *name, int *index);
int cvar_open(int index, MPI_T_cvar_handle *handle, int *count);
int cvar_close(MPI_T_cvar_handle *handle);
int cvar_read(MPI_T_cvar_handle handle, void *out);
int cvar_write(MPI_T_cvar_handle handle, const void *value);

/* The only enumeration is that of the settings that are on or off. */
int cvar_describe_enum(MPI_T_enum values, int *count, char *name, int *name_length);
int cvar_describe_item(MPI_T_enum values, int index, int *value, char *name, int *name_length);
