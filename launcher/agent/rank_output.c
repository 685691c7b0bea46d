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
    MOST_TERMINALS = 512, /* the whole machine has only a few thousand */
};

struct output {
    ev_io io;
    bool is_open, is_held;
    int rank;
};

static struct {
    struct channel *head;
    struct output *outputs; /* STREAM_COUNT for each local rank */
    int count, open;
    size_t untaken;
    bool paused, unlimited, draining;
} streams;

static void update_watch(struct output *output)
{
    bool waits = (streams.paused || output->is_held) && !streams.unlimited;
    if (output->is_open)
        (waits ? ev_io_stop : ev_io_start)(EV_DEFAULT, &output->io);
}

static void update_watches(void)
{
    for (int i = 0; i < streams.count; i++)
        update_watch(&streams.outputs[i]);
}

static void close_output(struct output *output)
{
    ev_io_stop(EV_DEFAULT, &output->io);
    close(output->io.fd);
    output->is_open = false;
    streams.open--;
}

static void send_bytes(const struct output *output, const char *bytes, size_t length)
{
    struct buffer *frame = channel_begin(streams.head, CONTROL_OUTPUT);
    wire_put_u32(frame, (uint32_t)output->rank);
    wire_put_u32(frame, (uint32_t)((output - streams.outputs) % STREAM_COUNT));
    buffer_append(frame, bytes, length);
    channel_end(streams.head);
    streams.untaken += length;
}

static void forward(struct output *output)
{
    char bytes[READ_SIZE];
    ssize_t count = TEMP_FAILURE_RETRY(read(output->io.fd, bytes, sizeof bytes));
    if (count < 0 && errno == EAGAIN && !streams.draining)
        return;
    send_bytes(output, bytes, count > 0 ? (size_t)count : 0); /* a terminal's end is EIO */
    if (count <= 0)
        close_output(output);
}

static void on_output(struct ev_loop *loop, ev_io *io, int events)
{
    forward(CONTAINER_OF(io, struct output, io));
}

/* Pausing between turns of the loop, and not in one, gives every rank its share. */
static void before_waiting(struct ev_loop *loop, ev_prepare *prepare, int events)
{
    if (streams.paused == (streams.untaken >= OUTPUT_WINDOW))
        return;
    streams.paused = !streams.paused;
    update_watches();
}

/* On a terminal, C and Python write each line as it is printed. Raw mode leaves bytes intact. */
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

int rank_output_add(int local_rank, int rank, enum stream stream)
{
    int ends[2];
    bool on_terminal =
        stream == STREAM_STDOUT && local_rank < MOST_TERMINALS && open_terminal(ends);
    if (!on_terminal && pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    int rc = fd_pair_keep(ends, 0);
    if (rc < 0)
        return rc;
    struct output *output = &streams.outputs[local_rank * STREAM_COUNT + stream];
    *output = (struct output){ .is_open = true, .rank = rank };
    ev_io_init(&output->io, on_output, ends[0], EV_READ);
    ev_io_start(EV_DEFAULT, &output->io);
    streams.open++;
    return ends[1];
}

void rank_output_open(struct channel *head, int rank_count)
{
    static ev_prepare prepare;
    streams.head = head;
    streams.count = rank_count * STREAM_COUNT;
    streams.outputs = alloc_zeroed((size_t)streams.count, sizeof *streams.outputs);
    ev_prepare_init(&prepare, before_waiting);
    ev_prepare_start(EV_DEFAULT, &prepare);
}

void rank_output_close(void)
{
    for (int i = 0; i < streams.count; i++)
        if (streams.outputs[i].is_open)
            close_output(&streams.outputs[i]);
    free(streams.outputs);
}

void rank_output_insert(int local_rank, enum stream stream, const struct buffer *text)
{
    const struct output *output = &streams.outputs[local_rank * STREAM_COUNT + stream];
    for (size_t sent = 0; output->is_open && sent < buffer_length(text); sent += READ_SIZE)
        send_bytes(output, buffer_bytes(text) + sent,
                   min_size(READ_SIZE, buffer_length(text) - sent));
}

void rank_output_hold(int local_rank, enum stream stream, bool held)
{
    struct output *output = &streams.outputs[local_rank * STREAM_COUNT + stream];
    output->is_held = held;
    update_watch(output);
}

void rank_output_taken(size_t length)
{
    streams.untaken -= min_size(length, streams.untaken);
}

bool rank_output_is_open(void)
{
    return streams.open > 0;
}

bool rank_output_is_waiting(void)
{
    for (int i = 0; i < streams.count; i++)
        if (streams.outputs[i].is_open && !ev_is_active(&streams.outputs[i].io))
            return true;
    return false;
}

void rank_output_drain(void)
{
    streams.draining = true;
    for (int i = 0; i < streams.count; i++) {
        /* A writer that could not be killed must not keep this going. */
        for (int turn = 0; streams.outputs[i].is_open && turn < 64; turn++)
            forward(&streams.outputs[i]);
        if (streams.outputs[i].is_open)
            close_output(&streams.outputs[i]);
    }
}

void rank_output_stop_waiting(void)
{
    streams.unlimited = true;
    update_watches();
}
