/* help.h - prints --help, and suggests a spelling for an unknown option or setting. All
 * come from the tables of those. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "common/message.h"

/* Prints the common options, or all of them. */
void help_print(FILE *out, bool all);
/* Describes an unknown option, with the nearest known one. Returns -EINVAL. */
int help_suggest(const char *spelling, struct cause *cause);
/* Warns if an MCA name is not one of Muster's, but is so near to one that it looks mistyped. */
void help_suggest_setting(const char *name);
