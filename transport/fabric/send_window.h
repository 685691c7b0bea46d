/* send_window.h - bounds the frames that a fabric's library has yet to send, and holds their
 * copies.
 *
 * A frame is copied and handed to the library, and counts against the window until its completion.
 * Several in flight to one peer hide the time that a completion takes, which on EFA is a round
 * trip. Each link may have SEND_WINDOW_PER_LINK bytes of buffers in flight, and all links together
 * SEND_WINDOW_IN_ALL. Beyond that a link may still have one, so peers that do not read stall no
 * other.
 */
#pragma once

#include "common/list.h"
#include "transport/transport.h"

enum {
    /* With its sequence header, such a frame is the longest that EFA sends without waiting for the
     * receiver. Only an eager message can be longer. */
    SEND_WINDOW_MAX_PAYLOAD = 65504,
    SEND_WINDOW_SHORT_PAYLOAD =
        8 << 10, /* a buffer has room for this, or for TRANSPORT_MAX_FRAME */
    SEND_WINDOW_PER_LINK = 1 << 20,
    SEND_WINDOW_IN_ALL = 4 << 20,
};

/* All zeros, apart from `overhead`, is an empty window. */
struct send_window {
    size_t overhead;      /* the fabric's own bytes in each buffer, before the payload */
    size_t in_flight;     /* bytes, over all links */
    struct list spare[2]; /* short buffers and long ones, kept for reuse */
};

/* Returns a buffer with room for the overhead and `length` bytes, or NULL if the window is full.
 * `link_in_flight` is the link's count of bytes, which starts at 0. */
void *send_window_take(struct send_window *window, size_t *link_in_flight, size_t length);
/* Takes back a buffer that was taken with the same arguments. */
void send_window_return(struct send_window *window, size_t *link_in_flight, size_t length,
                        void *buffer);
/* Frees the spare buffers. The caller gives any that are still in flight to `free`. */
void send_window_free(struct send_window *window);
