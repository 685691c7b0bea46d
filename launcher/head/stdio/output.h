/* output.h - labels the ranks' output, sends it where the options say, and paces the agents. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/plan/placement.h"

/* Creates any files. `on_error` gets the errno of a failed write. Returns 0 or -errno. */
int output_open(const struct job *job, const struct placement *placement, struct agent_link *links,
                void (*on_error)(int error), struct cause *cause);
/* No bytes means the end of the stream. */
void output_add(int rank, enum stream which, const char *bytes, size_t length);
/* Prints a line of mpirun's own on stderr, between the ranks' lines. */
void output_message(const char *format, ...) PRINTF_LIKE(1);
/* Passes on all that is held. With `before_message`, also ends an unfinished line on stderr. */
void output_finish(bool before_message);
bool output_is_written(void);
void output_close(void);
