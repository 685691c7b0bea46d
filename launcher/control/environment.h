/* environment.h - which of the launcher's variables reach the ranks, and which an agent adds.
 * The head's half and the agent's share one set of lists. mpirun(1) gives the rule. */
#pragma once

#include "launcher/control/launch_message.h"

/* What only the agent knows about a rank. */
struct rank_facts {
    int local_rank;
    int pmi_fd;        /* its socket for PMI-1 */
    int pmix_port;     /* where the agent listens for PMIx, on loopback */
    int host_cpus;     /* how many CPUs the host's ranks can use */
    bool has_defaults; /* Its agent is a fork of the head, and so has inherited the `defaults`. */
    int wait_table_fd; /* see common/wait_table.h */
    const char *rejoin_address; /* see pmi/rejoin.h */
};

/* In the head: adds this process's variables to the launch's `forced` and `defaults`. */
void environment_collect(struct launch_message *launch);
/* In an agent: takes the job's MPI settings as its own. Returns 0 or -errno. */
int environment_adopt_settings(const struct launch_message *launch);
/* In a new rank: makes this process's environment the rank's. Returns 0 or -errno. */
int environment_apply(const struct launch_message *launch, const struct rank_facts *facts);
