#include "launcher/head/head.h"

#include <ev.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/head/service/trace_file.h"
#include "launcher/head/universe.h"
#include "launcher/os/status.h"

static const int handled[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP };

enum { SLURM_HEAD_START_US = 500000 };

struct head {
    struct universe *universe; /* that of the attempt that is running; or NULL */
    struct writer *writer;     /* NULL until the event loop exists */
    bool has_lost_output;
    ev_signal signals[COUNT_OF(handled)];
    ev_prepare before_waiting;
};

/* Stops the whole job, as Ctrl-Z would stop one process, and returns when it is continued. */
static void suspend(struct head *head, ev_signal *watcher)
{
    universe_suspend(head->universe);
    ev_signal_stop(EV_DEFAULT, watcher);
    (void)raise(SIGTSTP); /* It is ignored if there is no shell that could continue the process. */
    ev_signal_start(EV_DEFAULT, watcher);
    universe_resume(head->universe);
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    struct head *head = watcher->data;
    int signal = watcher->signum;
    /* Slurm signals all of a job's processes, one node after another. An agent that sees that first
     * does not repeat the signal, which could interrupt a checkpoint. */
    if (getenv("SLURM_TASK_PID") && (signal == SIGTERM || signal == SIGUSR1 || signal == SIGUSR2))
        (void)usleep(SLURM_HEAD_START_US); /* Another signal only shortens it. */
    if (signal == SIGTSTP)
        suspend(head, watcher);
    else
        universe_take_signal(head->universe, signal);
}

static bool is_ignored(int signal)
{
    struct sigaction inherited;
    return sigaction(signal, NULL, &inherited) == 0 && inherited.sa_handler == SIG_IGN;
}

static void handle_signals(struct head *head)
{
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        if ((handled[i] == SIGHUP || handled[i] == SIGTSTP) && is_ignored(handled[i]))
            continue; /* as under nohup */
        ev_signal_init(&head->signals[i], on_signal, handled[i]);
        head->signals[i].data = head;
        ev_signal_start(EV_DEFAULT, &head->signals[i]);
    }
    /* In the background, reading the terminal must fail (stdio/input.c) and not stop mpirun. */
    (void)signal(SIGTTIN, SIG_IGN);
}

static void on_written(void *owner, int error)
{
    struct head *head = owner;
    universe_note_written(head->universe, error);
}

static void before_waiting(struct ev_loop *loop, ev_prepare *watcher, int events)
{
    struct head *head = CONTAINER_OF(watcher, struct head, before_waiting);
    /* Only someone who has asked mpirun to stop would rather lose output than wait for it. */
    if (universe_advance(head->universe) &&
        (writer_is_idle(head->writer) || universe_has_given_up(head->universe)))
        ev_break(loop, EVBREAK_ALL);
}

/* The loop is made as late as this so that the first attempt can fork its local agent. */
static void create_loop(struct head *head)
{
    if (!ev_default_loop(EVFLAG_NOENV))
        message_fatal("cannot create an event loop");
    handle_signals(head);
    head->writer = writer_create(on_written, head);
    ev_prepare_init(&head->before_waiting, before_waiting);
    ev_prepare_start(EV_DEFAULT, &head->before_waiting);
}

struct head *head_create(void)
{
    return alloc_zeroed(1, sizeof(struct head));
}

void head_destroy(struct head *head)
{
    if (head->writer) {
        for (size_t i = 0; i < COUNT_OF(handled); i++)
            ev_signal_stop(EV_DEFAULT, &head->signals[i]);
        ev_prepare_stop(EV_DEFAULT, &head->before_waiting);
    }
    writer_destroy(head->writer);
    free(head);
}

static void write_summary(const struct job *job, struct job_result *result, int64_t started_at,
                          const struct buffer *attempts)
{
    int rc = summary_write(job, result, started_at, attempts);
    if (rc == 0)
        return;
    outcome_fail(&result->outcome, "output", STATUS_FAILED, NULL);
    outcome_remark(&result->outcome, "cannot write the summary to %s: %s", job->summary,
                   strerror(-rc));
}

/* An option that lacks its file takes the program's name for that. */
static bool is_program(const char *path)
{
    struct stat status;
    char start[4];
    int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    bool is = read(fd, start, sizeof start) == sizeof start &&
              (memcmp(start, "\177ELF", 4) == 0 || memcmp(start, "#!", 2) == 0);
    close(fd);
    return is;
}

static bool refuse_file(const char *what, const char *path, const char *why)
{
    message("cannot write the %s to %s: %s", what, path, why);
    return false;
}

/* Returns false, after saying why, if a file that the job is to leave cannot be written. */
static bool prepare_files(struct job *job)
{
    if (job->summary && is_program(job->summary))
        return refuse_file("summary", job->summary, "it is a program");
    if (job->trace && is_program(job->trace))
        return refuse_file("trace", job->trace, "it is a program");
    if (job->trace && summary_own_descriptor(job->trace) >= 0)
        return refuse_file("trace", job->trace, "mpirun's own output goes there");
    if (job->trace && job->summary && strcmp(job->trace, job->summary) == 0)
        return refuse_file("trace", job->trace, "the summary goes there");
    int rc = job->summary ? summary_prepare(job->summary) : 0;
    if (rc < 0)
        return refuse_file("summary", job->summary, strerror(-rc));
    if (job->dry_run) {
        free(job->trace);
        job->trace = NULL;
    }
    struct cause cause;
    return !job->trace || trace_file_open(job->trace, &cause) == 0 ||
           refuse_file("trace", job->trace, cause.text);
}

static void finish_trace(const struct head *head, const struct job *job, struct outcome *outcome)
{
    double dropped;
    int rc = trace_file_close(&dropped);
    if (rc < 0) {
        outcome_fail(outcome, "output", STATUS_FAILED, NULL);
        outcome_remark(outcome, "cannot write all of the trace to %s: %s", job->trace,
                       strerror(-rc));
    } else if (dropped > 0 && !head->has_lost_output) {
        message("the trace lacks %.0f calls, which came faster than they could be written; events "
                "named \"dropped\" show where",
                dropped);
    }
}

/* Leaves the attempt closed, in `head`. */
static struct job_result *run_attempt(struct head *head, struct job *job, struct restart *restart,
                                      struct buffer *attempts)
{
    int64_t started_at = now_ns();
    struct universe *universe = head->universe = universe_create(job, restart);
    if (universe_needs_start(universe)) {
        if (!head->writer)
            create_loop(head);
        universe_start(universe, head->writer);
        ev_run(EV_DEFAULT, 0);
    }
    struct job_result *result = universe_close(universe);
    if ((head->has_lost_output = head->writer && !writer_is_idle(head->writer)))
        outcome_fail(&result->outcome, "interrupt", STATUS_SIGNAL_BASE + result->outcome.interrupt,
                     NULL);
    struct buffer *last_lines = &result->outcome.last_lines;
    while (!head->has_lost_output && buffer_length(last_lines) &&
           buffer_write(last_lines, STDERR_FILENO) > 0)
        continue;
    if (job->summary)
        summary_add_attempt(attempts, result, started_at);
    return result;
}

int head_run(struct head *head, struct job *job)
{
    int64_t started_at = now_ns();
    if (!prepare_files(job))
        return STATUS_USAGE;

    job->finds_hosts = job->hosts.count == 0;
    struct restart restart = { .begun_at = started_at };
    struct buffer attempts = { 0 };
    off_t stdin_offset = job->max_restarts ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    struct job_result *result;
    while (result = run_attempt(head, job, &restart, &attempts),
           restart_prepare(&restart, job, result)) {
        universe_destroy(head->universe);
        if (stdin_offset >= 0) /* A file is read again, and anything else from where it is. */
            (void)lseek(STDIN_FILENO, stdin_offset, SEEK_SET); /* It has been there before. */
    }

    const char *cause = result->outcome.failure.cause;
    if (!head->has_lost_output)
        profile_report_print(result->profile, !cause || strcmp(cause, "start") != 0);
    if (job->trace)
        finish_trace(head, job, &result->outcome);
    if (restart.why)
        message("%s", restart.why);
    if (job->summary)
        write_summary(job, result, started_at, &attempts);
    if (!head->has_lost_output) /* Otherwise stderr may be what is blocked. */
        outcome_print(&result->outcome);
    int status = result->outcome.failure.status;
    /* A singleton may outlive Ctrl-C, whatever its children make of that. */
    if (job->is_for_singleton && result->outcome.interrupt == SIGINT)
        status = STATUS_SIGNAL_BASE + SIGINT;
    universe_destroy(head->universe);
    head->universe = NULL;
    if (job->finds_hosts)
        hosts_free(&job->hosts); /* so that another run finds them afresh */
    buffer_free(&attempts);
    free(restart.why);
    return status;
}

int head_refuse(const struct job *job, const char *why)
{
    struct job_result result = { 0 };
    int64_t started_at = now_ns();
    outcome_fail(&result.outcome, "usage", STATUS_USAGE, "%s", why);
    if (job->summary && summary_prepare(job->summary) == 0)
        write_summary(job, &result, started_at, &(struct buffer){ 0 });
    outcome_print(&result.outcome);
    outcome_free(&result.outcome);
    return STATUS_USAGE;
}
