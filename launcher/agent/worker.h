/* worker.h - `mpirun --worker`, the first process of a worker's container.
 *
 * A runtime sends SIGTERM only to that process, and kills the rest of the container when it exits.
 * The agents come from `kubectl exec` or sshd, so they would get no warning. The worker passes the
 * signal on to them, and stays until they have gone. It does the same for an mpirun that runs
 * there. Until then it only reaps orphans. */
#pragma once

#define WORKER_OPTION "--worker"

/* `command` ends with NULL, and may be empty. It runs until the agents have gone, since it may be
 * the sshd that carries their channels. Returns the command's status if that ends by itself, and
 * otherwise 0. */
int worker_run(char **command);
