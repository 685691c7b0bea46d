#include "launcher/head/link.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "config.h"
#include "launcher/agent/agent.h"
#include "launcher/agent/keeper.h"
#include "launcher/head/diagnosis.h"
#include "launcher/process.h"
#include "launcher/status.h"

/* How long the process may outlast the channel, or the channel the process. */
#define LINGER_SECONDS 3.0

/* How long to wait for an agent whose remote command has returned, before looking elsewhere. */
#define CALL_BACK_SECONDS 5.0

#define FIRST_RETRY_SECONDS 0.1
#define LONGEST_RETRY_SECONDS 1.0

enum { STDERR_KEPT = 4096 };

static struct {
    pid_t pid;
    int fd;
    bool has_failed;
} local_agent;

static void start_remote(struct link *link);

/* Keeps the first problem. Consumes `problem`. */
static void note_problem(struct link *link, char *problem)
{
    if (link->problem)
        free(problem);
    else
        link->problem = problem;
}

static void set_deadline(struct link *link, double seconds)
{
    ev_timer_stop(EV_DEFAULT, &link->deadline);
    ev_timer_set(&link->deadline, seconds, 0);
    ev_timer_start(EV_DEFAULT, &link->deadline);
}

static void close_stderr(struct link *link)
{
    if (!ev_is_active(&link->stderr_reader))
        return;
    ev_io_stop(EV_DEFAULT, &link->stderr_reader);
    close(link->stderr_reader.fd);
}

static void on_stderr(struct ev_loop *loop, ev_io *io, int events)
{
    struct link *link = CONTAINER_OF(io, struct link, stderr_reader);
    ssize_t count = buffer_read(&link->stderr_tail, io->fd, 16 * (size_t)STDERR_KEPT);
    if (count <= 0 && count != -EAGAIN)
        close_stderr(link);
    if (buffer_length(&link->stderr_tail) > STDERR_KEPT)
        buffer_consume(&link->stderr_tail, buffer_length(&link->stderr_tail) - STDERR_KEPT);
}

/* The process's last line on stderr, or else how it ended. The caller frees it. */
static char *last_words(const struct link *link)
{
    const char *text = buffer_bytes(&link->stderr_tail);
    size_t end = buffer_length(&link->stderr_tail);
    int status = link->child.rstatus;
    while (end > 0 && isspace((unsigned char)text[end - 1]))
        end--;
    const char *newline = memrchr(text, '\n', end);
    size_t start = newline ? (size_t)(newline - text) + 1 : 0;
    if (end > start)
        return alloc_format("%.*s", (int)(end - start), text + start);
    const char *who = link->host->is_local ? "its agent" : rsh_name();
    if (WIFSIGNALED(status))
        return alloc_format("%s was killed by %s", who, signal_name(WTERMSIG(status)));
    return alloc_format("%s exited with status %d", who, WEXITSTATUS(status));
}

static struct diagnosis diagnose_link(const struct link *link, const char *words)
{
    if (link->state != LINK_STARTING || link->host->is_local)
        return (struct diagnosis){ PROSPECT_HOPELESS, NULL };
    struct diagnosis diagnosis = diagnose(words);
    int status = WIFEXITED(link->child.rstatus) ? WEXITSTATUS(link->child.rstatus) : 0;
    if (diagnosis.prospect == PROSPECT_UNKNOWN &&
        (status == STATUS_NOT_FOUND || status == STATUS_CANNOT_RUN))
        diagnosis.prospect = PROSPECT_NO_AGENT;
    return diagnosis;
}

static char *explain(const struct link *link, const char *words, struct diagnosis diagnosis)
{
    const char *name = link->host->name, *prefix = rsh_agent_at(AGENT_AT_PREFIX);
    if (diagnosis.prospect == PROSPECT_NO_AGENT)
        return alloc_format("Muster is missing on %s: found neither %s nor %s on its PATH", name,
                            prefix ? prefix : process_own_path(), AGENT_NAME);
    if (link->called_back && !buffer_length(&link->stderr_tail))
        return alloc_format("lost %s: its agent closed the connection", name);
    if (diagnosis.meaning)
        return alloc_format("cannot reach %s: %s (%s)", name, diagnosis.meaning, words);
    return alloc_format("%s %s: %s", link->state == LINK_READY ? "lost" : "cannot reach", name,
                        words);
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    ev_timer_stop(loop, timer);
    start_remote(CONTAINER_OF(timer, struct link, retry));
}

static void retry_later(struct link *link, const char *words, const char *meaning)
{
    double pause = link->delay ? 2 * link->retry.repeat : FIRST_RETRY_SECONDS;
    link->retry.repeat = pause < LONGEST_RETRY_SECONDS ? pause : LONGEST_RETRY_SECONDS;
    ev_timer_again(EV_DEFAULT, &link->retry);
    set_deadline(link, link->give_up_at - ev_now(EV_DEFAULT));
    link->delay = meaning;
    free(link->last_refusal);
    link->last_refusal = alloc_format("%s", words);
    close_stderr(link);
}

static bool try_next_place(struct link *link)
{
    if (link->place + 1 == AGENT_PLACES)
        return false;
    link->place++;
    channel_close(&link->channel);
    close_stderr(link);
    start_remote(link);
    return true;
}

/* Returns false if there is to be no other attempt, and then notes why. */
static bool try_again(struct link *link)
{
    char *words = last_words(link);
    struct diagnosis diagnosis = diagnose_link(link, words);
    bool tries = diagnosis.prospect == PROSPECT_LATE;
    if (tries)
        retry_later(link, words, diagnosis.meaning);
    else if (!(tries = diagnosis.prospect == PROSPECT_NO_AGENT && try_next_place(link)))
        link->problem = explain(link, words, diagnosis);
    free(words);
    return tries;
}

/* A remote command may close its streams, or return, as soon as the agent has started. */
static bool may_yet_call_back(const struct link *link)
{
    return link->callback.is_expected && (ev_is_active(&link->child) || link->child.rstatus == 0);
}

/* Called when the channel or the process has gone. */
static void wind_down(struct link *link)
{
    if (link->called_back && link->channel.is_open)
        return;
    if (may_yet_call_back(link)) {
        double left = link->give_up_at - ev_now(EV_DEFAULT);
        set_deadline(link, ev_is_active(&link->child) || left < CALL_BACK_SECONDS
                               ? left
                               : CALL_BACK_SECONDS);
        return;
    }
    if (link->channel.is_open || ev_is_active(&link->child)) {
        set_deadline(link, LINGER_SECONDS);
        return;
    }
    ev_timer_stop(EV_DEFAULT, &link->deadline);
    if (ev_is_active(&link->stderr_reader))
        on_stderr(EV_DEFAULT, &link->stderr_reader, EV_READ);
    if (!link->released && !link->problem && try_again(link))
        return;
    local_agent.has_failed |= link->host->is_local && link->child.rstatus;
    close_stderr(link);
    callback_cancel(&link->callback);
    link->state = LINK_ENDED;
    link->events->ended(link, link->released ? NULL : link->problem);
}

static void kill_process(const struct link *link)
{
    if (!ev_is_active(&link->child))
        return;
    /* It may not lead its group yet. Either call fails only if there is nothing to kill. */
    (void)kill(-link->child.pid, SIGKILL);
    (void)kill(link->child.pid, SIGKILL);
}

static void abandon(struct link *link)
{
    ev_timer_stop(EV_DEFAULT, &link->retry);
    callback_cancel(&link->callback);
    channel_close(&link->channel);
    kill_process(link);
    wind_down(link);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct link *link = CONTAINER_OF(timer, struct link, deadline);
    bool timed_out = link->state == LINK_STARTING && ev_now(loop) >= link->give_up_at - 0.01;
    if (may_yet_call_back(link) && !timed_out) {
        if (!try_next_place(link))
            set_deadline(link, link->give_up_at - ev_now(loop));
        return;
    }
    long limit = setting_number(SETTING_LAUNCH_TIMEOUT);
    if ((link->timed_out = timed_out) && link->delay)
        note_problem(link, alloc_format("cannot reach %s: %s (tried for %ld s)", link->host->name,
                                        link->last_refusal, limit));
    else if (timed_out)
        note_problem(
            link, alloc_format("cannot reach %s: no answer in %ld s%s", link->host->name, limit,
                               ev_is_active(&link->child)
                                   ? ""
                                   : "; the remote command returned, but no agent connected back"));
    abandon(link);
}

static void on_process_exit(struct ev_loop *loop, ev_child *child, int events)
{
    ev_child_stop(loop, child);
    wind_down(CONTAINER_OF(child, struct link, child));
}

static void on_channel_lost(struct channel *channel, const char *why)
{
    struct link *link = CONTAINER_OF(channel, struct link, channel);
    if (why)
        note_problem(link, alloc_format("lost %s: %s", link->host->name, why));
    wind_down(link);
}

static void on_hello(struct link *link, struct wire_reader *body)
{
    uint32_t protocol = wire_get_u32(body);
    const char *version = wire_get_text(body);
    if (!body->failed && protocol != PROTOCOL_VERSION) {
        note_problem(link, alloc_format("%s has Muster %.32s (protocol %u), which cannot work with "
                                        "this one, %s (protocol %d)",
                                        link->host->name, version, protocol, PACKAGE_VERSION,
                                        PROTOCOL_VERSION));
        abandon(link);
        return;
    }
    link->agent_pid = wire_get_below(body, INT_MAX);
    if (body->failed)
        return;
    callback_cancel(&link->callback);
    if (ev_is_active(&link->child) || link->called_back)
        ev_timer_stop(EV_DEFAULT, &link->deadline);
    if (link->verbose)
        message("%s has answered%s", link->host->name,
                link->called_back ? ", by connecting back" : "");
    buffer_clear(&link->stderr_tail); /* banners and warnings explain no later failure */
    link->state = LINK_READY;
    link->events->ready(link);
}

static void on_frame(struct channel *channel, enum frame_type type, struct wire_reader *body)
{
    struct link *link = CONTAINER_OF(channel, struct link, channel);
    if (link->state == LINK_READY)
        link->events->frame(link, type, body);
    else if (type == FRAME_HELLO)
        on_hello(link, body);
    else
        body->failed = true;
}

/* Takes over the descriptor, even if it fails. */
static int open_channel(struct link *link, int fd)
{
    set_deadline(link, link->give_up_at - ev_now(EV_DEFAULT));
    int rc = channel_open(&link->channel, fd, fd);
    if (rc < 0)
        close(fd);
    return rc;
}

static int adopt(struct link *link, pid_t pid, int fd)
{
    ev_child_set(&link->child, pid, 0);
    ev_child_start(EV_DEFAULT, &link->child);
    return open_channel(link, fd);
}

static void fail_to_start(struct link *link, const char *what, const char *object, int rc)
{
    note_problem(link, alloc_format("cannot reach %s: cannot %s %s: %s", link->host->name, what,
                                    object, strerror(-rc)));
    callback_cancel(&link->callback);
    set_deadline(link, 0);
}

static void on_called_back(struct callback *callback, int fd)
{
    struct link *link = CONTAINER_OF(callback, struct link, callback);
    channel_close(&link->channel);
    link->called_back = true;
    int rc = open_channel(link, fd);
    if (rc < 0)
        fail_to_start(link, "use", "its connection", rc);
}

struct command {
    char *path;
    struct strings words;
};

static int exec_command(void *context)
{
    const struct command *command = context;
    int rc = process_exec(command->path, command->words.items);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", command->path, strerror(-rc));
    return STATUS_FAILED;
}

static int run_command(struct link *link, struct command *command)
{
    int ends[2], errors[2] = { -1, -1 };
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    int rc = write(ends[0], &(char){ CHANNEL_PROBE }, 1) < 0 || pipe2(errors, O_CLOEXEC) < 0
                 ? -errno
                 : fd_pair_keep(errors, 0);
    if (rc == 0) {
        ev_io_set(&link->stderr_reader, errors[0], EV_READ);
        ev_io_start(EV_DEFAULT, &link->stderr_reader);
        /* In a session of its own, it gets no Ctrl-C, which the head passes on by itself. */
        rc = process_start(&(struct process_request){
            { ends[1], ends[1], errors[1] }, true, exec_command, command });
        close(errors[1]);
    }
    close(ends[1]);
    if (rc > 0)
        return adopt(link, rc, ends[0]);
    close(ends[0]);
    return rc;
}

static void show_command(const struct strings *words)
{
    struct buffer line = { 0 };
    for (size_t i = 0; i < words->count; i++)
        buffer_printf(&line, " %s", words->items[i]);
    message("running%s", buffer_bytes(&line));
    buffer_free(&line);
}

static void start_remote(struct link *link)
{
    while (!rsh_agent_at(link->place))
        link->place++; /* the last place can always be named */
    struct command command = { 0 };
    rsh_command(link->host, link->place, &command.words);
    if (link->verbose)
        show_command(&command.words);
    buffer_clear(&link->stderr_tail);
    int rc = rsh_is_plain_ssh() ? 0 : callback_expect(&link->callback, &command.words);
    if (rc < 0)
        fail_to_start(link, "listen for", "its agent", rc);
    else if ((rc = process_find(rsh_name(), NULL, false, &command.path)) < 0 ||
             (rc = run_command(link, &command)) < 0)
        fail_to_start(link, "run", rsh_name(), rc);
    free(command.path);
    strings_free(&command.words);
}

int link_fork_local_agent(void)
{
    int ends[2];
    if (keeper_prepare() < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        /* Out of the terminal's and the caller's reach, ranks get each signal once, from the head.
         */
        _exit(setsid() < 0 ? STATUS_FAILED : agent_run(ends[1], ends[1], true));
    }
    int rc = pid < 0 ? -errno : 0;
    close(ends[1]);
    if (rc < 0)
        close(ends[0]);
    local_agent.pid = pid;
    local_agent.fd = ends[0];
    return rc;
}

void link_bury_local_agent(void)
{
    if (local_agent.has_failed)
        keeper_clean_up();
}

void link_start(struct link *link, const struct host *host, const struct link_events *events,
                bool verbose)
{
    ev_now_update(EV_DEFAULT);
    *link = (struct link){ .host = host,
                           .state = LINK_STARTING,
                           .channel = { .on_frame = on_frame, .on_lost = on_channel_lost },
                           .events = events,
                           .verbose = verbose,
                           .callback.connected = on_called_back,
                           .give_up_at = ev_now(EV_DEFAULT) +
                                         (double)setting_number(SETTING_LAUNCH_TIMEOUT) };
    ev_init(&link->child, on_process_exit);
    ev_init(&link->stderr_reader, on_stderr);
    ev_init(&link->deadline, on_deadline);
    ev_init(&link->retry, on_retry);
    if (!host->is_local) {
        start_remote(link);
        return;
    }
    int rc = adopt(link, local_agent.pid, local_agent.fd);
    if (rc < 0)
        fail_to_start(link, "run", AGENT_NAME, rc);
    ev_feed_signal_event(EV_DEFAULT, SIGCHLD); /* in case it died before the loop existed */
}

void link_release(struct link *link)
{
    if (link->released || link->state == LINK_UNUSED || link->state == LINK_ENDED)
        return;
    link->released = true;
    ev_timer_stop(EV_DEFAULT, &link->retry);
    callback_cancel(&link->callback);
    channel_close(&link->channel);
    if (link->state == LINK_STARTING)
        kill_process(link);
    set_deadline(link, ev_is_active(&link->child) ? LINGER_SECONDS : 0);
}

void link_lose(struct link *link, int silent_seconds)
{
    link->fell_silent = true;
    note_problem(link, alloc_format("lost %s: nothing was heard from it for %d s", link->host->name,
                                    silent_seconds));
    abandon(link);
}

void link_free(struct link *link)
{
    channel_free(&link->channel);
    buffer_free(&link->stderr_tail);
    free(link->problem);
    free(link->last_refusal);
}
