/* channel.h - frames between the head and an agent, over any pair of descriptors.
 *
 * A frame is the length of its body, its type (control.h), and the body. Sending never blocks: what
 * cannot be written is queued. Each end first sends a marker, and skips whatever precedes the
 * other's, such as the output of a shell's start-up files.
 *
 * The descriptors are the channel's stream. A resumable channel outlasts its stream: each end keeps
 * the frames that it has sent until they are acknowledged, and sends them again on the next stream.
 * A frame's position is the count of bytes in the frames before it, by which the receiver skips
 * those that it has had. RESUME, RECEIVED and GOODBYE belong to one stream, and are not counted. */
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

/* A goodbye may follow half a frame, so it is also recognised by these last bytes of a stream. */
#define CHANNEL_GOODBYE_BODY "\0MUSTER\2"

struct cipher;

/* The owner sets the callbacks, and clears the rest. A closed channel may be opened again. */
struct channel {
    /* Gets each frame. It may close the channel, and leaves `body` failed if that is malformed. */
    void (*on_frame)(struct channel *channel, enum control_type type, struct wire_reader *body);
    /* Called once the stream has ended, unless by channel_close. `why` is NULL if the other end
     * closed it. A channel that could be resumed is still open. */
    void (*on_lost)(struct channel *channel, const char *why);
    /* Optional. Gets each line that precedes the other end's marker. */
    void (*on_line)(struct channel *channel, const char *line);

    bool is_open, has_stream, found_marker, sent_marker;
    bool had_goodbye;
    /* The owner may set this once the channel is open, if another process holds the socket too. The
     * socket is then shut down as it is closed, after a goodbye if the channel is resumable. */
    bool is_shared;
    bool has_heard; /* Set whenever bytes arrive, and cleared by the heartbeat. */
    ev_io reader, writer;
    struct cipher *cipher; /* or NULL */
    struct buffer input, output;
    size_t frame_start;                /* in `output`, of the frame being built */
    bool (*send_piece)(void *context); /* of channel_stream; or NULL */
    void *stream_context;

    bool is_resumable; /* The owners set this, at the same point between their frames. */
    struct buffer unacknowledged;
    int64_t acknowledged; /* the position of `unacknowledged` */
    int64_t received;     /* the position of the first frame that has not been delivered */
    int64_t reported;     /* in the last CONTROL_RECEIVED that was sent */
    int64_t arriving;     /* the position of the next frame on the stream */
};

/* Returns 0 or -errno. On success the channel owns the descriptors, which may be the same one, and
 * the cipher (cipher.h), which may be NULL. */
int channel_open(struct channel *channel, int in, int out, struct cipher *cipher);
/* Closes the descriptors, if they are open. Frames that are still queued are dropped. */
void channel_close(struct channel *channel);
/* Closes the channel and frees its buffers. Do not call it from one of its callbacks. */
void channel_free(struct channel *channel);

/* Closes the descriptors of a resumable channel, which stays open. */
void channel_drop_stream(struct channel *channel);
/* Goes on over a nonblocking socket, in place of any stream that it has. */
void channel_resume(struct channel *channel, int socket);
/* The same over the stream of `from`, which is closed. Call it from the on_frame of `from`, with
 * the body of CONTROL_RESUME. The old stream is not shut down. */
void channel_take_over(struct channel *channel, struct channel *from, struct wire_reader *body);
/* Writes CONTROL_GOODBYE to a socket without blocking. Returns false if there is no room for it. */
bool channel_write_goodbye(int socket);

/* Starts a frame. Append its body to the result, and then call channel_end. On a closed channel the
 * frame is dropped. */
struct buffer *channel_begin(struct channel *channel, enum control_type type);
void channel_end(struct channel *channel);
/* Sends a frame whose body is at hand. */
void channel_send(struct channel *channel, enum control_type type, const void *body, size_t length);
/* Sends bytes that are no frame, for whatever reads before an agent does. */
void channel_send_raw(struct channel *channel, const void *bytes, size_t length);
/* Calls `send_piece` whenever nothing is queued and little is unacknowledged, until it returns
 * false or the channel closes. */
void channel_stream(struct channel *channel, bool (*send_piece)(void *context), void *context);
/* Whether all the process's channels together have so much unacknowledged that a long frame had
 * better wait. That passes as the other ends read. */
bool channel_budget_is_spent(void);
