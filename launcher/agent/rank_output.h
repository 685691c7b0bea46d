/* rank_output.h - the stdout and stderr of this host's ranks.
 * Output goes to the head as it comes, and the head keeps lines whole. While the head has a
 * window's worth that it has not taken, nothing is read, so a slow reader slows the ranks. */
#pragma once

#include "launcher/control/channel.h"

void rank_output_open(struct channel *head, int rank_count);
void rank_output_close(void);

/* Returns the rank's end of a stream, or -errno. The caller closes it. */
int rank_output_add(int local_rank, int rank, enum stream stream);
/* Passes on text as if the rank had written it. */
void rank_output_insert(int local_rank, enum stream stream, const struct buffer *text);
void rank_output_taken(size_t length);
void rank_output_hold(int local_rank, enum stream stream, bool held);

bool rank_output_is_open(void);
/* Whether some stream is waiting for the head. */
bool rank_output_is_waiting(void);
/* Sends what is left and ends each stream, even if some other process still holds it. */
void rank_output_drain(void);
/* Stops waiting for the head. Only for when the writers are dead, so that little can come. */
void rank_output_stop_waiting(void);
