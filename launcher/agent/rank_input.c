#include "launcher/agent/rank_input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/list.h"
#include "launcher/os/fd.h"

struct stdin_pipe {
    struct list_node node;
    ev_io io;    /* active while it has some of the piece to take */
    size_t sent; /* of the piece */
};

static struct {
    struct channel *head;
    struct list readers;
    struct buffer piece;
    int busy;
} input;

static void remove_reader(struct stdin_pipe *reader)
{
    ev_io_stop(EV_DEFAULT, &reader->io);
    close(reader->io.fd);
    list_remove(&input.readers, &reader->node);
    free(reader);
}

static void report_if_taken(void)
{
    if (input.busy > 0)
        return;
    buffer_clear(&input.piece);
    wire_put_u32(channel_begin(input.head, CONTROL_INPUT_TAKEN), input.readers.first != NULL);
    channel_end(input.head);
}

static void on_writable(struct ev_loop *loop, ev_io *io, int events)
{
    struct stdin_pipe *reader = CONTAINER_OF(io, struct stdin_pipe, io);
    size_t length = buffer_length(&input.piece);
    ssize_t count = write(io->fd, buffer_bytes(&input.piece) + reader->sent, length - reader->sent);
    if (count < 0 ? errno == EAGAIN : (reader->sent += (size_t)count) < length)
        return;
    if (count < 0)
        remove_reader(reader); /* it has closed its stdin */
    else
        ev_io_stop(loop, io);
    input.busy--;
    report_if_taken();
}

void rank_input_open(struct channel *head)
{
    input.head = head;
}

int rank_input_add(bool reads)
{
    if (!reads) {
        int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
        return fd < 0 ? -errno : fd;
    }
    int ends[2];
    int rc = pipe2(ends, O_CLOEXEC) < 0 ? -errno : fd_pair_keep(ends, 1);
    if (rc < 0)
        return rc;
    struct stdin_pipe *reader = alloc_zeroed(1, sizeof *reader);
    ev_io_init(&reader->io, on_writable, ends[1], EV_WRITE);
    list_append(&input.readers, &reader->node);
    return ends[0];
}

void rank_input_give(const char *bytes, size_t length)
{
    if (length == 0 || input.busy) {
        rank_input_close();
        return;
    }
    buffer_append(&input.piece, bytes, length);
    LIST_EACH (node, &input.readers) {
        struct stdin_pipe *reader = CONTAINER_OF(node, struct stdin_pipe, node);
        reader->sent = 0;
        ev_io_start(EV_DEFAULT, &reader->io);
        input.busy++;
    }
    report_if_taken();
}

void rank_input_close(void)
{
    LIST_EACH (node, &input.readers)
        remove_reader(CONTAINER_OF(node, struct stdin_pipe, node));
    buffer_free(&input.piece);
}
