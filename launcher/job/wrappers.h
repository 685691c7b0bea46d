/* wrappers.h - parses the commands that a job runs through, which is how containers are entered.
 * The launch agent goes before Muster's agent on other hosts, and the fork agent before each rank's
 * program. Quotes group their words, and nothing is expanded. */
#pragma once

#include "launcher/job/job.h"

/* Fills in the job's launch agent and its programs' fork agent, from these texts or, where they are
 * NULL, from the settings. The hosts must be known. Returns 0 or -EINVAL. */
int wrappers_parse(struct job *job, const char *launch_agent, const char *fork_agent,
                   struct cause *cause);
