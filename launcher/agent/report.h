/* report.h - tells the head how a rank has ended. */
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
