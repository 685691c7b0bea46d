#include "launcher/agent/rank_input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/list.h"
#include "launcher/os/fd.h"

/* The agent's end of one rank's stdin. */
struct stdin_pipe {
    struct rank_input *input;
    struct list_node node;
    ev_io io;    /* active while some of the chunk is still to be written */
    size_t sent; /* bytes of the chunk */
};

struct rank_input {
    struct channel *head;
    struct list pipes;
    struct buffer chunk;
    int writing; /* how many pipes have not yet taken the whole chunk */
};

static void remove_pipe(struct stdin_pipe *reader)
{
    ev_io_stop(EV_DEFAULT, &reader->io);
    close(reader->io.fd);
    list_remove(&reader->input->pipes, &reader->node);
    free(reader);
}

static void remove_all_pipes(struct rank_input *input)
{
    LIST_EACH (node, &input->pipes)
        remove_pipe(CONTAINER_OF(node, struct stdin_pipe, node));
}

static void acknowledge_if_taken(struct rank_input *input)
{
    if (input->writing > 0)
        return;
    buffer_clear(&input->chunk);
    wire_put_u32(channel_begin(input->head, CONTROL_INPUT_TAKEN), input->pipes.first != NULL);
    channel_end(input->head);
}

static void on_writable(struct ev_loop *loop, ev_io *io, int events)
{
    struct stdin_pipe *reader = CONTAINER_OF(io, struct stdin_pipe, io);
    struct rank_input *input = reader->input;
    size_t length = buffer_length(&input->chunk);
    ssize_t count =
        write(io->fd, buffer_bytes(&input->chunk) + reader->sent, length - reader->sent);
    if (count < 0 ? errno == EAGAIN : (reader->sent += (size_t)count) < length)
        return;
    if (count < 0)
        remove_pipe(reader); /* the rank has closed its stdin */
    else
        ev_io_stop(loop, io);
    input->writing--;
    acknowledge_if_taken(input);
}

struct rank_input *rank_input_create(struct channel *head)
{
    struct rank_input *input = alloc_zeroed(1, sizeof *input);
    input->head = head;
    return input;
}

void rank_input_destroy(struct rank_input *input)
{
    remove_all_pipes(input);
    buffer_free(&input->chunk);
    free(input);
}

int rank_input_add(struct rank_input *input, bool reads)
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
    reader->input = input;
    ev_io_init(&reader->io, on_writable, ends[1], EV_WRITE);
    list_append(&input->pipes, &reader->node);
    return ends[0];
}

void rank_input_give(struct rank_input *input, const char *bytes, size_t length)
{
    /* A chunk that comes too early breaks the protocol, and ends the stream as well. */
    if (length == 0 || input->writing) {
        remove_all_pipes(input);
        return;
    }
    buffer_append(&input->chunk, bytes, length);
    LIST_EACH (node, &input->pipes) {
        struct stdin_pipe *reader = CONTAINER_OF(node, struct stdin_pipe, node);
        reader->sent = 0;
        ev_io_start(EV_DEFAULT, &reader->io);
        input->writing++;
    }
    acknowledge_if_taken(input);
}
