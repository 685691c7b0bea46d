/* streams.h - the standard input, output and error of this host's ranks.
 * Output goes to the head as it comes, and the head keeps lines whole. While the head has a
 * window's worth that it has not taken, nothing is read, so a slow reader slows the ranks. */
#pragma once

#include "launcher/channel.h"

void streams_open(struct channel *head, int rank_count);
void streams_close(void);

/* Creates the three descriptors for a rank, which the caller closes. Returns 0 or -errno. */
int streams_add_rank(int local_rank, int rank, int stdio[3]);
/* No bytes means the end. */
void streams_give_input(const char *bytes, size_t length);
void streams_output_taken(size_t length);

bool streams_are_open(void);
bool streams_are_paused(void);
/* Sends what is left and ends each stream, even if some other process still holds it. */
void streams_drain(void);
/* Stops waiting for the head. Only for when the writers are dead, so that little can come. */
void streams_lift_window(void);
