/* variables.h - builds lists of the environment variables that a user names for the ranks.
 * Each item is NAME=VALUE, and a later item overrides an earlier one. Functions return 0 or
 * -EINVAL. */
#pragma once

#include "common/message.h"
#include "common/text.h"

/* Adds a variable with this value. */
int variables_set(struct strings *list, const char *name, const char *value, struct cause *cause);
/* Adds NAME=VALUE, or copies NAME or every PREFIX* from this process's environment. A name that is
 * not set is no error, since tools that call mpirun name variables that their shell has dropped. */
int variables_add(struct strings *list, const char *text, struct cause *cause);
/* Does the same for each of `items`, but puts them first, so that the others override them. */
int variables_add_defaults(struct strings *list, const char *items, const char *separators,
                           struct cause *cause);
