/* writer.h - writes the job's output without blocking the event loop.
 *
 * stdout and stderr are shared with other processes and cannot be made nonblocking, so a thread
 * does the writing, in the order in which it was asked for. The thread starts with the first
 * output. Every function here, and the callback, runs in the event loop's thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Called after some of the backlog has been written. `error` is the errno of the first write that
 * has failed since the last call, or 0. */
typedef void writer_on_progress(void *owner, int error);

struct writer *writer_create(writer_on_progress *on_progress, void *owner);
/* A writer that is not idle may be blocked for ever, so it is left to end with the process.
 * Accepts NULL. */
void writer_destroy(struct writer *writer);

/* Copies the bytes. `fd` must stay open until the writer is idle. */
void writer_write(struct writer *writer, int fd, const void *bytes, size_t length);
/* Whether everything has been written, and any failure has been reported. */
bool writer_is_idle(struct writer *writer);
/* Whether the reader keeps up, so that agents may send more. */
bool writer_has_room(struct writer *writer);
