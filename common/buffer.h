/* buffer.h - a growing queue of bytes. All zeros is an empty buffer. */
#pragma once

#include <sys/types.h>

#include "common/util.h"

struct buffer {
    char *memory;
    size_t start, end, capacity;
};

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Never NULL. Valid until the buffer next grows. */
static inline char *buffer_bytes(const struct buffer *buffer)
{
    static char nothing[1];
    return buffer->memory ? buffer->memory + buffer->start : nothing;
}

/* Returns room for `length` more bytes; buffer_commit adds those that were filled. */
char *buffer_reserve(struct buffer *buffer, size_t length);
void buffer_commit(struct buffer *buffer, size_t length);
void buffer_append(struct buffer *buffer, const void *data, size_t length);
/* Appends text. A NUL follows it but is not counted. */
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_consume(struct buffer *buffer, size_t length);
void buffer_clear(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* Consumes one whole line and returns it without its newline, or returns NULL. */
char *buffer_take_line(struct buffer *buffer);

/* One read that appends, and one write that consumes. They return a count, or -errno. */
ssize_t buffer_read(struct buffer *buffer, int fd, size_t max);
ssize_t buffer_write(struct buffer *buffer, int fd);
/* Appends a whole file, which may be a pipe. Returns 0, -EFBIG beyond `max` bytes, or -errno.
 * A NUL follows the contents but is not counted. */
int buffer_read_file(struct buffer *buffer, const char *path, size_t max);
