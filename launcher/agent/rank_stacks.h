/* rank_stacks.h - sends the head the stacks of this host's ranks: of those that have crashed, or of
 * those that are running.
 *
 * A child does the work, since debug information may be huge or damaged. It gives each rank's
 * stacks first with names and then with lines. At a time limit, the agent sends the best so far. */
#pragma once

#include "launcher/control/channel.h"

struct rank_stacks;

struct rank_stacks *rank_stacks_create(struct channel *head, int rank_count);
/* The caller must have killed and reaped this process's children. */
void rank_stacks_destroy(struct rank_stacks *stacks);

/* Whether a frame has yet to be sent. Meanwhile the two functions below do nothing. */
bool rank_stacks_is_busy(const struct rank_stacks *stacks);
/* Starts on a CONTROL_CRASHES, if any rank has left a record (common/stack.h). */
void rank_stacks_send_crashes(struct rank_stacks *stacks, int wait_table);
/* Starts on a CONTROL_STACKS. `pids` has each local rank's process, or 0 if that has exited. */
void rank_stacks_send_live(struct rank_stacks *stacks, const pid_t *pids);
