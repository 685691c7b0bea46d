#include "common/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/message.h"

char *buffer_reserve(struct buffer *buffer, size_t length)
{
    if (buffer->memory && buffer->capacity - buffer->end >= length)
        return buffer->memory + buffer->end;
    size_t held = buffer_length(buffer);
    if (buffer->memory && buffer->start) {
        memmove(buffer->memory, buffer->memory + buffer->start, held);
        buffer->start = 0;
        buffer->end = held;
    }
    /* Leave as much room as the buffer holds, so that each byte is moved only a few times. */
    if (!buffer->memory || buffer->capacity < 2 * held + length) {
        buffer->capacity = round_up(2 * held + length, 256);
        buffer->memory = alloc_resize(buffer->memory, buffer->capacity, 1);
    }
    return buffer->memory + buffer->end;
}

void buffer_commit(struct buffer *buffer, size_t length)
{
    ASSERT(length <= buffer->capacity - buffer->end);
    buffer->end += length;
}

void buffer_append(struct buffer *buffer, const void *data, size_t length)
{
    if (length)
        memcpy(buffer_reserve(buffer, length), data, length);
    buffer_commit(buffer, length);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length < 0)
        message_fatal("cannot format text: %s", strerror(errno));
    va_start(args, format);
    vsnprintf(buffer_reserve(buffer, (size_t)length + 1), (size_t)length + 1, format, args);
    va_end(args);
    buffer_commit(buffer, (size_t)length);
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    ASSERT(length <= buffer_length(buffer));
    buffer->start += length;
    if (buffer->start == buffer->end)
        buffer_clear(buffer);
}

void buffer_clear(struct buffer *buffer)
{
    buffer->start = buffer->end = 0;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){ 0 };
}

char *buffer_take_line(struct buffer *buffer)
{
    char *line = buffer_bytes(buffer);
    char *newline = memchr(line, '\n', buffer_length(buffer));
    if (!newline)
        return NULL;
    *newline = '\0';
    buffer_consume(buffer, (size_t)(newline - line) + 1);
    return line;
}

ssize_t buffer_read(struct buffer *buffer, int fd, size_t max)
{
    ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(buffer, max), max));
    if (count < 0)
        return -errno;
    buffer_commit(buffer, (size_t)count);
    return count;
}

ssize_t buffer_write(struct buffer *buffer, int fd)
{
    ssize_t count = TEMP_FAILURE_RETRY(write(fd, buffer_bytes(buffer), buffer_length(buffer)));
    if (count < 0)
        return -errno;
    buffer_consume(buffer, (size_t)count);
    return count;
}

int buffer_read_file(struct buffer *buffer, const char *path, size_t max)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    ssize_t count;
    do
        count = buffer_read(buffer, fd, 16384);
    while (count > 0 && buffer_length(buffer) <= max);
    close(fd);
    *buffer_reserve(buffer, 1) = '\0';
    return count > 0 ? -EFBIG : (int)count;
}
