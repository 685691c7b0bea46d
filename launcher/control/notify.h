/* notify.h - how an agent tells the head of a rank's end, a failure or a warning. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "launcher/control/channel.h"
#include "launcher/control/ending.h"

static inline void notify_ending_in_full(struct channel *head, struct ending ending)
{
    ending.at = now_ns();
    ending_encode(&ending, channel_begin(head, CONTROL_RANK_ENDED));
    channel_end(head);
}

static inline void notify_ending(struct channel *head, int rank, enum rank_ending kind, int number)
{
    notify_ending_in_full(head, (struct ending){ .rank = rank, .kind = kind, .number = number });
}

/* The head prints "cannot WHAT on HOST: WHY". */
static inline void notify_cannot_start(struct channel *head, int status, const char *what,
                                       const char *why)
{
    struct buffer *frame = channel_begin(head, CONTROL_CANNOT_START);
    wire_put_u32(frame, (uint32_t)status);
    wire_put_text(frame, what);
    wire_put_text(frame, why);
    channel_end(head);
}

/* The head prints "warning: a rank asked WHAT, which is not supported", unless it has already. */
static inline void notify_refusal(struct channel *head, const char *what)
{
    wire_put_text(channel_begin(head, CONTROL_REFUSAL), what);
    channel_end(head);
}

/* The head prints "warning: on HOST, TEXT". */
PRINTF_LIKE(2)
static inline void notify_warning(struct channel *head, const char *format, ...)
{
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    wire_put_text(channel_begin(head, CONTROL_WARNING), text);
    channel_end(head);
}
