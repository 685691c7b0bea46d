/* mca_files.h - files of settings. A line is NAME = VALUE, or any number of "--mca NAME VALUE" and
 * "-x NAME=VALUE". What is set already stays, so files are read in order of precedence. */
#pragma once

#include "launcher/job/job.h"

/* Reads the --tune files, and then those that need no naming. Returns 0 or -errno. */
int mca_files_read(const struct strings *tune_files, struct job *job, struct cause *cause);
