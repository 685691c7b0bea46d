/* report.h - tells the head how a rank has ended, or why it did not begin. */
#pragma once

#include "launcher/channel.h"

static inline void report_ending(struct channel *head, int rank, enum rank_ending ending,
                                 int number)
{
    struct buffer *frame = channel_begin(head, FRAME_RANK_ENDED);
    wire_put_u32(frame, (uint32_t)rank);
    wire_put_u32(frame, ending);
    wire_put_u32(frame, (uint32_t)number);
    channel_end(head);
}

/* The head prints "cannot WHAT on HOST: WHY". */
static inline void report_cannot_start(struct channel *head, int status, const char *what,
                                       const char *why)
{
    struct buffer *frame = channel_begin(head, FRAME_CANNOT_START);
    wire_put_u32(frame, (uint32_t)status);
    wire_put_text(frame, what);
    wire_put_text(frame, why);
    channel_end(head);
}
