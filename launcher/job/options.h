/* options.h - mpirun's command line. */
#pragma once

#include <stdio.h>

#include "launcher/job/job.h"

/* `words` ends with NULL. Settings go into this process's environment. Returns 0 or -errno.
 * Call options_free either way. */
int options_parse(char **words, struct job *job, struct cause *cause);
void options_free(struct job *job);
void options_print_help(FILE *out);
