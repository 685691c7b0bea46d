#include "launcher/head/backend/agent_link.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "config.h"
#include "launcher/agent/agent.h"
#include "launcher/head/backend/diagnosis.h"
#include "launcher/head/backend/heartbeat_monitor.h"
#include "launcher/os/process.h"
#include "launcher/os/reaper.h"
#include "launcher/os/status.h"

/* How long the process may outlast the channel, or the channel the process. */
#define LINGER_SECONDS 3.0

/* How long to wait for an agent whose remote command has returned, before looking elsewhere. */
#define CONNECT_BACK_SECONDS 5.0

#define FIRST_RETRY_SECONDS 0.1
#define LONGEST_RETRY_SECONDS 1.0

/* Each kubectl takes a tenth of a second of CPU to start, and the API server limits clients. */
enum { MOST_KUBECTL_ATTEMPTS = 16 };
#define TURN_POLL_SECONDS 0.05

static int attempts;

static struct {
    pid_t pid;
    int fd;
    bool has_failed;
} local_agent;

static void start_remote(struct agent_link *link);

/* Keeps the first problem. Consumes `problem`. */
static void note_problem(struct agent_link *link, char *problem)
{
    if (link->problem)
        free(problem);
    else
        link->problem = problem;
}

static void set_deadline(struct agent_link *link, double seconds)
{
    ev_timer_stop(EV_DEFAULT, &link->deadline);
    ev_timer_set(&link->deadline, seconds, 0);
    ev_timer_start(EV_DEFAULT, &link->deadline);
}

static void set_attempting(struct agent_link *link, bool is_attempting)
{
    attempts += is_attempting - link->is_attempting;
    link->is_attempting = is_attempting;
}

static struct diagnosis diagnose_link(const struct agent_link *link, const char *words)
{
    if (link->state != AGENT_LINK_STARTING || link->host->is_local)
        return (struct diagnosis){ VERDICT_FATAL, NULL };
    struct diagnosis diagnosis = diagnosis_of(words);
    int status =
        WIFEXITED(link->command.child.rstatus) ? WEXITSTATUS(link->command.child.rstatus) : 0;
    if (diagnosis.verdict == VERDICT_UNKNOWN &&
        (status == STATUS_NOT_FOUND || status == STATUS_CANNOT_RUN))
        diagnosis.verdict = VERDICT_NO_AGENT;
    return diagnosis;
}

static char *explain(const struct agent_link *link, const char *words, struct diagnosis diagnosis)
{
    const char *name = link->host->name, *prefix = rsh_agent_at(AGENT_AT_PREFIX);
    const struct buffer *errors = &link->command.stderr_tail;
    bool had_choice = rsh_is_kubectl() && memmem(buffer_bytes(errors), buffer_length(errors),
                                                 "Default", strlen("Default"));
    if (diagnosis.verdict == VERDICT_NO_AGENT)
        return alloc_format("Muster is missing on %s: found neither %s nor %s on its PATH%s", name,
                            prefix ? prefix : process_own_path(), AGENT_NAME,
                            had_choice ? "; is another --container meant?" : "");
    if (link->connected_back && !buffer_length(&link->command.stderr_tail))
        return alloc_format("lost %s: its agent closed the connection", name);
    if (rsh_is_kubectl() && link->state == AGENT_LINK_READY && text_starts_with(words, rsh_name()))
        return alloc_format("lost %s: kubectl's stream has ended",
                            name); /* its status means nothing */
    if (diagnosis.meaning)
        return alloc_format("cannot reach %s: %s (%s)", name, diagnosis.meaning, words);
    return alloc_format("%s %s: %s", link->state == AGENT_LINK_READY ? "lost" : "cannot reach",
                        name, words);
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    ev_timer_stop(loop, timer);
    start_remote(CONTAINER_OF(timer, struct agent_link, retry));
}

static void retry_later(struct agent_link *link, const char *words, const char *meaning)
{
    double pause = link->retry_reason ? 2 * link->retry.repeat : FIRST_RETRY_SECONDS;
    link->retry.repeat = pause < LONGEST_RETRY_SECONDS ? pause : LONGEST_RETRY_SECONDS;
    ev_timer_again(EV_DEFAULT, &link->retry);
    set_deadline(link, link->give_up_at - ev_now(EV_DEFAULT));
    link->retry_reason = meaning;
    free(link->last_error);
    link->last_error = alloc_format("%s", words);
}

static bool try_next_place(struct agent_link *link)
{
    if (link->place + 1 == AGENT_PLACES)
        return false;
    link->place++;
    channel_close(&link->channel);
    start_remote(link);
    return true;
}

/* Returns false if there is to be no other attempt, and then notes why. */
static bool try_again(struct agent_link *link)
{
    char *words =
        command_last_line(&link->command, link->host->is_local ? "its agent" : rsh_name());
    struct diagnosis diagnosis = diagnose_link(link, words);
    bool tries = diagnosis.verdict == VERDICT_RETRY;
    if (tries)
        retry_later(link, words, diagnosis.meaning);
    else if (!(tries = diagnosis.verdict == VERDICT_NO_AGENT && try_next_place(link)))
        link->problem = explain(link, words, diagnosis);
    free(words);
    return tries;
}

/* A remote command may close its streams, or return, as soon as the agent has started. */
static bool may_yet_connect_back(const struct agent_link *link)
{
    return link->connect_back.is_expected &&
           (ev_is_active(&link->command.child) || link->command.child.rstatus == 0);
}

/* Called when the channel or the process has gone. */
static void end_if_gone(struct agent_link *link)
{
    if (link->connected_back && link->channel.is_open)
        return;
    if (may_yet_connect_back(link)) {
        double left = link->give_up_at - ev_now(EV_DEFAULT);
        set_deadline(link, ev_is_active(&link->command.child) || left < CONNECT_BACK_SECONDS
                               ? left
                               : CONNECT_BACK_SECONDS);
        return;
    }
    if (link->channel.is_open || ev_is_active(&link->command.child)) {
        set_deadline(link, LINGER_SECONDS);
        return;
    }
    ev_timer_stop(EV_DEFAULT, &link->deadline);
    command_close_stderr(&link->command);
    set_attempting(link, false);
    if (!link->released && !link->problem && try_again(link))
        return;
    local_agent.has_failed |= link->host->is_local && link->command.child.rstatus;
    connect_back_cancel(&link->connect_back);
    link->state = AGENT_LINK_ENDED;
    link->events->ended(link, link->released ? NULL : link->problem);
}

static void abandon(struct agent_link *link)
{
    ev_timer_stop(EV_DEFAULT, &link->retry);
    connect_back_cancel(&link->connect_back);
    channel_close(&link->channel);
    command_kill(&link->command);
    end_if_gone(link);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct agent_link *link = CONTAINER_OF(timer, struct agent_link, deadline);
    bool timed_out = link->state == AGENT_LINK_STARTING && ev_now(loop) >= link->give_up_at - 0.01;
    if (may_yet_connect_back(link) && !timed_out) {
        if (!try_next_place(link))
            set_deadline(link, link->give_up_at - ev_now(loop));
        return;
    }
    long limit = setting_number(SETTING_LAUNCH_TIMEOUT);
    if ((link->timed_out = timed_out) && link->retry_reason)
        note_problem(link, alloc_format("cannot reach %s: %s (tried for %ld s)", link->host->name,
                                        link->last_error, limit));
    else if (timed_out)
        note_problem(
            link, alloc_format("cannot reach %s: no answer in %ld s%s", link->host->name, limit,
                               ev_is_active(&link->command.child) || rsh_carries_channel()
                                   ? ""
                                   : "; the remote command returned, but no agent connected back"));
    abandon(link);
}

static void on_process_exit(struct ev_loop *loop, ev_child *child, int events)
{
    ev_child_stop(loop, child);
    end_if_gone(CONTAINER_OF(child, struct agent_link, command.child));
}

static void on_channel_lost(struct channel *channel, const char *why)
{
    struct agent_link *link = CONTAINER_OF(channel, struct agent_link, channel);
    if (why)
        note_problem(link, alloc_format("lost %s: %s", link->host->name, why));
    end_if_gone(link);
}

static void on_hello(struct agent_link *link, struct wire_reader *body)
{
    uint32_t protocol = wire_get_u32(body);
    const char *version = wire_get_text(body);
    if (!body->failed && protocol != CONTROL_VERSION) {
        note_problem(link, alloc_format("%s has Muster %.32s (protocol %u), which cannot work with "
                                        "this one, %s (protocol %d)",
                                        link->host->name, version, protocol, PACKAGE_VERSION,
                                        CONTROL_VERSION));
        abandon(link);
        return;
    }
    link->agent_pid = wire_get_below(body, INT_MAX);
    if (body->failed)
        return;
    connect_back_cancel(&link->connect_back);
    if (ev_is_active(&link->command.child) || link->connected_back)
        ev_timer_stop(EV_DEFAULT, &link->deadline);
    if (link->verbose)
        heartbeat_monitor_message("%s has answered%s", link->host->name,
                                  link->connected_back ? ", by connecting back" : "");
    command_forget_stderr(&link->command); /* banners and warnings explain no later failure */
    set_attempting(link, false);
    link->answered_at = time(NULL);
    link->state = AGENT_LINK_READY;
    link->events->ready(link);
}

static void on_frame(struct channel *channel, enum control_type type, struct wire_reader *body)
{
    struct agent_link *link = CONTAINER_OF(channel, struct agent_link, channel);
    if (link->state == AGENT_LINK_READY)
        link->events->frame(link, type, body);
    else if (type == CONTROL_HELLO)
        on_hello(link, body);
    else
        body->failed = true;
}

/* Takes over the descriptor, even if it fails. */
static int open_channel(struct agent_link *link, int fd)
{
    set_deadline(link, link->give_up_at - ev_now(EV_DEFAULT));
    int rc = channel_open(&link->channel, fd, fd);
    if (rc < 0)
        close(fd);
    return rc;
}

static void fail_to_start(struct agent_link *link, const char *what, const char *object, int rc)
{
    note_problem(link, alloc_format("cannot reach %s: cannot %s %s: %s", link->host->name, what,
                                    object, strerror(-rc)));
    connect_back_cancel(&link->connect_back);
    set_deadline(link, 0);
}

static void on_connected_back(struct connect_back *connect_back, int fd)
{
    struct agent_link *link = CONTAINER_OF(connect_back, struct agent_link, connect_back);
    channel_close(&link->channel);
    link->connected_back = true;
    int rc = open_channel(link, fd);
    if (rc < 0)
        fail_to_start(link, "use", "its connection", rc);
}

static void show_command(const struct strings *words)
{
    struct buffer line = { 0 };
    for (size_t i = 0; i < words->count; i++)
        buffer_printf(&line, " %s", words->items[i]);
    heartbeat_monitor_message("running%s", buffer_bytes(&line));
    buffer_free(&line);
}

static int run_command(struct agent_link *link, const struct strings *words)
{
    int fd = command_start(&link->command, words);
    if (fd < 0)
        return fd;
    set_attempting(link, true);
    (void)!write(fd, &(char){ CHANNEL_PROBE }, 1); /* if it has gone, it will say why */
    return open_channel(link, fd);
}

static void start_remote(struct agent_link *link)
{
    if (rsh_is_kubectl() && attempts >= MOST_KUBECTL_ATTEMPTS) {
        link->retry.repeat = link->retry_reason ? link->retry.repeat : TURN_POLL_SECONDS;
        ev_timer_again(EV_DEFAULT, &link->retry);
        set_deadline(link, link->give_up_at - ev_now(EV_DEFAULT));
        return;
    }
    while (!rsh_agent_at(link->place))
        link->place++; /* the last place can always be named */
    struct strings words = { 0 };
    rsh_command(link->host, link->place, &words);
    if (link->verbose)
        show_command(&words);
    int rc = rsh_carries_channel() ? 0 : connect_back_expect(&link->connect_back, &words);
    if (rc < 0)
        fail_to_start(link, "listen for", "its agent", rc);
    else if ((rc = run_command(link, &words)) < 0)
        fail_to_start(link, "run", rsh_name(), rc);
    strings_free(&words);
}

int agent_link_fork_local_agent(void)
{
    int ends[2];
    if (reaper_prepare() < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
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

void agent_link_bury_local_agent(void)
{
    if (local_agent.has_failed)
        reaper_clean_up();
}

void agent_link_start(struct agent_link *link, const struct host *host,
                      const struct agent_link_events *events, bool verbose)
{
    ev_now_update(EV_DEFAULT);
    *link = (struct agent_link){ .host = host,
                                 .state = AGENT_LINK_STARTING,
                                 .channel = { .on_frame = on_frame, .on_lost = on_channel_lost },
                                 .events = events,
                                 .verbose = verbose,
                                 .connect_back.connected = on_connected_back,
                                 .give_up_at = ev_now(EV_DEFAULT) +
                                               (double)setting_number(SETTING_LAUNCH_TIMEOUT) };
    ev_init(&link->command.child, on_process_exit);
    ev_init(&link->deadline, on_deadline);
    ev_init(&link->retry, on_retry);
    if (!host->is_local) {
        start_remote(link);
        return;
    }
    ev_child_set(&link->command.child, local_agent.pid, 0);
    ev_child_start(EV_DEFAULT, &link->command.child);
    int rc = open_channel(link, local_agent.fd);
    if (rc < 0)
        fail_to_start(link, "run", AGENT_NAME, rc);
    ev_feed_signal_event(EV_DEFAULT, SIGCHLD); /* in case it died before the loop existed */
}

void agent_link_release(struct agent_link *link)
{
    if (link->released || link->state == AGENT_LINK_UNUSED || link->state == AGENT_LINK_ENDED)
        return;
    link->released = true;
    ev_timer_stop(EV_DEFAULT, &link->retry);
    connect_back_cancel(&link->connect_back);
    channel_close(&link->channel);
    if (link->state == AGENT_LINK_STARTING)
        command_kill(&link->command);
    set_deadline(link, ev_is_active(&link->command.child) ? LINGER_SECONDS : 0);
}

void agent_link_lose(struct agent_link *link, int silent_seconds)
{
    link->fell_silent = true;
    note_problem(link, alloc_format("lost %s: nothing was heard from it for %d s", link->host->name,
                                    silent_seconds));
    abandon(link);
}

void agent_link_free(struct agent_link *link)
{
    if (link->state != AGENT_LINK_UNUSED) {
        ev_timer_stop(EV_DEFAULT, &link->deadline);
        ev_child_stop(EV_DEFAULT, &link->command.child);
        command_close_stderr(&link->command);
    }
    channel_free(&link->channel);
    buffer_free(&link->command.stderr_tail);
    free(link->problem);
    free(link->last_error);
}
