/* buffer.h - a growing queue of bytes: they are appended at the back and consumed from the front.
 * All zeros is an empty buffer. It grows through alloc.h, so appending cannot fail. */
#pragma once

#include <sys/types.h>

#include "common/util.h"

struct buffer {
    char *memory;
    size_t start, end; /* the offsets in `memory` between which the bytes lie */
    size_t capacity;
};

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Returns the first byte, and never NULL. The pointer is valid until more is reserved or appended.
 */
static inline char *buffer_bytes(const struct buffer *buffer)
{
    static char nothing[1];
    return buffer->memory ? buffer->memory + buffer->start : nothing;
}

/* Returns room for `length` more bytes, which the caller fills and then commits. */
char *buffer_reserve(struct buffer *buffer, size_t length);
/* Appends the first `length` bytes of the room that was last reserved. */
void buffer_commit(struct buffer *buffer, size_t length);
void buffer_append(struct buffer *buffer, const void *data, size_t length);
/* Appends text. A NUL follows it but is not counted. */
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* Drops `length` bytes from the front. The buffer must hold that many. */
void buffer_consume(struct buffer *buffer, size_t length);
/* Empties the buffer, and keeps its memory. */
void buffer_clear(struct buffer *buffer);
/* Frees the memory, and leaves an empty buffer that can be used again. */
void buffer_free(struct buffer *buffer);

/* Consumes one line and returns it without its newline, or returns NULL if no line is complete.
 * The text is valid until more is reserved or appended. */
char *buffer_take_line(struct buffer *buffer);

/* Calls read once, and appends what it got. Returns the count, which is 0 at the end, or -errno. */
ssize_t buffer_read(struct buffer *buffer, int fd, size_t max);
/* Calls write once, and consumes what was written. Returns the count, or -errno. */
ssize_t buffer_write(struct buffer *buffer, int fd);
/* Appends a whole file, which may be a pipe. Returns 0, -EFBIG if the buffer would hold more than
 * `max` bytes, or another -errno. A NUL follows the contents but is not counted. */
int buffer_read_file(struct buffer *buffer, const char *path, size_t max);
