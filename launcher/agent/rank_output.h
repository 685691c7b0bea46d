/* rank_output.h - the stdout and stderr of one job's ranks on this host.
 *
 * Output goes to the head as it comes, and the head keeps lines whole. The head acknowledges what
 * it has written out. While OUTPUT_WINDOW bytes are unacknowledged the agent reads nothing, so a
 * slow reader of mpirun's output slows the ranks, and no buffer grows. */
#pragma once

#include "launcher/control/channel.h"

struct rank_output;

struct rank_output *rank_output_create(struct channel *head, int rank_count);
void rank_output_destroy(struct rank_output *output);

/* Returns the rank's end of a stream, which the caller closes, or -errno. */
int rank_output_add(struct rank_output *output, int local_rank, int rank, enum stream stream);
/* Sends text as if the rank had written it. */
void rank_output_insert(struct rank_output *output, int local_rank, enum stream stream,
                        const struct buffer *text);
/* Records that the head has written out this many more bytes. */
void rank_output_acknowledge(struct rank_output *output, size_t length);
/* Stops or resumes reading one stream, at the head's request. */
void rank_output_hold(struct rank_output *output, int local_rank, enum stream stream, bool held);
/* Reads a limited amount more from a rank that is aborting, whatever the window and the holds. The
 * rank waits only briefly to flush its last output (common/fatal.h). */
void rank_output_take_last(struct rank_output *output, int local_rank);

/* Whether some stream has not yet ended. */
bool rank_output_is_open(const struct rank_output *output);
/* Whether some stream is not being read, because the window is full or the head holds it. */
bool rank_output_is_waiting(const struct rank_output *output);
/* Sends what is left and ends each stream, even if some process still has it open. */
void rank_output_drain(struct rank_output *output);
/* Reads on, whatever the window and the holds. Call it only once the writers have been killed, so
 * that little more can come. */
void rank_output_ignore_window(struct rank_output *output);
