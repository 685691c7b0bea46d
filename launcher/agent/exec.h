/* exec.h - turns a new child of the agent into a rank. */
#pragma once

#include "launcher/control/launch_message.h"

/* Why that failed. It lies in memory that the child shares with the agent. */
struct exec_failure {
    int status; /* for mpirun to exit with; 0 if nothing failed */
    char why[508];
};

struct exec_request {
    const struct launch_message *launch;
    int local_rank;
    int pmi_fd, pmix_port, wait_table_fd;
    bool is_fork; /* the agent is a fork of the head */
    int host_cpus;
    struct exec_failure *failure;
};

/* For process_start. It returns only on failure, with an exit status. */
int exec_rank(void *context);
