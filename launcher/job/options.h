/* options.h - turns mpirun's command line, and the files and settings behind it, into a job.
 * The command line is read first. Settings, from the environment and then from files, only fill in
 * what it leaves unstated. The hosts are worked out last. */
#pragma once

#include "launcher/job/job.h"

/* `words` ends with NULL, and may be changed. Options that change a setting export it to this
 * process's environment. Returns 0 or -errno. Call options_free either way. */
int options_parse(char **words, struct job *job, struct cause *cause);
void options_free(struct job *job);
