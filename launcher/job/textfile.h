/* textfile.h - reads the files that people write for mpirun, however their editor saved them. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

enum { TEXTFILE_MAX_BYTES = 16 << 20 };

/* Gets a line, which it may change. Returns 0, or -EINVAL with the cause. */
typedef int textfile_line_reader(void *context, char *line, struct cause *cause);

/* Calls `read_line` for each line that is neither blank nor a comment. The file may be a pipe,
 * be UTF-8 or UTF-16, have a byte-order mark and no-break spaces, and end its lines in any way.
 * Returns 0 or -errno; the cause then names the file, as a `kind`, and the line. */
int textfile_read(const char *path, const char *kind, textfile_line_reader *read_line,
                  void *context, struct cause *cause);

/* While this is set, only regular files are read, and any other gives -ESPIPE. A pipe that has been
 * read once would be empty, or would block. */
extern bool textfile_refuses_pipes;

/* What a kind of file allows besides comments with #. A comment starts only where a word does, and
 * not in quotes or straight after an equals sign, so paths and URLs are safe. */
enum textfile_syntax {
    TEXTFILE_LINE_COMMENTS = 1,  /* C's two slashes */
    TEXTFILE_BLOCK_COMMENTS = 2, /* C's other kind, which also ends a line */
    TEXTFILE_CONTINUATION = 4,   /* a backslash at the end of a line joins the next to it */
};

/* Like textfile_read, with any of those flags in `syntax`. */
int textfile_read_as(const char *path, const char *kind, int syntax,
                     textfile_line_reader *read_line, void *context, struct cause *cause);
