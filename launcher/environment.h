/* environment.h - which of the launcher's variables reach the ranks. mpirun(1) gives the rule. */
#pragma once

#include "launcher/launch.h"

/* In the head: sorts this process's variables, and those named with -x, into the launch. */
void environment_collect(const struct strings *named, struct launch *launch);
/* In the agent: makes this process's environment that of the job's ranks. An agent that is a fork
 * of the head has the defaults already. These return 0 or -errno. */
int environment_apply(const struct launch *launch, bool is_fork, int cpus);
int environment_set_rank(const struct launch *launch, int local_rank, int pmi_fd);
