/* signal_guard.h - starts a library that would take over signal handlers, and gives them back. */
#pragma once

#include "common/message.h"

/* `defaults` are pairs of a variable's name and a value for it, if it has none, and end with NULL.
 * Returns what `start` does. */
int signal_guard_run(const char *const *defaults, int (*start)(struct cause *cause),
                     struct cause *cause);
