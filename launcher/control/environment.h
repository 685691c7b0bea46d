/* environment.h - which of the launcher's variables reach the ranks. mpirun(1) gives the rule. */
#pragma once

#include "launcher/control/launch_message.h"

struct rank_facts {
    int local_rank, pmi_fd, pmix_port, host_cpus;
    bool has_defaults; /* its agent is a fork of the head, and so inherited them */
    int wait_table_fd;
};

/* In the head: adds this process's variables to the launch's `forced` and `defaults`. */
void environment_collect(struct launch_message *launch);
/* In an agent: takes the job's MPI settings as its own. Returns 0 or -errno. */
int environment_adopt_settings(const struct launch_message *launch);
/* In a new rank: makes this process's environment the rank's. Returns 0 or -errno. */
int environment_apply(const struct launch_message *launch, const struct rank_facts *facts);
