/* message.h - one-line messages for the user, on stderr. */
#pragma once

#include "common/cause.h"

/* Sets what each line starts with, such as "mpirun". */
void message_set_origin(const char *format, ...) PRINTF_LIKE(1);
/* Prints "ORIGIN: TEXT\n" in one write, so that lines from several processes do not mix. */
void message(const char *format, ...) PRINTF_LIKE(1) COLD;
/* Prints a message, and ends the process and its job with this code (fatal.h). Unlike `message`, it
 * does not wait for ever if stderr is a full pipe. */
_Noreturn void message_abort(int code, const char *format, ...) PRINTF_LIKE(2) COLD;
/* The same with the code 1. It is for failures that leave no way to go on. */
_Noreturn void message_fatal(const char *format, ...) PRINTF_LIKE(1) COLD;
