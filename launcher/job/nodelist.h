/* nodelist.h - expands the two compressed lists that Slurm puts in its variables. */
#pragma once

#include "common/strings.h"

/* Adds the names of a list such as "login,rack[1-2]n[08-10,15]". Returns false if the list is
 * malformed or empty, or if `out` would get more than `most` names. */
bool nodelist_expand(const char *list, size_t most, struct strings *out);
/* Reads a list such as "4(x2),1", which means 4, 4 and 1, and stores up to `most` of its numbers.
 * Returns how many it has, or -1 if it is malformed. */
long nodelist_expand_counts(const char *list, int most, int *out);
