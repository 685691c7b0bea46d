/* variables.h - the variables that a user names for the ranks. */
#pragma once

#include "common/message.h"
#include "common/text.h"

/* These add NAME=VALUE to a list, and return 0 or -EINVAL. */
int variables_set(struct strings *list, const char *name, const char *value, struct cause *cause);
/* Takes NAME=VALUE, or NAME or PREFIX* for this process's own. An unset name adds nothing, since
 * callers name variables that their shell then drops. */
int variables_add(struct strings *list, const char *text, struct cause *cause);
/* The same for each item of a list, but they go first, so that what is there outranks them. */
int variables_add_defaults(struct strings *list, const char *items, const char *separators,
                           struct cause *cause);
