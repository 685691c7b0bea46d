/* options.h - turns mpirun's command line, and the files and variables behind it, into a job. */
#pragma once

#include "launcher/job/job.h"

/* `words` ends with NULL, and may be changed. Settings go into this process's environment.
 * Returns 0 or -errno. Call options_free either way. */
int options_parse(char **words, struct job *job, struct cause *cause);
void options_free(struct job *job);
