/* input.h - passes mpirun's stdin to the ranks that read it.
 *
 * One piece is in flight at a time. The next is read once every host has taken the last, so input
 * flows as fast as the slowest reader takes it, and nothing piles up in the head. */
#pragma once

#include "launcher/head/stdio/output.h"

/* `links` has an entry for each of the job's hosts. A failed read is reported to `output`. */
struct input *input_create(const struct job *job, const struct placement *placement,
                           struct agent_link *links, struct output *output);
/* Accepts NULL. */
void input_destroy(struct input *input);
/* Notes that a host has passed on the last piece, or has ended. */
void input_taken(struct input *input, int host, bool wants_more);
