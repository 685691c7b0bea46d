/* channel.h - frames between the head and an agent, over any pair of descriptors.
 * A frame is a length, a type and a body. Sending never blocks. Each end first sends a marker, and
 * skips whatever precedes the other's, such as the chatter of a shell's start-up files. */
#pragma once

#include <ev.h>

#include "common/wire.h"
#include "launcher/control/control.h"

enum { CHANNEL_MAX_BODY = 64 << 20 };

/* The head sends this byte at once, so that an agent can tell whether its stdin leads there. */
enum { CHANNEL_PROBE = 0x02 };

struct channel {
    /* Either may close the channel. A frame whose reader is left failed is malformed. */
    void (*on_frame)(struct channel *channel, enum control_type type, struct wire_reader *body);
    /* The channel is closed by now. `why` is NULL if the other end closed it. */
    void (*on_lost)(struct channel *channel, const char *why);

    bool is_open, found_marker, sent_marker;
    bool has_heard; /* set whenever bytes arrive, for someone else to clear */
    ev_io reader, writer;
    struct buffer input, output;
    size_t frame_start; /* in `output`, of the frame being built */
};

/* Set the callbacks first. The channel owns the descriptors, which may be one and the same.
 * Returns 0 or -errno. */
int channel_open(struct channel *channel, int in, int out);
void channel_close(struct channel *channel);
/* Frees the buffers. Do not call it from a callback. */
void channel_free(struct channel *channel);

/* Append the body to the result, then call channel_end. On a closed channel the frame is dropped.
 */
struct buffer *channel_begin(struct channel *channel, enum control_type type);
void channel_end(struct channel *channel);
void channel_send(struct channel *channel, enum control_type type, const void *body, size_t length);
