/* fatal.h - ends the process, and with it the job, from any state.
 *
 * The caller may be a signal handler that has interrupted malloc or stdio, another thread may hold
 * a FILE, and an output pipe may be full. So this allocates nothing, waits for no lock, and has a
 * time limit of a few seconds. Within that it flushes all the output that it can, since what a
 * program printed last usually says why it failed. */
#pragma once

/* Tells the launcher that the job has failed. It is called at most once, and perhaps from a signal
 * handler: after the output is flushed, or sooner if that is blocked. */
typedef void fatal_notifier(int code);
void fatal_set_notifier(fatal_notifier *function);

/* Writes `line` to stderr unless it is NULL, flushes every FILE, calls the notifier, and exits with
 * fatal_exit_status(code). If several threads call it, the first decides. */
_Noreturn void fatal_exit(int code, const char *line);

/* An exit status has eight bits, and a code such as 256 must not read as success. */
static inline int fatal_exit_status(int code)
{
    return code & 0xff ? code & 0xff : code != 0;
}
