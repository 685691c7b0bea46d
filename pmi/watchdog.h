/* watchdog.h - ends a job under srun --mpi=pmi2 when one of its ranks dies.
 *
 * Slurm's PMI-2 server ignores a rank that goes away, so the others would wait for it until the
 * job's time limit. Only another process can notice a SIGKILL. So the rank leaves a shell behind,
 * which sends its abort for it if it ends without finalizing. */
#pragma once

/* Starts the shell, which is no child of this process afterwards. Returns 0 or -errno. */
int watchdog_start(int pmi_fd);
/* Makes the shell, if there is one, exit without ending the job. */
void watchdog_stop(void);
