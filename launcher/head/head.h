/* head.h - the process that the user starts: it reaches the hosts, places and launches the ranks,
 * and sees the job to its end.
 *
 * Each host has one agent (agent/agent.h), which starts and watches that host's ranks. The head
 * talks to it over a channel, in the frames of control/control.h. A rank talks only to its own
 * agent, in PMI-1 or PMIx. A job on several hosts goes like this, with optional steps in brackets:
 *
 *     head                                 each agent                    each rank
 *     parses the options (job/)
 *     [finds the hosts: --pods]
 *      | ---- fork, ssh or kubectl exec ----> |
 *      | <--- HELLO ------------------------- |
 *      | [--- ASK_HOST_INFO ----------------> |
 *      | <--- HOST_INFO: CPUs --------------] |
 *     places the ranks (plan/)                |
 *      | [--- LIST_GPUS --------------------> |
 *      | <--- GPUS -------------------------] |
 *      | [--- FILE: libraries, preloads ----> |
 *      | <--- FILES_STORED -----------------] |
 *      | ---- LAUNCH: this host's ranks ----> | ---- fork and exec --------> |
 *      | <--- MPI_STARTED ------------------- | <--- init ------------------ | MPI_Init
 *      |                                      | <--- put: its addresses ---- |
 *      | <--- CALL: fence, the host's keys -- | <--- barrier_in, from all -- |
 *     waits for every host                    |                              |
 *      | ---- ANSWER: all keys, if few -----> | ---- barrier_out ----------> |
 *      | [<-- CALL: a key that it lacks ----] | <--- get: peers' addresses - |
 *      | <--- OUTPUT ------------------------ | <--- stdout and stderr ----- | runs
 *      | ---- INPUT, SIGNAL ----------------> | ---- stdin, signals -------> |
 *      |                                      | <--- finalize -------------- | MPI_Finalize
 *      | <--- RANK_ENDED -------------------- | <--- exit status ----------- | exits
 *      | <--- DONE -------------------------- |
 *      | ---- GOODBYE, closes the channel --> | kills what is left, and exits
 *     reports the outcome, and exits
 *
 * Agents start in parallel, and no rank starts until every one has answered. If the placement needs
 * nothing from the hosts, it comes first, and hosts that get no rank are never contacted.
 * HEARTBEAT frames go both ways throughout. The first failure sets the exit status
 * (report/outcome.h), and the other ranks are then ended (stopping.h).
 *
 * All of that is one attempt (attempt.h). With --max-restarts, another may follow a failure
 * (restart.h), and starts by choosing its hosts (host_search.h). Each job that the ranks spawn goes
 * through the same steps, beside the first (universe.h). The head holds what outlives an
 * attempt: the event loop, the handling of signals, and the writer of mpirun's output. The first
 * two belong to the whole process, so there can be only one head at a time. */
#pragma once

#include "launcher/job/job.h"

struct head *head_create(void);
/* Gives the signals that the head has handled their default actions back. */
void head_destroy(struct head *head);

/* Runs a job's attempts, prints its outcome and writes its summary. Returns mpirun's exit status.
 * It may be called again, with another job, or with the same if that has no limits or restarts. */
int head_run(struct head *head, struct job *job);
/* Reports a job that could not be parsed to its end, in the same ways. */
int head_refuse(const struct job *job, const char *why);
