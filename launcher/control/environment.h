/* environment.h - which of the launcher's variables reach the ranks, and which an agent adds.
 * The head's half and the agent's share the lists in variable_group.h. mpirun(1) gives the rule. */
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

/* How much of mpirun's environment a host is offered. Each includes those before it. */
enum environment_scope {
    ENVIRONMENT_PUBLIC,
    ENVIRONMENT_PRIVATE,  /* with credentials and mpirun's own identity, as -genvall asks */
    ENVIRONMENT_OWN_HOST, /* with what is true only of mpirun's login, such as SSH_AUTH_SOCK */
    ENVIRONMENT_SCOPES
};

/* In the head: these add this process's variables to a launch's `forced` and `defaults`. */
void environment_add_settings(struct strings *forced);
void environment_add_defaults(struct strings *defaults, enum environment_scope scope,
                              bool with_search_paths);
/* In the head: whether a variable, as NAME=VALUE, is among the defaults of that scope. */
bool environment_is_default(const char *assignment, enum environment_scope scope);
/* In an agent: takes the job's MPI settings as its own. */
void environment_adopt_settings(const struct launch_message *launch);
/* In a new rank: makes this process's environment the rank's. Returns 0 or -errno. */
int environment_apply(const struct launch_message *launch, const struct rank_facts *facts);
