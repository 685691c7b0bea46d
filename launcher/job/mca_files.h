/* mca_files.h - reads files of settings, such as Open MPI's mca-params.conf and those of --tune.
 * A line is NAME = VALUE, or any number of "--mca NAME VALUE" and "-x NAME=VALUE". A file never
 * changes a setting that has a value already, so the files are read from the highest precedence
 * down. */
#pragma once

#include "launcher/job/job.h"

/* Reads the --tune files, those that settings name, and then the user's and the system's. The
 * system's override file alone does change settings. Returns 0 or -errno. */
int mca_files_read(const struct strings *tune_files, struct job *job, struct cause *cause);
