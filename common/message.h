/* message.h - one-line messages for the user, on stderr, and the causes that go into them. */
#pragma once

#include "common/util.h"

/* Sets what each line starts with, such as "mpirun". */
void message_set_origin(const char *format, ...) PRINTF_LIKE(1);
/* Prints "ORIGIN: TEXT\n" in one write, so that lines from several processes do not mix. */
void message(const char *format, ...) PRINTF_LIKE(1) COLD;
/* Prints a message and exits with status 1. It is for failures that leave no way to go on. */
_Noreturn void message_fatal(const char *format, ...) PRINTF_LIKE(1) COLD;

/* Why something failed, written by the code that knows the cause for the code that reports it. */
struct cause {
    char text[512];
};

/* Fills in `cause` and returns `result`. */
int cause_set(struct cause *cause, int result, const char *format, ...) PRINTF_LIKE(3) COLD;
/* Fills in `cause` as "WHAT: description of errno" and returns -errno. */
int cause_from_errno(struct cause *cause, const char *what) COLD;
