/* input.h - passes mpirun's stdin to the ranks that read it, a piece at a time, as fast as the
 * slowest of them takes it. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/plan/placement.h"

void input_open(const struct job *job, const struct placement *placement, struct agent_link *links);
/* A host has passed on the last piece, or has ended. */
void input_taken(int host, bool wants_more);
void input_close(void);
