#include "launcher/head/stdio/lines.h"

#include <string.h>

/* How long an unfinished line, or a progress bar, may keep other sources waiting. */
#define TIMEOUT_SECONDS 1.0
#define BAR_TIMEOUT_SECONDS 0.1

enum {
    HOLD_BACK_FROM = 1 << 20, /* Once this much is held in all, waiting sources are held back. */
    GROWING_FROM = 1024,      /* A piece this long is part of a long line that is on its way. */
    LONGEST_BAR = 4000,
    IDLE_CAPACITY = 4096, /* A source that holds nothing keeps no more memory than this. */
};

static void set_held_back(struct lines_source *source, bool held)
{
    if (source->is_held_back != held)
        source->destination->hold_back(source, held);
    source->is_held_back = held;
}

/* A progress bar is text with no newline, and with a carriage return near its end. It may be long,
 * since many redrawings may have piled up. */
static bool is_bar(const char *bytes, size_t length)
{
    size_t last = min_size(length, LONGEST_BAR);
    return memchr(bytes + length - last, '\r', last) && !memchr(bytes, '\n', length) &&
           !memchr(bytes, '\0', length);
}

/* Writes the first `length` bytes that a source holds. */
static void emit(struct lines_destination *to, struct lines_source *source, size_t length)
{
    const char *bytes = buffer_bytes(&source->held);
    ASSERT(length > 0 && length <= buffer_length(&source->held) && length <= to->held);
    if (source->was_broken)
        to->label_again(source);
    source->was_broken = false;
    writer_write(to->writer, source->fd, bytes, length);
    to->mid_line = bytes[length - 1] == '\n' ? NULL : source;
    to->unfinished = !is_bar(bytes, length)      ? LINES_PLAIN
                     : bytes[length - 1] == '\r' ? LINES_BAR_AT_MARGIN
                                                 : LINES_BAR;
    /* A full writer stalls the agents, so the rest of the line is then late through no fault of its
     * source. */
    to->line_is_growing |=
        (length >= GROWING_FROM && to->unfinished == LINES_PLAIN) || !writer_has_room(to->writer);
    to->held -= length;
    buffer_consume(&source->held, length);
    list_remove(&to->waiting, &source->node);
    if (buffer_length(&source->held))
        list_append(&to->waiting, &source->node);
    else if (source->held.capacity > IDLE_CAPACITY)
        buffer_free(&source->held);
    set_held_back(source, false);
}

void lines_break(struct lines_destination *to)
{
    if (!to->mid_line)
        return;
    writer_write(to->writer, to->mid_line->fd, "\n", 1);
    to->mid_line->was_broken = true;
    to->mid_line = NULL;
}

/* How much of what a source holds is whole lines. */
static size_t whole_lines(const struct lines_source *source)
{
    const char *bytes = buffer_bytes(&source->held);
    const char *last = memrchr(bytes, '\n', buffer_length(&source->held));
    return last ? (size_t)(last - bytes) + 1 : 0;
}

static struct lines_source *source_of(struct list_node *node)
{
    return CONTAINER_OF(node, struct lines_source, node);
}

/* Takes the file from any unfinished line: a bar overwrites a bar, and anything else breaks it. */
static void emit_over_others(struct lines_destination *to, struct lines_source *source,
                             size_t length)
{
    const char *bytes = buffer_bytes(&source->held);
    bool redraws = is_bar(bytes, length) && (to->unfinished == LINES_BAR_AT_MARGIN ||
                                             (to->unfinished == LINES_BAR && *bytes == '\r'));
    if (redraws && to->mid_line)
        source->was_broken = false; /* A label here would trail the other bar. */
    else
        lines_break(to);
    emit(to, source, length);
}

/* Passes on all whole lines, then all progress bars, and then one unfinished line. */
static void serve_waiting(struct lines_destination *to)
{
    ev_timer_stop(EV_DEFAULT, &to->timeout);
    LIST_EACH (node, &to->waiting) {
        size_t length = whole_lines(source_of(node));
        if (length)
            emit_over_others(to, source_of(node), length);
    }
    LIST_EACH (node, &to->waiting) {
        const struct buffer *held = &source_of(node)->held;
        if (is_bar(buffer_bytes(held), buffer_length(held)))
            emit_over_others(to, source_of(node), buffer_length(held));
    }
    to->line_is_growing = false;
    if (to->waiting.first)
        emit_over_others(to, source_of(to->waiting.first),
                         buffer_length(&source_of(to->waiting.first)->held));
}

/* Writes whatever may go now. The unfinished line goes first, and others wait until it ends. */
static void pump(struct lines_destination *to)
{
    struct lines_source *current = to->mid_line;
    if (current && buffer_length(&current->held)) {
        size_t length = whole_lines(current);
        emit(to, current, length ? length : buffer_length(&current->held));
    }
    while (to->waiting.first && (!to->mid_line || to->mid_line->ended))
        serve_waiting(to);
    if (to->waiting.first && !ev_is_active(&to->timeout)) {
        to->timeout.repeat = to->unfinished == LINES_PLAIN ? TIMEOUT_SECONDS : BAR_TIMEOUT_SECONDS;
        ev_timer_again(EV_DEFAULT, &to->timeout);
    }
}

static void on_timeout(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct lines_destination *to = CONTAINER_OF(timer, struct lines_destination, timeout);
    bool may_go_on = to->line_is_growing || !writer_has_room(to->writer);
    to->line_is_growing = !writer_has_room(to->writer);
    if (may_go_on)
        return;
    serve_waiting(to);
    pump(to);
}

void lines_open(struct lines_destination *destination)
{
    ev_init(&destination->timeout, on_timeout);
}

void lines_close(struct lines_destination *destination)
{
    ev_timer_stop(EV_DEFAULT, &destination->timeout);
}

void lines_add(struct lines_source *source, const char *bytes, size_t length)
{
    struct lines_destination *to = source->destination;
    source->ended = length == 0;
    if (length && !buffer_length(&source->held))
        list_append(&to->waiting, &source->node);
    buffer_append(&source->held, bytes, length);
    to->held += length;
    pump(to);
    if (buffer_length(&source->held) && to->held > HOLD_BACK_FROM)
        set_held_back(source, true);
}

void lines_remove(struct lines_source *source)
{
    struct lines_destination *to = source->destination;
    if (buffer_length(&source->held)) {
        to->held -= buffer_length(&source->held);
        list_remove(&to->waiting, &source->node);
    }
    buffer_free(&source->held);
    if (to && to->mid_line == source)
        *(to->mid_line = &to->gone) = (struct lines_source){ source->fd, .ended = true };
}
