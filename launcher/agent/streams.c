#include "launcher/agent/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/process.h"

enum {
    READ_SIZE = 32 << 10,
    MOST_TERMINALS = 512, /* the whole machine has only a few thousand */
};

struct output {
    ev_io io;
    bool is_open;
    int rank;
};

static struct {
    struct channel *head;
    struct output *outputs; /* STREAM_COUNT for each local rank */
    int count, open;
    size_t untaken;
    bool paused, unlimited, draining;
    ev_io input; /* its fd is -1 unless rank 0 is here and still listens */
    struct buffer pending_input;
} streams = { .input.fd = -1 };

static void update_pause(void)
{
    bool pause = streams.untaken >= OUTPUT_WINDOW && !streams.unlimited;
    for (int i = 0; pause != streams.paused && i < streams.count; i++)
        if (streams.outputs[i].is_open)
            (pause ? ev_io_stop : ev_io_start)(EV_DEFAULT, &streams.outputs[i].io);
    streams.paused = pause;
}

static void close_output(struct output *output)
{
    ev_io_stop(EV_DEFAULT, &output->io);
    close(output->io.fd);
    output->is_open = false;
    streams.open--;
}

static void forward(struct output *output)
{
    char bytes[READ_SIZE];
    ssize_t count = TEMP_FAILURE_RETRY(read(output->io.fd, bytes, sizeof bytes));
    if (count < 0 && errno == EAGAIN && !streams.draining)
        return;
    size_t length = count > 0 ? (size_t)count : 0; /* a terminal's end is EIO */
    struct buffer *frame = channel_begin(streams.head, FRAME_OUTPUT);
    wire_put_u32(frame, (uint32_t)output->rank);
    wire_put_u32(frame, (uint32_t)((output - streams.outputs) % STREAM_COUNT));
    buffer_append(frame, bytes, length);
    channel_end(streams.head);
    streams.untaken += length;
    if (length == 0)
        close_output(output);
}

static void on_output(struct ev_loop *loop, ev_io *io, int events)
{
    forward(CONTAINER_OF(io, struct output, io));
}

/* Pausing between turns of the loop, and not in one, gives every rank its share. */
static void before_waiting(struct ev_loop *loop, ev_prepare *prepare, int events)
{
    update_pause();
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

/* Makes ends[ours] nonblocking and returns the other end; or closes both and returns -errno. */
static int ready_ends(int ends[2], int ours)
{
    int rc = fd_set_nonblocking(ends[ours]);
    if (rc == 0)
        return ends[!ours];
    close(ends[0]);
    close(ends[1]);
    return rc;
}

static int open_output(int local_rank, int rank, enum stream stream)
{
    int ends[2];
    bool on_terminal =
        stream == STREAM_STDOUT && local_rank < MOST_TERMINALS && open_terminal(ends);
    if (!on_terminal && pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    int theirs = ready_ends(ends, 0);
    if (theirs < 0)
        return theirs;
    struct output *output = &streams.outputs[local_rank * STREAM_COUNT + stream];
    *output = (struct output){ .is_open = true, .rank = rank };
    ev_io_init(&output->io, on_output, ends[0], EV_READ);
    ev_io_start(EV_DEFAULT, &output->io);
    streams.open++;
    return theirs;
}

static void close_input(void)
{
    if (streams.input.fd < 0)
        return;
    ev_io_stop(EV_DEFAULT, &streams.input);
    close(streams.input.fd);
    ev_io_set(&streams.input, -1, EV_WRITE);
}

static void on_input_writable(struct ev_loop *loop, ev_io *io, int events)
{
    ssize_t count = buffer_write(&streams.pending_input, io->fd);
    if (count < 0 && count != -EAGAIN) {
        close_input(); /* and with no answer, the head reads no more */
    } else if (buffer_length(&streams.pending_input) == 0) {
        ev_io_stop(loop, io);
        channel_send(streams.head, FRAME_INPUT_TAKEN, NULL, 0);
    }
}

static int open_input(int rank)
{
    if (rank != 0) {
        int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
        return fd < 0 ? -errno : fd;
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    int theirs = ready_ends(ends, 1);
    if (theirs >= 0)
        ev_io_init(&streams.input, on_input_writable, ends[1], EV_WRITE);
    return theirs;
}

void streams_open(struct channel *head, int rank_count)
{
    static ev_prepare prepare;
    streams.head = head;
    streams.count = rank_count * STREAM_COUNT;
    streams.outputs = alloc_zeroed((size_t)streams.count, sizeof *streams.outputs);
    ev_prepare_init(&prepare, before_waiting);
    ev_prepare_start(EV_DEFAULT, &prepare);
}

void streams_close(void)
{
    for (int i = 0; i < streams.count; i++)
        if (streams.outputs[i].is_open)
            close_output(&streams.outputs[i]);
    close_input();
    free(streams.outputs);
    buffer_free(&streams.pending_input);
}

int streams_add_rank(int local_rank, int rank, int stdio[3])
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        int rc = fd == STDIN_FILENO ? open_input(rank) : open_output(local_rank, rank, fd - 1);
        if (rc < 0) {
            while (fd--)
                close(stdio[fd]);
            return rc;
        }
        stdio[fd] = rc;
    }
    return 0;
}

void streams_give_input(const char *bytes, size_t length)
{
    if (length == 0)
        close_input();
    if (streams.input.fd < 0)
        return;
    buffer_append(&streams.pending_input, bytes, length);
    ev_io_start(EV_DEFAULT, &streams.input);
}

void streams_output_taken(size_t length)
{
    streams.untaken -= min_size(length, streams.untaken);
}

bool streams_are_open(void)
{
    return streams.open > 0;
}

bool streams_are_paused(void)
{
    return streams.paused;
}

void streams_drain(void)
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

void streams_lift_window(void)
{
    streams.unlimited = true;
}
