#include "launcher/control/channel.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "launcher/control/cipher.h"
#include "launcher/os/fd.h"

enum { HEADER = 8, READ_SIZE = 64 << 10, LINE_KEPT = 1024 };

static const char marker[] = "\0MUSTER\1";

static void lose(struct channel *channel, const char *why)
{
    channel_close(channel);
    channel->on_lost(channel, why);
}

/* Returns true once the marker is consumed. Until then, it keeps only the end of the last line. */
static bool skip_to_marker(struct channel *channel)
{
    struct buffer *input = &channel->input;
    const char *found = memmem(buffer_bytes(input), buffer_length(input), marker, sizeof marker);
    if (found) {
        buffer_consume(input, (size_t)(found - buffer_bytes(input)) + sizeof marker);
        return true;
    }
    for (const char *line; (line = buffer_take_line(input));)
        if (channel->on_line)
            channel->on_line(channel, line);
    if (buffer_length(input) > LINE_KEPT)
        buffer_consume(input, buffer_length(input) - LINE_KEPT);
    return false;
}

/* Hands on every whole frame that has arrived. */
static void deliver(struct channel *channel)
{
    while (channel->is_open && channel->found_marker && buffer_length(&channel->input) >= HEADER) {
        struct wire_reader body = wire_reader_of(&channel->input);
        size_t length = (size_t)wire_get_below(&body, CHANNEL_MAX_BODY);
        enum control_type type = wire_get_u32(&body);
        if (length > body.left)
            return;
        body.left = length;
        if (!body.failed)
            channel->on_frame(channel, type, &body);
        buffer_consume(&channel->input, HEADER + length);
        if (body.failed && channel->is_open)
            lose(channel, "a malformed frame arrived");
    }
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct channel *channel = CONTAINER_OF(watcher, struct channel, reader);
    ssize_t count = channel->cipher ? cipher_read(channel->cipher, &channel->input, watcher->fd)
                                    : buffer_read(&channel->input, watcher->fd, READ_SIZE);
    if (count > 0) {
        channel->has_heard = true;
        channel->found_marker = channel->found_marker || skip_to_marker(channel);
        deliver(channel);
        if (!buffer_length(&channel->input)) /* The head has thousands of idle channels. */
            buffer_free(&channel->input);
    } else if (count == -EBADMSG) {
        lose(channel, "data on the connection was altered on its way");
    } else if (count != -EAGAIN) {
        lose(channel, count == 0 || count == -ECONNRESET ? NULL : strerror((int)-count));
    }
}

static void flush(struct channel *channel)
{
    struct cipher *cipher = channel->cipher;
    ssize_t count = !channel->is_open ? -EPIPE
                    : cipher          ? cipher_write(cipher, &channel->output, channel->writer.fd)
                                      : buffer_write(&channel->output, channel->writer.fd);
    /* A failure is left for the reader to report, after the frames that arrived before it. */
    if (count < 0 && count != -EAGAIN)
        buffer_clear(&channel->output);
    if (!buffer_length(&channel->output))
        buffer_free(&channel->output);
    if (buffer_length(&channel->output) || channel->send_piece ||
        (cipher && cipher_has_unwritten(cipher)))
        ev_io_start(EV_DEFAULT, &channel->writer);
    else
        ev_io_stop(EV_DEFAULT, &channel->writer);
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct channel *channel = CONTAINER_OF(watcher, struct channel, writer);
    if (channel->send_piece && !buffer_length(&channel->output) &&
        !channel->send_piece(channel->stream_context))
        channel->send_piece = NULL;
    flush(channel);
}

int channel_open(struct channel *channel, int in, int out, struct cipher *cipher)
{
    int rc;
    if ((rc = fd_set_nonblocking(in)) < 0 || (rc = fd_set_nonblocking(out)) < 0)
        return rc;
    channel->is_open = true;
    channel->cipher = cipher;
    channel->found_marker = channel->sent_marker = false;
    buffer_clear(&channel->input);
    buffer_clear(&channel->output);
    ev_io_init(&channel->reader, on_readable, in, EV_READ);
    ev_io_init(&channel->writer, on_writable, out, EV_WRITE);
    ev_io_start(EV_DEFAULT, &channel->reader);
    return 0;
}

void channel_close(struct channel *channel)
{
    if (!channel->is_open)
        return;
    channel->is_open = false;
    channel->send_piece = NULL;
    cipher_destroy(channel->cipher);
    channel->cipher = NULL;
    ev_io_stop(EV_DEFAULT, &channel->reader);
    ev_io_stop(EV_DEFAULT, &channel->writer);
    close(channel->reader.fd);
    if (channel->writer.fd != channel->reader.fd)
        close(channel->writer.fd);
}

void channel_free(struct channel *channel)
{
    channel_close(channel);
    buffer_free(&channel->input);
    buffer_free(&channel->output);
}

struct buffer *channel_begin(struct channel *channel, enum control_type type)
{
    if (!channel->sent_marker)
        buffer_append(&channel->output, marker, sizeof marker);
    channel->sent_marker = true;
    channel->frame_start = buffer_length(&channel->output);
    wire_put_u32(&channel->output, 0); /* channel_end fills in the length. */
    wire_put_u32(&channel->output, type);
    return &channel->output;
}

void channel_end(struct channel *channel)
{
    ASSERT(buffer_length(&channel->output) >= channel->frame_start + HEADER);
    uint32_t length =
        htole32((uint32_t)(buffer_length(&channel->output) - channel->frame_start - HEADER));
    memcpy(buffer_bytes(&channel->output) + channel->frame_start, &length, sizeof length);
    if (!ev_is_active(&channel->writer))
        flush(channel);
}

void channel_send(struct channel *channel, enum control_type type, const void *body, size_t length)
{
    buffer_append(channel_begin(channel, type), body, length);
    channel_end(channel);
}

void channel_send_raw(struct channel *channel, const void *bytes, size_t length)
{
    buffer_append(&channel->output, bytes, length);
    if (!ev_is_active(&channel->writer))
        flush(channel);
}

void channel_stream(struct channel *channel, bool (*send_piece)(void *context), void *context)
{
    if (!channel->is_open)
        return;
    channel->send_piece = send_piece;
    channel->stream_context = context;
    ev_io_start(EV_DEFAULT, &channel->writer);
}
