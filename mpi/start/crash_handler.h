/* crash_handler.h - notes the stack of a thread that crashes, and then lets the process die as it
 * would have, with the same status and core file.
 *
 * The heap may be damaged or locked, so the handler only collects addresses, with GCC's unwinder.
 * That is linked statically, and so needs no loading. The agent finds the names and lines. */
#pragma once

#include "common/stack.h"

/* Handles those of SIGSEGV, SIGBUS, SIGFPE, SIGILL and SIGABRT that have their default action,
 * unless the setting `backtrace` is off. Without a record, a stack is printed on stderr. Only the
 * first call does anything, and only its thread gets a stack on which to report an overflow. */
void crash_handler_install(struct crash_record *record);
