/* channel.h - frames between the head and an agent, over any pair of descriptors.
 *
 * A frame is the length of its body, its type (control.h), and the body. Sending never blocks: what
 * cannot be written is queued. Each end first sends a marker, and skips whatever precedes the
 * other's, such as the output of a shell's start-up files. */
#pragma once

#include <ev.h>

#include "common/wire.h"
#include "launcher/control/control.h"

enum {
    CHANNEL_MAX_BODY = 64 << 20,
    CHANNEL_PIECE = 64 << 10, /* how much a stream should send at a time */
};

/* What the head writes to an agent that could also connect back: at once, the first of these and a
 * secret in hexadecimal; and the second when it sees that the agent's stdout works. */
enum { CHANNEL_SECRET = 0x01, CHANNEL_PROBE = 0x02 };

struct cipher;

/* The owner sets the callbacks, and clears the rest. A closed channel may be opened again. */
struct channel {
    /* Gets each frame. It may close the channel, and leaves `body` failed if that is malformed. */
    void (*on_frame)(struct channel *channel, enum control_type type, struct wire_reader *body);
    /* Called once the channel has closed, unless by channel_close. `why` is NULL if the other end
     * closed it. */
    void (*on_lost)(struct channel *channel, const char *why);
    /* Optional. Gets each line that precedes the other end's marker. */
    void (*on_line)(struct channel *channel, const char *line);

    bool is_open, found_marker, sent_marker;
    bool has_heard; /* Set whenever bytes arrive, and cleared by the heartbeat. */
    ev_io reader, writer;
    struct cipher *cipher; /* or NULL */
    struct buffer input, output;
    size_t frame_start;                /* in `output`, of the frame being built */
    bool (*send_piece)(void *context); /* of channel_stream; or NULL */
    void *stream_context;
};

/* Returns 0 or -errno. On success the channel owns the descriptors, which may be the same one, and
 * the cipher (cipher.h), which may be NULL. */
int channel_open(struct channel *channel, int in, int out, struct cipher *cipher);
/* Closes the descriptors, if they are open. Frames that are still queued are dropped. */
void channel_close(struct channel *channel);
/* Closes the channel and frees its buffers. Do not call it from one of its callbacks. */
void channel_free(struct channel *channel);

/* Starts a frame. Append its body to the result, and then call channel_end. On a closed channel the
 * frame is dropped. */
struct buffer *channel_begin(struct channel *channel, enum control_type type);
void channel_end(struct channel *channel);
/* Sends a frame whose body is at hand. */
void channel_send(struct channel *channel, enum control_type type, const void *body, size_t length);
/* Sends bytes that are no frame, for whatever reads before an agent does. */
void channel_send_raw(struct channel *channel, const void *bytes, size_t length);
/* Calls `send_piece` whenever nothing is queued, until it returns false or the channel closes. */
void channel_stream(struct channel *channel, bool (*send_piece)(void *context), void *context);
