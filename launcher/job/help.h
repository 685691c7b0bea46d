/* help.h - prints --help, and suggests a spelling for an unknown option. Both come from the
 * table of options. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "common/message.h"

/* Prints the common options, or all of them. */
void help_print(FILE *out, bool all);
/* Describes an unknown option, with the nearest known one. Returns -EINVAL. */
int help_suggest(const char *spelling, struct cause *cause);
