#include "launcher/agent/rank_output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/os/fd.h"

enum {
    READ_SIZE = 32 << 10,
    MAX_TERMINALS = 512,  /* the whole machine has only a few thousand */
    MAX_DRAIN_READS = 64, /* a writer that could not be killed must not keep the agent busy */
    LAST_OUTPUT_SIZE = 1 << 20,
};

/* The agent's end of one stream of one rank: a pipe, or a pseudo-terminal. */
struct source {
    struct rank_output *output;
    ev_io io;
    bool is_open, is_held;
    int rank;
    size_t exempt; /* bytes that may still be read while it is held or the window is full */
};

struct rank_output {
    struct channel *head;
    struct source *sources; /* STREAM_COUNT for each local rank */
    int count, open_count;  /* of sources */
    size_t unacknowledged;  /* bytes */
    bool is_paused;         /* because the window is full */
    bool ignores_window;
    ev_prepare window_check;
};

static struct source *source_of(const struct rank_output *output, int local_rank,
                                enum stream stream)
{
    ASSERT(local_rank >= 0 && local_rank * STREAM_COUNT < output->count);
    return &output->sources[local_rank * STREAM_COUNT + stream];
}

static void update_watch(struct source *source)
{
    if (!source->is_open)
        return;
    bool waits = (source->output->is_paused || source->is_held) &&
                 !source->output->ignores_window && !source->exempt;
    (waits ? ev_io_stop : ev_io_start)(EV_DEFAULT, &source->io);
}

static void update_watches(struct rank_output *output)
{
    for (int i = 0; i < output->count; i++)
        update_watch(&output->sources[i]);
}

static void close_source(struct source *source)
{
    if (!source->is_open)
        return;
    ev_io_stop(EV_DEFAULT, &source->io);
    close(source->io.fd);
    source->is_open = false;
    source->output->open_count--;
}

static void send_bytes(const struct source *source, const char *bytes, size_t length)
{
    struct rank_output *output = source->output;
    struct buffer *frame = channel_begin(output->head, CONTROL_OUTPUT);
    wire_put_u32(frame, (uint32_t)source->rank);
    wire_put_u32(frame, (uint32_t)((source - output->sources) % STREAM_COUNT));
    buffer_append(frame, bytes, length);
    channel_end(output->head);
    output->unacknowledged += length;
}

/* Any error ends the stream, since a terminal gives EIO where a pipe gives end of file. */
static void forward(struct source *source, bool ends_if_empty)
{
    static char bytes[READ_SIZE]; /* the stack may be small */
    ssize_t count = TEMP_FAILURE_RETRY(read(source->io.fd, bytes, sizeof bytes));
    if (count < 0 && errno == EAGAIN && !ends_if_empty)
        return;
    send_bytes(source, bytes, count > 0 ? (size_t)count : 0);
    if (count <= 0) {
        close_source(source);
    } else if (source->exempt) {
        source->exempt -= min_size(source->exempt, (size_t)count);
        update_watch(source);
    }
}

static void on_readable(struct ev_loop *loop, ev_io *io, int events)
{
    forward(CONTAINER_OF(io, struct source, io), false);
}

/* The window is checked between turns of the event loop, in which every ready stream is read once.
 * Checking it after each read would let the first ranks starve the others. */
static void check_window(struct ev_loop *loop, ev_prepare *prepare, int events)
{
    struct rank_output *output = CONTAINER_OF(prepare, struct rank_output, window_check);
    if (output->is_paused == (output->unacknowledged >= OUTPUT_WINDOW))
        return;
    output->is_paused = !output->is_paused;
    update_watches(output);
}

/* A rank's stdout is a terminal so that C and Python write each line as it is printed, and not a
 * block at a time. Raw mode leaves the bytes unchanged. */
static bool open_terminal(int ends[2])
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master < 0)
        return false;
    struct termios modes;
    if (unlockpt(master) == 0 && tcgetattr(master, &modes) == 0) {
        cfmakeraw(&modes);
        if (tcsetattr(master, TCSANOW, &modes) == 0 &&
            (ends[1] = ioctl(master, TIOCGPTPEER, O_WRONLY | O_NOCTTY | O_CLOEXEC)) >= 0) {
            ends[0] = master;
            return true;
        }
    }
    close(master);
    return false;
}

int rank_output_add(struct rank_output *output, int local_rank, int rank, enum stream stream)
{
    int ends[2];
    bool on_terminal = stream == STREAM_STDOUT && local_rank < MAX_TERMINALS && open_terminal(ends);
    if (!on_terminal && pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    int rc = fd_pair_keep(ends, 0);
    if (rc < 0)
        return rc;
    struct source *source = source_of(output, local_rank, stream);
    ASSERT(!source->is_open);
    *source = (struct source){ .output = output, .is_open = true, .rank = rank };
    ev_io_init(&source->io, on_readable, ends[0], EV_READ);
    ev_io_start(EV_DEFAULT, &source->io);
    output->open_count++;
    return ends[1];
}

struct rank_output *rank_output_create(struct channel *head, int rank_count)
{
    struct rank_output *output = alloc_zeroed(1, sizeof *output);
    output->head = head;
    output->count = rank_count * STREAM_COUNT;
    output->sources = alloc_zeroed((size_t)output->count, sizeof *output->sources);
    ev_prepare_init(&output->window_check, check_window);
    ev_prepare_start(EV_DEFAULT, &output->window_check);
    return output;
}

void rank_output_destroy(struct rank_output *output)
{
    ev_prepare_stop(EV_DEFAULT, &output->window_check);
    for (int i = 0; i < output->count; i++)
        close_source(&output->sources[i]);
    ASSERT(output->open_count == 0);
    free(output->sources);
    free(output);
}

void rank_output_insert(struct rank_output *output, int local_rank, enum stream stream,
                        const struct buffer *text)
{
    const struct source *source = source_of(output, local_rank, stream);
    for (size_t sent = 0; source->is_open && sent < buffer_length(text); sent += READ_SIZE)
        send_bytes(source, buffer_bytes(text) + sent,
                   min_size(READ_SIZE, buffer_length(text) - sent));
}

void rank_output_hold(struct rank_output *output, int local_rank, enum stream stream, bool held)
{
    struct source *source = source_of(output, local_rank, stream);
    source->is_held = held;
    update_watch(source);
}

void rank_output_take_last(struct rank_output *output, int local_rank)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        struct source *source = source_of(output, local_rank, stream);
        source->exempt = LAST_OUTPUT_SIZE;
        update_watch(source);
    }
}

void rank_output_acknowledge(struct rank_output *output, size_t length)
{
    output->unacknowledged -= min_size(length, output->unacknowledged);
}

bool rank_output_is_open(const struct rank_output *output)
{
    return output->open_count > 0;
}

bool rank_output_is_waiting(const struct rank_output *output)
{
    for (int i = 0; i < output->count; i++)
        if (output->sources[i].is_open && !ev_is_active(&output->sources[i].io))
            return true;
    return false;
}

void rank_output_drain(struct rank_output *output)
{
    for (int i = 0; i < output->count; i++) {
        for (int reads = 0; output->sources[i].is_open && reads < MAX_DRAIN_READS; reads++)
            forward(&output->sources[i], true);
        close_source(&output->sources[i]);
    }
}

void rank_output_ignore_window(struct rank_output *output)
{
    output->ignores_window = true;
    update_watches(output);
}
