/* library_need.h - whether a job that keeps its own MPI library could be using Muster's. */
#pragma once

#include "launcher/job/job.h"

/* True unless the loader on mpirun's host would give another MPI's library to a command on the
 * first program's command line. A script or an interpreter may load any, and a job cannot mix two.
 */
bool library_need_is_possible(const struct job *job);
