#include "launcher/head/stdio/lines.h"

#include <string.h>

#include "launcher/head/stdio/writer.h"

#define TIMEOUT_SECONDS 1.0
#define BAR_TIMEOUT_SECONDS 0.1

enum {
    HOLD_BACK_FROM = 1 << 20, /* bytes held in all */
    GROWING_FROM = 1024,      /* bytes in one piece: a long line on its way */
    LONGEST_BAR = 4000,
    IDLE_CAPACITY = 4096,
};

static void set_held_back(struct lines_source *source, bool held)
{
    if (source->is_held_back != held)
        source->destination->hold_back(source, held);
    source->is_held_back = held;
}

/* Text with no newline, and a carriage return near its end. Many redrawings may have piled up. */
static bool is_bar(const char *bytes, size_t length)
{
    size_t last = min_size(length, LONGEST_BAR);
    return memchr(bytes + length - last, '\r', last) && !memchr(bytes, '\n', length) &&
           !memchr(bytes, '\0', length);
}

static void emit(struct lines_destination *to, struct lines_source *source, size_t length)
{
    const char *bytes = buffer_bytes(&source->held);
    if (source->was_broken)
        to->label_again(source);
    source->was_broken = false;
    writer_write(source->fd, bytes, length);
    to->mid_line = bytes[length - 1] == '\n' ? NULL : source;
    to->unfinished = !is_bar(bytes, length)      ? PLAIN_LINE
                     : bytes[length - 1] == '\r' ? BAR_AT_MARGIN
                                                 : BAR;
    /* While the reader holds everyone back, the rest of a line cannot arrive either. */
    to->line_is_growing |=
        (length >= GROWING_FROM && to->unfinished == PLAIN_LINE) || !writer_has_room();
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
    writer_write(to->mid_line->fd, "\n", 1);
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

static void emit_over_others(struct lines_destination *to, struct lines_source *source,
                             size_t length)
{
    const char *bytes = buffer_bytes(&source->held);
    bool redraws = is_bar(bytes, length) &&
                   (to->unfinished == BAR_AT_MARGIN || (to->unfinished == BAR && *bytes == '\r'));
    if (redraws && to->mid_line)
        source->was_broken = false; /* a label here would trail the other bar */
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

static void pump(struct lines_destination *to)
{
    struct lines_source *owner = to->mid_line;
    if (owner && buffer_length(&owner->held)) {
        size_t length = whole_lines(owner);
        emit(to, owner, length ? length : buffer_length(&owner->held));
    }
    while (to->waiting.first && (!to->mid_line || to->mid_line->ended))
        serve_waiting(to);
    if (to->waiting.first && !ev_is_active(&to->timeout)) {
        to->timeout.repeat = to->unfinished == PLAIN_LINE ? TIMEOUT_SECONDS : BAR_TIMEOUT_SECONDS;
        ev_timer_again(EV_DEFAULT, &to->timeout);
    }
}

static void on_timeout(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct lines_destination *to = CONTAINER_OF(timer, struct lines_destination, timeout);
    bool excused = to->line_is_growing || !writer_has_room();
    to->line_is_growing = !writer_has_room();
    if (excused)
        return;
    serve_waiting(to);
    pump(to);
}

void lines_open(struct lines_destination *destination)
{
    ev_init(&destination->timeout, on_timeout);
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
