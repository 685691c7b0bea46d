/* writer.h - writes to mpirun's stdout and stderr without blocking the event loop.
 * Those descriptors are shared with other processes and cannot be made nonblocking, so a thread
 * does the writing. It starts with the first output. */
#pragma once

#include <stddef.h>

/* `on_progress` runs in the event loop after some of the backlog has been written. `error` is the
 * errno of a failed write, or 0; what follows for that descriptor is discarded. */
void writer_open(void (*on_progress)(int error));
void writer_write(int fd, const void *bytes, size_t length);
/* The bytes that are not yet written. */
size_t writer_backlog(void);
