#include "common/fatal.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "common/util.h"

enum {
    /* A thread that holds a FILE for longer than this is taken to be stuck. */
    LOCK_WAIT_MS = 200,
    /* After this the launcher is told, although some output is still blocked. Muster's agent then
     * reads this rank's output even if nothing is reading mpirun's. */
    NOTIFY_AFTER_MS = 500,
    FLUSH_LIMIT_MS = 2000,
    /* A timer ticks each second, in case a call blocks. The first tick tells the launcher. */
    LAST_TICK = 4,
};

/* A process ends only once. */
static fatal_notifier *_Atomic notifier;
static atomic_int exit_code;

void fatal_set_notifier(fatal_notifier *function)
{
    notifier = function;
}

static void notify(void)
{
    fatal_notifier *function = atomic_exchange(&notifier, NULL);
    if (function)
        function(exit_code);
}

/* A fault means that the program has damaged stdio's state. It must not replace the exit status. */
static void on_signal(int number)
{
    static atomic_int ticks;
    int error = errno;
    bool is_last = number != SIGALRM || ++ticks >= LAST_TICK;
    notify();
    if (is_last)
        _exit(fatal_exit_status(exit_code));
    errno = error;
}

/* These calls fail only for invalid arguments. Unlike timer_create, setitimer needs no memory and
 * is not subject to RLIMIT_SIGPENDING. */
static void take_over_signals(sigset_t *blocked)
{
    static const int taken[] = { SIGALRM, SIGSEGV, SIGBUS, SIGABRT };
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART | SA_NODEFER };
    for (size_t i = 0; i < COUNT_OF(taken); i++) {
        (void)sigaction(taken[i], &action, NULL);
        sigdelset(blocked, taken[i]);
    }
    (void)signal(SIGTERM, SIG_IGN); /* it is the launcher's answer to `notify` */
    (void)setitimer(ITIMER_REAL, &(struct itimerval){ { 1, 0 }, { 1, 0 } }, NULL);
    (void)pthread_sigmask(SIG_SETMASK, blocked, NULL);
}

/* A FILE with no descriptor, or one whose writes will fail, does not count as full. */
static bool is_full(int fd)
{
    return fd >= 0 && poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0) == 0;
}

/* Returns false if it must be tried again. The lock is kept, so that no thread adds more. */
static bool try_flush(FILE *stream, bool ignores_lock)
{
    if (!__fpending(stream))
        return true;
    if (is_full(fileno(stream)) || (ftrylockfile(stream) != 0 && !ignores_lock))
        return false;
    (void)fflush_unlocked(stream); /* there is nowhere to report a failure */
    return true;
}

#ifdef __GLIBC__
/* glibc exports this but no longer declares it. It returns the first of all open streams. */
FILE *first_stream(void) __asm__("_IO_iter_begin");

/* fflush(NULL) would lock every stream in turn, even one that a thread is blocked in reading. A
 * long write to a pipe may block although the pipe is not full, so such writes come last. */
static bool try_flush_all(bool ignores_locks)
{
    for (FILE *stream = first_stream(); stream; stream = stream->_chain)
        if (__fpending(stream) <= PIPE_BUF || lseek(fileno(stream), 0, SEEK_CUR) >= 0)
            try_flush(stream, ignores_locks);
    bool is_done = true;
    for (FILE *stream = first_stream(); stream; stream = stream->_chain)
        is_done &= try_flush(stream, ignores_locks);
    return is_done;
}
#else
/* Other C libraries do not list their streams, so only the timer ends a wait for one of those. */
static bool try_flush_all(bool ignores_locks)
{
    if (!try_flush(stdout, ignores_locks) || !try_flush(stderr, ignores_locks))
        return false;
    (void)fflush(NULL);
    return true;
}
#endif

/* Returns what is left of the line, or NULL. */
static const char *try_write(const char *line)
{
    if (!line || is_full(STDERR_FILENO))
        return line;
    ssize_t count = write(STDERR_FILENO, line, strlen(line));
    if (count < 0)
        return errno == EAGAIN ? line : NULL;
    return line[count] ? line + count : NULL;
}

void fatal_exit(int code, const char *line)
{
    static atomic_flag has_begun = ATOMIC_FLAG_INIT;
    /* No handler of the program's may run here from now on, and a write must not raise SIGPIPE. */
    sigset_t blocked;
    sigfillset(&blocked);
    (void)pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    bool is_first = !atomic_flag_test_and_set(&has_begun);
    if (is_first)
        exit_code = code;
    take_over_signals(&blocked);
    if (!is_first)
        for (;;)
            pause();
    for (int64_t start = now_ns();;) {
        int64_t waited = (now_ns() - start) / NS_PER_MS;
        line = try_write(line);
        if ((try_flush_all(waited >= LOCK_WAIT_MS) && !line) || waited >= FLUSH_LIMIT_MS)
            break;
        if (waited >= NOTIFY_AFTER_MS)
            notify();
        (void)poll(NULL, 0, 1);
    }
    notify();
    _exit(fatal_exit_status(code));
}
