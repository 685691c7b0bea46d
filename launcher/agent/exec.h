/* exec.h - turns a new child of the agent into a rank: it sets the directory, the CPUs and the
 * environment, and executes the program. */
#pragma once

#include "launcher/agent/file_receiver.h"
#include "launcher/agent/swap.h"
#include "launcher/control/launch_message.h"

/* Why a child could not become a rank. It lies in memory that the child shares with the agent,
 * which reads it when the child exits. So the agent need not wait for each exec. */
struct exec_failure {
    int status; /* for mpirun to exit with; 0 if nothing failed */
    bool program_is_missing;
    char why[507];
};

struct exec_request {
    const struct launch_message *launch;
    int local_rank;
    int pmi_fd;                        /* the rank's end of its PMI-1 socket */
    int pmix_port;                     /* 0 if there is none */
    int wait_table_fd;                 /* negative if there is none */
    bool is_fork;                      /* the agent is a fork of the head */
    int host_cpus;                     /* how many CPUs the ranks of this host can use */
    const char *rejoin_address;        /* see pmi/rejoin.h */
    const struct swap *swap;           /* NULL unless the job swaps libraries */
    const struct file_receiver *files; /* NULL unless the head has sent some */
    struct exec_failure *failure;
};

/* The `run` function for process_start, given an exec_request. It returns only on failure, with an
 * exit status. */
int exec_rank(void *context);
