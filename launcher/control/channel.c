#include "launcher/control/channel.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/control/cipher.h"
#include "launcher/os/fd.h"

enum { HEADER = 8, READ_SIZE = 64 << 10, LINE_KEPT = 1024 };

/* The head keeps up to this many bytes for each idle host. */
enum { ACKNOWLEDGE_EVERY = 512 };

static const char marker[] = "\0MUSTER\1";

/* channel_stream may always have one piece unacknowledged. It gets further ahead, as a long round
 * trip needs, only within a budget that all of the process's channels share. */
enum { MOST_AHEAD = 1 << 20, MOST_AHEAD_IN_ALL = 4 << 20 };
static size_t all_unacknowledged;

/* A short remainder does not count, since it may stay unacknowledged for any time. */
static size_t excess(const struct channel *channel)
{
    size_t length = buffer_length(&channel->unacknowledged);
    return length < ACKNOWLEDGE_EVERY ? 0 : length;
}

bool channel_budget_is_spent(void)
{
    return all_unacknowledged >= MOST_AHEAD_IN_ALL;
}

static bool may_send_piece(const struct channel *channel)
{
    size_t ahead = buffer_length(&channel->unacknowledged);
    return channel->send_piece &&
           (ahead < CHANNEL_PIECE || (ahead < MOST_AHEAD && !channel_budget_is_spent()));
}

static void flush(struct channel *channel);

static void lose(struct channel *channel, const char *why)
{
    channel_close(channel);
    channel->on_lost(channel, why);
}

static void end_stream(struct channel *channel, const char *why)
{
    const struct buffer *input = &channel->input;
    size_t length = sizeof CHANNEL_GOODBYE_BODY;
    channel->had_goodbye = buffer_length(input) >= length &&
                           memcmp(buffer_bytes(input) + buffer_length(input) - length,
                                  CHANNEL_GOODBYE_BODY, length) == 0;
    if (channel->is_resumable && !channel->had_goodbye)
        channel_drop_stream(channel);
    else
        channel_close(channel);
    channel->on_lost(channel, why);
}

static void fill_in_length(struct channel *channel)
{
    ASSERT(buffer_length(&channel->output) >= channel->frame_start + HEADER);
    uint32_t length =
        htole32((uint32_t)(buffer_length(&channel->output) - channel->frame_start - HEADER));
    memcpy(buffer_bytes(&channel->output) + channel->frame_start, &length, sizeof length);
}

/* Queues a frame that is not counted. */
static void queue_position(struct channel *channel, enum control_type type, int64_t position)
{
    wire_put_i64(channel_begin(channel, type), position);
    fill_in_length(channel);
}

static void on_received(struct channel *channel, struct wire_reader *body)
{
    int64_t count = wire_get_i64(body) - channel->acknowledged;
    if ((body->failed |= count < 0 || count > (int64_t)buffer_length(&channel->unacknowledged)))
        return;
    channel->acknowledged += count;
    all_unacknowledged -= excess(channel);
    buffer_consume(&channel->unacknowledged, (size_t)count);
    all_unacknowledged += excess(channel);
    if (may_send_piece(channel))
        ev_io_start(EV_DEFAULT, &channel->writer);
    if (!buffer_length(&channel->unacknowledged))
        buffer_free(&channel->unacknowledged);
}

static void on_resume(struct channel *channel, struct wire_reader *body)
{
    channel->arriving = wire_get_i64(body);
    body->failed |= channel->arriving < 0 || channel->arriving > channel->received;
}

static void take_frame(struct channel *channel, enum control_type type, struct wire_reader *body)
{
    if (type == CONTROL_GOODBYE) {
        channel->had_goodbye = true;
        lose(channel, NULL);
    } else if (!channel->is_resumable) {
        channel->on_frame(channel, type, body);
    } else if (type == CONTROL_RECEIVED) {
        on_received(channel, body);
    } else if (type == CONTROL_RESUME) {
        on_resume(channel, body);
    } else if ((channel->arriving += HEADER + (int64_t)body->left) > channel->received) {
        channel->received = channel->arriving;
        channel->on_frame(channel, type, body);
    }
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
    while (channel->has_stream && channel->found_marker &&
           buffer_length(&channel->input) >= HEADER) {
        struct wire_reader body = wire_reader_of(&channel->input);
        size_t length = (size_t)wire_get_below(&body, CHANNEL_MAX_BODY);
        enum control_type type = wire_get_u32(&body);
        if (length > body.left)
            break;
        body.left = length;
        buffer_consume(&channel->input, HEADER + length); /* The bytes stay where they are. */
        if (!body.failed)
            take_frame(channel, type, &body);
        if (body.failed && channel->is_open)
            lose(channel, "a malformed frame arrived");
    }
    if (channel->has_stream && channel->is_resumable &&
        channel->received - channel->reported >= ACKNOWLEDGE_EVERY) {
        queue_position(channel, CONTROL_RECEIVED, channel->reported = channel->received);
        flush(channel);
    }
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct channel *channel = CONTAINER_OF(watcher, struct channel, reader);
    ssize_t count = channel->cipher ? cipher_read(channel->cipher, &channel->input, watcher->fd)
                                    : buffer_read(&channel->input, watcher->fd, READ_SIZE);
    if (count == -EBADMSG) {
        lose(channel, "data on the connection was altered on its way");
        return;
    }
    channel->has_heard |= count > 0;
    channel->found_marker = channel->found_marker || skip_to_marker(channel);
    deliver(channel);
    if (count <= 0 && count != -EAGAIN && channel->has_stream)
        end_stream(channel, count == 0 || count == -ECONNRESET ? NULL : strerror((int)-count));
    if (!buffer_length(&channel->input)) /* The head has thousands of idle channels. */
        buffer_free(&channel->input);
}

static void flush(struct channel *channel)
{
    struct cipher *cipher = channel->cipher;
    ssize_t count = !channel->has_stream ? -EPIPE
                    : cipher ? cipher_write(cipher, &channel->output, channel->writer.fd)
                             : buffer_write(&channel->output, channel->writer.fd);
    /* A failure is left for the reader to report, after the frames that arrived before it. */
    if (count < 0 && count != -EAGAIN)
        buffer_clear(&channel->output);
    if (!buffer_length(&channel->output))
        buffer_free(&channel->output);
    if (channel->has_stream && (buffer_length(&channel->output) || may_send_piece(channel) ||
                                (cipher && cipher_has_unwritten(cipher))))
        ev_io_start(EV_DEFAULT, &channel->writer);
    else
        ev_io_stop(EV_DEFAULT, &channel->writer);
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct channel *channel = CONTAINER_OF(watcher, struct channel, writer);
    if (may_send_piece(channel) && !buffer_length(&channel->output) &&
        !channel->send_piece(channel->stream_context))
        channel->send_piece = NULL;
    flush(channel);
}

static void start_stream(struct channel *channel, int in, int out, struct cipher *cipher)
{
    channel->is_open = channel->has_stream = true;
    channel->cipher = cipher;
    channel->found_marker = channel->sent_marker = channel->is_shared = false;
    buffer_clear(&channel->input);
    buffer_clear(&channel->output);
    ev_io_init(&channel->reader, on_readable, in, EV_READ);
    ev_io_init(&channel->writer, on_writable, out, EV_WRITE);
    ev_io_start(EV_DEFAULT, &channel->reader);
}

static void stop_stream(struct channel *channel)
{
    channel->has_stream = false;
    channel->cipher = NULL;
    ev_io_stop(EV_DEFAULT, &channel->reader);
    ev_io_stop(EV_DEFAULT, &channel->writer);
}

int channel_open(struct channel *channel, int in, int out, struct cipher *cipher)
{
    int rc;
    if ((rc = fd_set_nonblocking(in)) < 0 || (rc = fd_set_nonblocking(out)) < 0)
        return rc;
    start_stream(channel, in, out, cipher);
    return 0;
}

void channel_drop_stream(struct channel *channel)
{
    if (!channel->has_stream)
        return;
    cipher_destroy(channel->cipher);
    stop_stream(channel);
    if (channel->is_shared)
        (void)shutdown(channel->reader.fd, SHUT_RDWR); /* The other end may have gone already. */
    close(channel->reader.fd);
    if (channel->writer.fd != channel->reader.fd)
        close(channel->writer.fd);
}

/* An agent that misses the goodbye ends at its timeout. */
void channel_close(struct channel *channel)
{
    if (channel->has_stream && channel->is_shared && channel->is_resumable)
        (void)channel_write_goodbye(channel->writer.fd);
    channel_drop_stream(channel);
    channel->is_open = channel->is_resumable = false;
    channel->send_piece = NULL;
    all_unacknowledged -= excess(channel);
    buffer_free(&channel->unacknowledged);
}

void channel_free(struct channel *channel)
{
    channel_close(channel);
    buffer_free(&channel->input);
    buffer_free(&channel->output);
}

static void send_unacknowledged(struct channel *channel)
{
    const struct buffer *frames = &channel->unacknowledged;
    queue_position(channel, CONTROL_RESUME, channel->acknowledged);
    buffer_append(&channel->output, buffer_bytes(frames), buffer_length(frames));
    queue_position(channel, CONTROL_RECEIVED, channel->reported = channel->received);
    channel->has_heard = true;
    flush(channel);
}

void channel_resume(struct channel *channel, int socket)
{
    ASSERT(channel->is_resumable);
    channel_drop_stream(channel);
    start_stream(channel, socket, socket, NULL);
    send_unacknowledged(channel);
}

void channel_take_over(struct channel *channel, struct channel *from, struct wire_reader *body)
{
    ASSERT(channel->is_resumable);
    on_resume(channel, body);
    if (body->failed)
        return;
    channel->is_shared = false;
    channel_drop_stream(channel);
    start_stream(channel, from->reader.fd, from->writer.fd, from->cipher);
    channel->found_marker = channel->sent_marker = true;
    channel->is_shared = from->is_shared;
    buffer_append(&channel->input, buffer_bytes(&from->input), buffer_length(&from->input));
    stop_stream(from);
    channel_close(from);
    send_unacknowledged(channel);
    ev_feed_event(EV_DEFAULT, &channel->reader, EV_READ); /* for the frames that came with it */
}

bool channel_write_goodbye(int socket)
{
    char frame[HEADER + sizeof CHANNEL_GOODBYE_BODY] = { sizeof CHANNEL_GOODBYE_BODY,
                                                         [HEADER / 2] = CONTROL_GOODBYE };
    memcpy(frame + HEADER, CHANNEL_GOODBYE_BODY, sizeof CHANNEL_GOODBYE_BODY);
    return send(socket, frame, sizeof frame, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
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
    fill_in_length(channel);
    if (channel->is_resumable) {
        size_t length = buffer_length(&channel->output) - channel->frame_start;
        all_unacknowledged -= excess(channel);
        buffer_append(&channel->unacknowledged,
                      buffer_bytes(&channel->output) + channel->frame_start, length);
        all_unacknowledged += excess(channel);
    }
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
    if (channel->has_stream)
        ev_io_start(EV_DEFAULT, &channel->writer);
}
