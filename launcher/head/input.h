/* input.h - passes mpirun's stdin to rank 0, one piece at a time, as fast as the rank reads. */
#pragma once

#include "launcher/channel.h"

void input_open(struct channel *agent);
/* The agent has passed on the last piece. */
void input_taken(void);
