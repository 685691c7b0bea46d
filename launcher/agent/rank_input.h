/* rank_input.h - the stdin of one job's ranks on this host.
 * The head sends mpirun's stdin one chunk at a time. The agent acknowledges a chunk once it is in
 * the pipe of every rank that reads, and only then does the head send the next, so nothing piles
 * up. */
#pragma once

#include "launcher/control/channel.h"

struct rank_input;

struct rank_input *rank_input_create(struct channel *head);
void rank_input_destroy(struct rank_input *input);

/* Returns a new rank's stdin, which the caller closes, or -errno. It is /dev/null unless the rank
 * `reads`. */
int rank_input_add(struct rank_input *input, bool reads);
/* Takes a chunk from the head. An empty one is the end of the stream. */
void rank_input_give(struct rank_input *input, const char *bytes, size_t length);
