/* lines.h - merges streams into one file so that lines never mix.
 *
 * An unfinished line, such as a prompt, is shown at once, and its source then has the file to
 * itself until the line ends. If it keeps others waiting while it writes next to nothing, the line
 * is broken with a newline. Progress bars give way sooner, and redraw over one another. */
#pragma once

#include <ev.h>

#include "common/buffer.h"
#include "common/list.h"
#include "launcher/head/stdio/writer.h"

/* One stream of one rank. The owner sets the first two fields, and clears the rest. */
struct lines_source {
    int fd;
    struct lines_destination *destination;

    struct buffer held;    /* what has arrived, and waits for its turn */
    struct list_node node; /* in the destination's `waiting`, while it holds something */
    bool ended;
    bool is_held_back; /* hold_back has asked it to send no more */
    bool was_broken;   /* A newline was put into its line, so the rest needs a label. */
};

/* One file. The owner sets the first three fields, and clears the rest. */
struct lines_destination {
    struct writer *writer;
    /* Asks for a source to send no more for now, or to go on. */
    void (*hold_back)(struct lines_source *source, bool held);
    /* Writes again whatever starts the source's lines, after one was broken. */
    void (*label_again)(struct lines_source *source);

    struct lines_source *mid_line; /* whose line is unfinished; or NULL */
    /* What that line is. A progress bar is at the margin if it ends with a carriage return. */
    enum { LINES_PLAIN, LINES_BAR, LINES_BAR_AT_MARGIN } unfinished;
    bool line_is_growing;     /* since the timer last ran */
    struct list waiting;      /* sources, the longest waiting first */
    size_t held;              /* the bytes that they hold in all */
    struct lines_source gone; /* stands for a removed source whose line is unfinished */
    ev_timer timeout;         /* for breaking the unfinished line */
};

void lines_open(struct lines_destination *destination);
void lines_close(struct lines_destination *destination);
/* No bytes means the end of the stream. */
void lines_add(struct lines_source *source, const char *bytes, size_t length);
/* Frees what the source holds. Its destination may be NULL. */
void lines_remove(struct lines_source *source);
/* Ends an unfinished line, if there is one. */
void lines_break(struct lines_destination *to);
