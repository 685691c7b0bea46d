/* hints.h - the hints that an object keeps, and reports. Any that the standard does not define for
 * its kind is ignored. */
#pragma once

#include "mpi/core/info.h"

/* `given` may be NULL. */
int hints_set(void *owner, const struct info *given);
/* Records a fact about the object, for hints_get. */
void hints_record(void *owner, const char *key, const char *value);
int hints_get(void *owner, struct info **out);
