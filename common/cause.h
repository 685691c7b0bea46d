/* cause.h - why something failed, in words for the user.
 * The code that knows the cause writes it, and the caller that knows the context reports it. */
#pragma once

#include "common/util.h"

struct cause {
    char text[512];
};

/* Fills in `cause` and returns `result`. */
int cause_set(struct cause *cause, int result, const char *format, ...) PRINTF_LIKE(3) COLD;
/* Fills in `cause` as "WHAT: description of errno" and returns -errno. */
int cause_from_errno(struct cause *cause, const char *what) COLD;
