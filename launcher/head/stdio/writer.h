/* writer.h - writes the job's output without blocking the event loop.
 * stdout and stderr are shared with other processes and cannot be made nonblocking, so a thread
 * does the writing. It starts with the first output. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `on_progress` runs in the event loop after some of the backlog has been written. `error` is the
 * errno of the first failed write, or 0. */
void writer_open(void (*on_progress)(int error));
void writer_write(int fd, const void *bytes, size_t length);
/* The bytes that are not yet written. */
size_t writer_backlog(void);
/* Whether the reader keeps up, so that agents may send more. */
bool writer_has_room(void);
