/* abi.h - the ABI's queries. Fortran's types are gfortran's defaults, and cannot be changed. */
#pragma once

#include "mpi/core/info.h"

int abi_version(int *major, int *minor);
int abi_info(struct info **out);
int abi_fortran_info(struct info **out);
int abi_fortran_booleans(int size, void *true_value, void *false_value, int *is_set);
int abi_refuse_change(void);
