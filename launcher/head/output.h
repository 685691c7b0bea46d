/* output.h - merges the ranks' output so that lines never mix.
 * An unfinished line, such as a prompt, is shown at once, and its rank then has the destination to
 * itself until the line ends. If that keeps others waiting too long, the line is broken with a
 * newline. That is the only byte ever added. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "launcher/frames.h"

/* `on_progress` is as for writer_open. */
void output_open(int job_size, void (*on_progress)(int error));
/* No bytes means the end of the stream. */
void output_add(int rank, enum stream stream, const char *bytes, size_t length);
/* Passes on all that is held. With `before_message`, also ends an unfinished line on stderr. */
void output_finish(bool before_message);
void output_close(void);

/* Whether the reader keeps up, so that agents may send more. */
bool output_has_room(void);
bool output_is_written(void);
