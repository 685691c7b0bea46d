/* launcher_choice.h - the name of the way in which hosts are reached, as --launcher, Hydra's
 * variables and Open MPI's plm give it. Both functions return 0 or -errno. */
#pragma once

#include "launcher/job/job.h"

/* Sets job->launcher. `source` is the option or setting that gave the name. */
int launcher_choice_set(struct job *job, const char *name, const char *source, struct cause *cause);
/* Applies the settings, unless the command line has chosen. */
int launcher_choice_from_settings(struct job *job, struct cause *cause);
