/* hints.h - the info hints that a communicator, window, file or session keeps and reports.
 * A hint that the standard does not define for that kind of object is ignored. */
#pragma once

#include "mpi/core/info.h"

/* `given` may be NULL. */
int hints_set(void *owner, const struct info *given);
/* Sets a hint of the library's own choosing, which hints_get then reports. */
void hints_record(void *owner, const char *key, const char *value);
int hints_get(void *owner, struct info **out);
