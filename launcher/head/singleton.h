/* singleton.h - mpirun as the child of a process that wants to spawn (pmi/singleton.h).
 *
 * The job has the hosts that the settings or a scheduler give, and one rank, on this machine. That
 * rank is a proxy for the parent, and ends when the parent does. */
#pragma once

#include "launcher/job/job.h"

/* The option that makes mpirun that rank. */
#define SINGLETON_PROXY_OPTION "--singleton-proxy"

/* Makes the job, as options_parse would. */
int singleton_describe_job(struct job *job, struct cause *cause);
/* Sends the parent mpirun's status. After a failure, it also ends the parent like any rank, unless
 * that is waiting for the status. */
void singleton_finish_job(const struct job *job, pid_t parent, int status);

/* In the rank. Returns its exit status. */
int singleton_run_proxy(void);
