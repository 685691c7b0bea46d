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

/* The files to which all jobs write. The owner sets the first field, and clears the other. */
struct output_files {
    struct writer *writer;
    void *tree;
};

/* Call it once every job's output is destroyed. */
void output_files_close(struct output_files *files);

/* Creates any files. `links` has an entry for each of the job's hosts. Returns 0 or -errno. */
int output_create(const struct job *job, const struct placement *placement,
                  struct agent_link *links, struct output_files *files, struct output **out,
                  struct cause *cause);
/* Closes the files, unless the writer is still busy with them. Accepts NULL. */
void output_destroy(struct output *output);

/* Takes bytes of a rank's stream. No bytes means the end of the stream. */
void output_add(struct output *output, int rank, enum stream which, const char *bytes,
                size_t length);
/* Replaces `out` with the last lines of the rank's stderr, under a heading. It is left empty unless
 * --show-ranks has hidden some. The rank may be -1. */
void output_copy_last_lines(const struct output *output, int rank, struct buffer *out);
/* Call it when the writer has made progress, so that stalled agents can go on. */
void output_resume(struct output *output);
/* Prints a line of mpirun's own on stderr, between the ranks' lines. */
void output_message(struct output *output, const char *format, ...) PRINTF_LIKE(2);
/* Ends every stream. It may be called again. */
void output_finish(struct output *output);
/* Whether it could then be destroyed with no loss, while other jobs go on. */
bool output_is_flushed(const struct output *output);
/* Ends an unfinished line on stderr, before a message. */
void output_end_line(struct output *output);
