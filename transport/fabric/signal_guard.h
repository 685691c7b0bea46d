/* signal_guard.h - starts a library without letting it keep the program's signals.
 * UCX, and some libraries that libfabric loads, install their own handlers as they start. Variables
 * ask them not to, and in case one still does, the program's handlers are put back afterwards. */
#pragma once

#include "common/message.h"

/* Sets the variables that are not set already, calls `start` with `context`, and restores the
 * signal handlers. `defaults` holds a name and a value for each variable, and ends with a NULL
 * name. Returns what `start` does, or -errno if it could not be called. */
int signal_guard_run(const char *const *defaults, int (*start)(void *context, struct cause *cause),
                     void *context, struct cause *cause);
