/* head.h - runs a job: reaches the hosts, places and starts the ranks, and sees it to its end. */
#pragma once

#include "launcher/job/job.h"

/* Returns mpirun's exit status. With --pods, it adds the job's hosts. */
int head_run(struct job *job);
/* The same for a job that could not be parsed to its end. */
int head_refuse(struct job *job, const char *why);
