/* inquiry.h - versions, the host's name and the time. These need no MPI_Init. */
#pragma once

int inquiry_version(int *version, int *subversion);
int inquiry_abi_version(int *major, int *minor);
int inquiry_library_version(char *text, int *length);
int inquiry_processor_name(char *name, int *length);
double inquiry_time(void);
double inquiry_tick(void);
