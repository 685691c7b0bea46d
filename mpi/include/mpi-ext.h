/* mpi-ext.h - where programs written for Open MPI look for extensions. Muster's are in mpi.h. */
#include "mpi.h"
