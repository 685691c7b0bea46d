/* slurm_step.h - one srun that starts the agents of many nodes, as the tasks of one job step.
 *
 * srun sends its stdin to every task, so that cannot be a channel, and the agents connect back.
 * What they write reaches the head through srun, with the task's number before each line. A shell
 * around each agent says which node the task is on and how the agent has ended, so nothing here
 * depends on the order in which Slurm numbers tasks, or on its wording. */
#pragma once

#include "launcher/head/backend/agent_link.h"

/* Appends the first words of an srun that is to start the agents of these links. */
typedef void slurm_add_srun(const struct backend *backend, struct agent_link *const *links,
                            int count, struct strings *out);

struct slurm_step *slurm_step_create(struct backend *backend, slurm_add_srun *add_srun);
/* Kills srun if it is still running. Accepts NULL. */
void slurm_step_destroy(struct slurm_step *step);
/* Adds a link's node. srun starts in the loop's next turn, and no node can be added after that. */
void slurm_step_add(struct slurm_step *step, struct agent_link *link);
/* Takes a line of srun's output. It is public for the fuzz target. */
void slurm_step_take_line(struct slurm_step *step, char *line);
