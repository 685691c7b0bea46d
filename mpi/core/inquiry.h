/* inquiry.h - versions, the host, the time and how the process was started. */
#pragma once

#include "mpi/core/info.h"

const char *inquiry_thread_name(int level);
/* Fills in MPI_INFO_ENV. */
void inquiry_fill_environment(void);

int inquiry_version(int *version, int *subversion);
int inquiry_library_version(char *text, int *length);
int inquiry_processor_name(char *name, int *length);
int inquiry_environment(struct info **out);
double inquiry_time(void);
double inquiry_tick(void);
/* MPI_Pcontrol, which does nothing unless a profiler replaces it. */
int inquiry_profile_control(int level);
