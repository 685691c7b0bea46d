/* help.h - what mpirun says about its options. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "common/message.h"

void help_print(FILE *out, bool all);
/* Describes an unknown option, with the nearest known one. Returns -EINVAL. */
int help_suggest(const char *spelling, struct cause *cause);
