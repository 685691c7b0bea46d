/* output.h - labels the ranks' output, sends it where the options say, and paces the agents.
 *
 *     CONTROL_OUTPUT -> labels.c -> lines.c -> writer.c -> stdout, stderr or a file
 *
 * An agent sends at most OUTPUT_WINDOW bytes that have not been acknowledged, and the head
 * acknowledges only while the writer has room. A slow reader therefore slows the ranks, and the
 * channel stays free for signals and failures. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/head/stdio/writer.h"
#include "launcher/plan/placement.h"

struct output;

/* Creates any files. `links` has an entry for each of the job's hosts. Returns 0 or -errno. */
int output_create(const struct job *job, const struct placement *placement,
                  struct agent_link *links, struct writer *writer, struct output **out,
                  struct cause *cause);
/* Closes the files, unless the writer is still busy with them. Accepts NULL. */
void output_destroy(struct output *output);

/* Takes bytes of a rank's stream. No bytes means the end of the stream. */
void output_add(struct output *output, int rank, enum stream which, const char *bytes,
                size_t length);
/* Call it when the writer has made progress, so that stalled agents can go on. */
void output_resume(struct output *output);
/* Prints a line of mpirun's own on stderr, between the ranks' lines. */
void output_message(struct output *output, const char *format, ...) PRINTF_LIKE(2);
/* Passes on all that is held. With `before_message`, also ends an unfinished line on stderr. It may
 * be called again. */
void output_finish(struct output *output, bool before_message);
