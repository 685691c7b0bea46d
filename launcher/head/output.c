#include "launcher/head/output.h"

#include <ev.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/list.h"
#include "launcher/head/writer.h"

#define PATIENCE_SECONDS 1.0

enum { MOST_HELD = 8 << 20, MOST_BACKLOG = 1 << 20, IDLE_CAPACITY = 4096 };

/* One stream of one rank. */
struct source {
    struct list_node node; /* in `waiting`, while it holds something */
    struct buffer held;
    int fd;
    bool ended;
};

/* Stdout and stderr are one destination if they are the same file. */
struct destination {
    struct source *mid_line; /* whose line is unfinished */
    struct list waiting;
    size_t held;
    ev_timer patience;
};

static struct source *sources;
static size_t source_count;
static struct destination destinations[STREAM_COUNT], *destination_of[STREAM_COUNT];
static bool was_stalled;

static void emit(struct destination *to, struct source *source, size_t length)
{
    const char *bytes = buffer_bytes(&source->held);
    writer_write(source->fd, bytes, length);
    to->mid_line = bytes[length - 1] == '\n' ? NULL : source;
    to->held -= length;
    buffer_consume(&source->held, length);
    list_remove(&to->waiting, &source->node);
    if (buffer_length(&source->held))
        list_append(&to->waiting, &source->node);
    else if (source->held.capacity > IDLE_CAPACITY)
        buffer_free(&source->held);
}

static void break_line(struct destination *to)
{
    if (to->mid_line)
        writer_write(to->mid_line->fd, "\n", 1);
    to->mid_line = NULL;
}

/* How much of what a source holds is whole lines. */
static size_t whole_lines(const struct source *source)
{
    const char *bytes = buffer_bytes(&source->held);
    const char *last = memrchr(bytes, '\n', buffer_length(&source->held));
    return last ? (size_t)(last - bytes) + 1 : 0;
}

static void pump(struct destination *to)
{
    struct source *owner = to->mid_line;
    if (owner && buffer_length(&owner->held)) {
        size_t length = whole_lines(owner);
        emit(to, owner, length ? length : buffer_length(&owner->held));
    }
    while (to->waiting.first) {
        if (to->mid_line && !to->mid_line->ended && to->held <= MOST_HELD) {
            if (!ev_is_active(&to->patience))
                ev_timer_again(EV_DEFAULT, &to->patience);
            return;
        }
        break_line(to);
        ev_timer_stop(EV_DEFAULT, &to->patience);
        for (struct list_node *node = to->waiting.first, *next; node; node = next) {
            struct source *source = CONTAINER_OF(node, struct source, node);
            size_t length = whole_lines(source);
            next = node->next;
            if (length)
                emit(to, source, length);
        }
        if (to->waiting.first) {
            struct source *first = CONTAINER_OF(to->waiting.first, struct source, node);
            emit(to, first, buffer_length(&first->held));
        }
    }
    ev_timer_stop(EV_DEFAULT, &to->patience);
}

static void on_patience_over(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct destination *to = CONTAINER_OF(timer, struct destination, patience);
    /* While the reader holds the agents back, the rest of the line cannot arrive. */
    if (was_stalled) {
        was_stalled = !output_has_room();
        return;
    }
    ev_timer_stop(loop, timer);
    break_line(to);
    pump(to);
}

void output_open(int job_size, void (*on_progress)(int error))
{
    source_count = (size_t)job_size * STREAM_COUNT;
    sources = alloc_zeroed(source_count, sizeof *sources);
    struct stat out, err;
    bool same = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
                out.st_dev == err.st_dev && out.st_ino == err.st_ino;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        destination_of[stream] = &destinations[same ? 0 : stream];
        ev_timer_init(&destinations[stream].patience, on_patience_over, 0, PATIENCE_SECONDS);
    }
    writer_open(on_progress);
}

void output_add(int rank, enum stream stream, const char *bytes, size_t length)
{
    struct source *source = &sources[(size_t)rank * STREAM_COUNT + stream];
    struct destination *to = destination_of[stream];
    source->fd = stream == STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
    source->ended = length == 0;
    if (length && !buffer_length(&source->held))
        list_append(&to->waiting, &source->node);
    buffer_append(&source->held, bytes, length);
    to->held += length;
    pump(to);
    was_stalled |= !output_has_room();
}

void output_finish(bool before_message)
{
    if (!sources)
        return;
    for (size_t i = 0; i < source_count; i++)
        sources[i].ended = true;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        pump(destination_of[stream]);
    if (before_message)
        break_line(destination_of[STREAM_STDERR]);
}

void output_close(void)
{
    for (size_t i = 0; i < source_count; i++)
        buffer_free(&sources[i].held);
    free(sources);
}

bool output_has_room(void)
{
    return writer_backlog() < MOST_BACKLOG;
}

bool output_is_written(void)
{
    return writer_backlog() == 0;
}
