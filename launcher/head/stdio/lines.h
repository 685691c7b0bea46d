/* lines.h - merges streams into one file so that lines never mix.
 * An unfinished line, such as a prompt, is shown at once, and its source then has the file to
 * itself until the line ends. If it keeps others waiting while it writes next to nothing, the line
 * is broken with a newline. Progress bars give way sooner, and redraw over one another. */
#pragma once

#include <ev.h>

#include "common/buffer.h"
#include "common/list.h"

/* One stream of one rank. */
struct lines_source {
    int fd;
    struct lines_destination *destination;

    struct list_node node; /* in `waiting`, while it holds something */
    struct buffer held;
    bool ended, is_held_back, was_broken;
};

struct lines_destination {
    /* Asks for a source to send no more for now, or to go on. */
    void (*hold_back)(struct lines_source *source, bool held);
    /* Writes again whatever starts the source's lines, after one was broken. */
    void (*label_again)(struct lines_source *source);

    struct lines_source *mid_line; /* whose line is unfinished */
    struct list waiting;
    size_t held;
    ev_timer timeout;
    enum { PLAIN_LINE, BAR, BAR_AT_MARGIN } unfinished;
    bool line_is_growing; /* since the timer last ran */
};

/* Set the callbacks, and clear the rest, first. */
void lines_open(struct lines_destination *destination);
/* No bytes means the end of the stream. */
void lines_add(struct lines_source *source, const char *bytes, size_t length);
/* Ends an unfinished line. */
void lines_break(struct lines_destination *to);
