#include "launcher/head/backend/agent_link.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/backend/link_failure.h"

/* How long the process may outlast the channel, or the channel the process. */
#define LINGER_SECONDS 3.0
/* The same, where the agent will be attached again and so no output can be lost. */
#define BREAK_SECONDS 0.5

/* How long to wait for an agent whose command has returned, before looking for it elsewhere. */
#define CONNECT_BACK_SECONDS 5.0

/* The pause before a command is run again doubles from the first of these to the second. */
#define FIRST_RETRY_SECONDS 0.1
#define LONGEST_RETRY_SECONDS 1.0
/* The same after a refused login, which sshd and fail2ban count against the user. */
#define FIRST_REFUSAL_SECONDS 4.0
#define LONGEST_REFUSAL_SECONDS 150.0

/* How often a link looks for its turn under the backend's max_starting. */
#define TURN_POLL_SECONDS 0.05

enum { MAX_CONTACT = 4 * PATH_MAX };

static void start_command(struct agent_link *link);

/* Keeps only the first problem. Consumes `problem`. */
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

/* Of launch_timeout. */
static double seconds_left(const struct agent_link *link)
{
    return link->give_up_at - ev_now(EV_DEFAULT);
}

static bool has_process(const struct agent_link *link)
{
    return ev_is_active(&link->command.child) || link->is_task;
}

static void count_as_starting(struct agent_link *link, bool counts)
{
    link->backend->starting += counts - link->counts_as_starting;
    link->counts_as_starting = counts;
}

/* Running the command again */

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    ev_timer_stop(loop, timer);
    start_command(CONTAINER_OF(timer, struct agent_link, retry));
}

static void start_after(struct agent_link *link, double seconds)
{
    link->retry.repeat = seconds;
    ev_timer_again(EV_DEFAULT, &link->retry);
    set_deadline(link, seconds_left(link));
}

static void back_off(struct agent_link *link, const char *last_line, struct diagnosis diagnosis)
{
    bool is_refused = diagnosis.verdict == VERDICT_REFUSED;
    double first = is_refused ? FIRST_REFUSAL_SECONDS : FIRST_RETRY_SECONDS;
    double longest = is_refused ? LONGEST_REFUSAL_SECONDS : LONGEST_RETRY_SECONDS;
    double pause = link->retry_reason ? MIN(2 * link->retry.repeat, longest) : 0;
    /* A long pause must leave time for one last try. */
    start_after(link, MAX(first, MIN(pause, seconds_left(link) - first)));
    link->retry_reason = is_refused ? "login is refused" : diagnosis.meaning;
    free(link->last_error);
    link->last_error = alloc_format("%s", last_line);
}

static bool is_untried(const struct agent_link *link, enum agent_place place)
{
    return !(link->tried_places & 1U << place) && backend_agent_at(link->backend, place);
}

/* One shell covers all the other places, so it comes second if it is sure to work with the channel.
 * Returns AGENT_PLACES if none is left. */
static enum agent_place next_place(const struct agent_link *link)
{
    if (link->tried_places && link->backend->carries_channel && is_untried(link, AGENT_BY_SHELL))
        return AGENT_BY_SHELL;
    enum agent_place place = 0;
    while (place < AGENT_PLACES && !is_untried(link, place))
        place++;
    return place;
}

static void start_again(struct agent_link *link)
{
    link->found_other_protocol = link->connected_back = link->was_task = false;
    channel_close(&link->channel);
    start_command(link);
}

/* Goes on to the next place, if that comes before `end`. */
static bool try_next_place(struct agent_link *link, enum agent_place end)
{
    link->tried_places |= 1U << link->place;
    if (next_place(link) >= end)
        return false;
    link->place = next_place(link);
    start_again(link);
    return true;
}

/* A command that has shown that it has neither stdin nor stdout is run again, and this time its
 * agent's ticket is enough. Waiting for the command to end is what makes that safe: someone who has
 * read the ticket may connect long before a slow command has started the true agent. */
static bool try_with_ticket(struct agent_link *link)
{
    if (link->connect_back.accepts_ticket || !connect_back_lacked_stdio(&link->connect_back))
        return false;
    link->lacks_stdio = true;
    start_again(link);
    return true;
}

/* For a command that has ended unasked. Returns false, and notes why, if it is not to run again. */
static bool try_again(struct agent_link *link)
{
    char *last_line = backend_last_line(link->backend, &link->command);
    struct diagnosis diagnosis = link_failure_diagnose(link, last_line);
    /* What has refused AGENT_OPTION in words of its own may be another MPI's mpirun. */
    bool may_be_elsewhere =
        diagnosis.verdict == VERDICT_NO_AGENT ||
        (diagnosis.verdict == VERDICT_UNKNOWN && link->place != AGENT_BY_SHELL &&
         buffer_length(&link->command.stderr_tail));
    bool may_be_cut_off = /* The agent may have run, and have found no way to the head. */
        link->state == AGENT_LINK_STARTING && diagnosis.verdict != VERDICT_NO_AGENT &&
        (diagnosis.verdict == VERDICT_UNKNOWN || text_starts_with(last_line, AGENT_NAME ":"));
    bool tries = true;
    link->verdict = diagnosis.verdict;
    link->backend->is_failing |=
        link->verdict == VERDICT_RETRY || link->verdict == VERDICT_FORBIDDEN;
    bool waits = diagnosis.verdict == VERDICT_RETRY ||
                 (diagnosis.verdict == VERDICT_FORBIDDEN && link->retry_reason) ||
                 (diagnosis.verdict == VERDICT_REFUSED && setting_is_given(SETTING_LAUNCH_TIMEOUT));
    if (waits && !link->is_probe)
        back_off(link, last_line, diagnosis);
    else if (may_be_cut_off && link->was_task)
        start_again(link);
    else
        tries = (may_be_cut_off && try_with_ticket(link)) ||
                (may_be_elsewhere && try_next_place(link, AGENT_PLACES));
    if (!tries)
        link->problem = link_failure_explain(link, last_line, diagnosis);
    free(last_line);
    return tries;
}

/* Ending */

/* A stand-in for ssh may close its streams, or return, as soon as the agent has started. */
static bool may_yet_connect_back(const struct agent_link *link)
{
    return link->connect_back.is_expected &&
           (has_process(link) || (link->command.child.rstatus == 0 && !link->was_task));
}

/* For an open channel that has neither a stream nor a process. */
static void judge_break(struct agent_link *link)
{
    command_close_stderr(&link->command);
    char *last_line = backend_last_line(link->backend, &link->command);
    free(link->break_reason);
    link->break_reason =
        link_failure_explain(link, last_line, link_failure_diagnose(link, last_line));
    free(last_line);
    enum agent_fate fate = link_failure_find_fate(link);
    link->has_exited |= fate != FATE_UNKNOWN;
    if (fate == FATE_ENDED)
        channel_close(&link->channel);
    else
        link->events->broken(link);
}

/* Called when the stream or the process has gone. Waits for the other, if it is still there. */
static void end_if_gone(struct agent_link *link)
{
    if (link->connected_back && link->channel.is_open)
        return;
    if (link->channel.is_open && !link->channel.has_stream && !has_process(link)) {
        ev_timer_stop(EV_DEFAULT, &link->deadline);
        if (link->may_reattach)
            judge_break(link);
        if (link->channel.is_open)
            return;
    }
    if (may_yet_connect_back(link)) {
        /* A command that has returned and closed its streams can pass on nothing more. */
        bool has_gone = !has_process(link) && !link->channel.is_open;
        if (has_gone && try_with_ticket(link))
            return;
        link->connect_back.accepts_ticket |= has_gone && !link->connect_back.announced_at;
        double left = seconds_left(link);
        set_deadline(link, has_process(link) || left < CONNECT_BACK_SECONDS ? left
                                                                            : CONNECT_BACK_SECONDS);
        return;
    }
    if (link->channel.is_open || has_process(link)) {
        set_deadline(link,
                     link->may_reattach && link->channel.is_open ? BREAK_SECONDS : LINGER_SECONDS);
        return;
    }
    ev_timer_stop(EV_DEFAULT, &link->deadline);
    command_close_stderr(&link->command);
    count_as_starting(link, false);
    link->has_exited |=
        link->state == AGENT_LINK_READY && link_failure_find_fate(link) == FATE_ENDED;
    if (!link->released && !link->problem && try_again(link))
        return;
    connect_back_cancel(&link->connect_back);
    ASSERT(link->state != AGENT_LINK_ENDED && (link->released || link->problem));
    link->state = AGENT_LINK_ENDED;
    link->events->ended(link, link->released ? NULL : link->problem);
}

/* Closes the channel, and makes sure that no other will be opened. */
static void disconnect(struct agent_link *link)
{
    ev_timer_stop(EV_DEFAULT, &link->retry);
    connect_back_cancel(&link->connect_back);
    channel_close(&link->channel);
}

static void abandon(struct agent_link *link)
{
    disconnect(link);
    command_kill(&link->command);
    link->is_task = false;
    end_if_gone(link);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct agent_link *link = CONTAINER_OF(timer, struct agent_link, deadline);
    if (link->channel.is_open && (link->may_reattach || link->is_attaching)) {
        link->broken_at = link->broken_at ? link->broken_at : now_ns();
        channel_drop_stream(&link->channel);
        if (link->may_reattach)
            command_kill(&link->command);
        if (!has_process(link))
            end_if_gone(link);
        return;
    }
    /* The margin is for rounding, since timers run on another clock than ev_now does. */
    bool timed_out = link->state == AGENT_LINK_STARTING && seconds_left(link) <= 0.01;
    if (may_yet_connect_back(link) && !timed_out) {
        /* The command returned without a word, so the agent may be missing from that place. A shell
         * would be of no use, since such a command has no stdin. But while something holds its
         * stdout, the agent's key may yet come. */
        if (link->channel.is_open || !try_next_place(link, AGENT_BY_SHELL))
            set_deadline(link, seconds_left(link));
        return;
    }
    link->timed_out = timed_out;
    if (timed_out)
        note_problem(link, link_failure_explain_timeout(link));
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
    link->broken_at = now_ns();
    if (!link->may_reattach && !link->is_attaching)
        channel_close(channel);
    if (why && !channel->is_open)
        note_problem(link, alloc_format("lost %s: %s", link->host->name, why));
    end_if_gone(link);
}

/* Starting */

static void on_hello(struct agent_link *link, struct wire_reader *body)
{
    uint32_t protocol = wire_get_u32(body);
    const char *version = wire_get_text(body);
    if (!body->failed && protocol != CONTROL_VERSION) {
        free(link->other_version);
        link->other_version = alloc_format("%.32s (protocol %u)", version, protocol);
        link->found_other_protocol = true;
        abandon(link);
        return;
    }
    snprintf(link->library, sizeof link->library, "%s", wire_get_text(body));
    link->libraries = (enum library_set)wire_get_below(body, LIBRARIES_ALL + 1);
    link->cores = wire_get_below(body, MAX_RANKS);
    host_network_decode(body, &link->network);
    if ((body->failed |= body->left > MAX_CONTACT))
        return;
    buffer_append(&link->contact, body->next, body->left);
    link->channel.is_resumable = body->left && !link->is_probe;
    link->broken_at = 0;
    free(link->last_error);
    link->last_error = NULL;
    connect_back_cancel(&link->connect_back);
    /* If the channel depends on a process that has gone, it stays limited to LINGER_SECONDS. */
    if (has_process(link) || link->connected_back)
        ev_timer_stop(EV_DEFAULT, &link->deadline);
    if (link->verbose)
        backend_notify(link->backend, BACKEND_PROGRESS, "%s has answered%s", link->host->name,
                       link->connected_back    ? ", by connecting back"
                       : link->copy.was_wanted ? ", with a copy of the agent"
                                               : "");
    command_forget_stderr(&link->command); /* Banners and warnings explain no later failure. */
    count_as_starting(link, false);
    link->is_at_own_path = link->place == AGENT_AT_OWN_PATH;
    link->answered_at = time(NULL);
    link->backend->is_failing = false;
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
        body->failed = type != CONTROL_WANTS_AGENT || !agent_copy_send(&link->copy);
}

/* The link ends in the loop's next turn, so that the caller sees no event. */
static void fail_to_start(struct agent_link *link, const char *what, const char *object, int rc)
{
    note_problem(link, alloc_format("cannot reach %s: cannot %s %s: %s", link->host->name, what,
                                    object, strerror(-rc)));
    connect_back_cancel(&link->connect_back);
    set_deadline(link, 0);
}

/* Takes over the descriptor and the cipher, even if it fails. */
static void open_channel(struct agent_link *link, int fd, struct cipher *cipher)
{
    set_deadline(link, seconds_left(link));
    int rc = channel_open(&link->channel, fd, fd, cipher);
    if (rc < 0) {
        cipher_destroy(cipher);
        close(fd);
        fail_to_start(link, "use", "its connection", rc);
    }
}

static void on_connected_back(struct connect_back *connect_back, int fd, struct cipher *cipher)
{
    struct agent_link *link = CONTAINER_OF(connect_back, struct agent_link, connect_back);
    channel_close(&link->channel);
    link->connected_back = true;
    open_channel(link, fd, cipher);
}

static void on_line(struct channel *channel, const char *line)
{
    struct agent_link *link = CONTAINER_OF(channel, struct agent_link, channel);
    if (connect_back_take_line(&link->connect_back, line))
        channel_send_raw(channel, &(char){ CHANNEL_PROBE }, 1);
    else if (line[strspn(line, " \t\r")])
        snprintf(link->command.last_output, sizeof link->command.last_output, "%.*s",
                 (int)strcspn(line, "\r"), line);
}

static void send_secret(struct agent_link *link)
{
    char text[1 + KEY_TEXT_SIZE] = { CHANNEL_SECRET };
    text_to_hex(&link->connect_back.credentials[CREDENTIAL_SECRET].value, sizeof(struct key),
                text + 1);
    channel_send_raw(&link->channel, text, KEY_TEXT_SIZE);
}

static void run_command(struct agent_link *link, const struct strings *words)
{
    struct watchdog *watchdog = &link->backend->watchdog;
    bool is_watched = link->command.outlives_head = link->backend->ops->agent_outlives_command;
    int fd = is_watched ? watchdog_start(watchdog) : 0;
    fd = fd < 0 ? fd : command_start(&link->command, words);
    if (fd < 0) {
        fail_to_start(link, "run", link->backend->name, fd);
        return;
    }
    count_as_starting(link, true);
    if (is_watched)
        watchdog_add(watchdog, link->command.child.pid, fd);
    open_channel(link, fd, NULL);
    link->channel.is_shared = is_watched;
    link->copy = (struct agent_copy){ 0 };
    int rc = 0;
    if (link->connect_back.is_expected)
        send_secret(link);
    else if (link->place == AGENT_BY_SHELL &&
             (rc = agent_copy_begin(&link->copy, link->backend, &link->channel)) < 0)
        fail_to_start(link, "copy", "mpirun", rc);
}

static void start_command(struct agent_link *link)
{
    struct backend *backend = link->backend;
    /* The wait for its first turn is not the host's fault. */
    if (!link->first_run_at && !link->was_task)
        link->give_up_at = ev_now(EV_DEFAULT) + (double)setting_number(SETTING_LAUNCH_TIMEOUT);
    if (backend_is_busy(backend)) {
        start_after(link, link->retry_reason ? link->retry.repeat : TURN_POLL_SECONDS);
        return;
    }
    backend->started_at = ev_now(EV_DEFAULT);
    link->first_run_at = link->first_run_at ? link->first_run_at : backend->started_at;
    struct strings words = { 0 };
    if (backend->ops->command)
        backend->ops->command(backend, link->host, link->is_fresh, &words);
    backend_add_agent(backend, link->place, &words);
    if (link->verbose)
        backend_show_command(backend, &words); /* before the ticket is added */
    link->connect_back.accepts_ticket = link->lacks_stdio;
    int rc = 0;
    if (backend->carries_channel || link->place == AGENT_BY_SHELL)
        connect_back_cancel(&link->connect_back);
    else if ((rc = connect_back_expect(&link->connect_back)) == 0)
        connect_back_add_words(&link->connect_back, true, &words);
    if (rc < 0)
        fail_to_start(link, "listen for", "its agent", rc);
    else
        run_command(link, &words);
    strings_free(&words);
}

static void prepare(struct agent_link *link, struct backend *backend, const struct host *host,
                    const struct agent_link_events *events, void *owner)
{
    ASSERT(link->state == AGENT_LINK_UNUSED);
    ev_now_update(EV_DEFAULT);
    *link = (struct agent_link){
        .owner = owner,
        .backend = backend,
        .host = host,
        .state = AGENT_LINK_STARTING,
        .channel = { .on_frame = on_frame, .on_lost = on_channel_lost, .on_line = on_line },
        .give_up_at = ev_now(EV_DEFAULT) + (double)setting_number(SETTING_LAUNCH_TIMEOUT),
        .events = events,
        .connect_back = { .server = backend->connect_back, .connected = on_connected_back },
    };
    ev_init(&link->command.child, on_process_exit);
    ev_init(&link->deadline, on_deadline);
    ev_init(&link->retry, on_retry);
}

void agent_link_start_probe(struct agent_link *link, const struct agent_link *first, bool is_fresh,
                            const struct agent_link_events *events, void *owner)
{
    prepare(link, first->backend, first->host, events, owner);
    link->is_probe = true;
    link->is_fresh = is_fresh;
    link->place = first->place;
    link->tried_places = first->tried_places;
    link->lacks_stdio = first->lacks_stdio;
    start_command(link);
}

void agent_link_start(struct agent_link *link, struct backend *backend, const struct host *host,
                      const struct agent_link_events *events, void *owner, bool verbose)
{
    prepare(link, backend, host, events, owner);
    link->verbose = verbose;
    link->place = backend->doubts_prefix ? AGENT_AT_OWN_PATH : next_place(link);
    if (backend->ops->add_task && connect_back_expect(&link->connect_back) == 0) {
        link->is_task = link->was_task = true;
        set_deadline(link, seconds_left(link));
        backend->ops->add_task(backend, link);
        return;
    }
    pid_t pid = 0;
    int fd = backend->ops->take_prestarted ? backend->ops->take_prestarted(backend, &pid) : -1;
    if (fd < 0) {
        start_command(link);
        return;
    }
    ev_child_set(&link->command.child, pid, 0);
    ev_child_start(EV_DEFAULT, &link->command.child);
    open_channel(link, fd, NULL);
}

void agent_link_take_over(struct agent_link *link, struct agent_link *probe,
                          struct wire_reader *body)
{
    channel_take_over(&link->channel, &probe->channel, body);
    if (body->failed)
        return;
    if (link->is_relayed) {
        command_kill(&link->command);
        command_free(&link->command);
    } else {
        command_move(&link->first_command, &link->command, command_note_exit);
    }
    command_move(&link->command, &probe->command, on_process_exit);
    link->is_relayed = true;
    link->connected_back = probe->connected_back;
    link->broken_at = 0;
    link->has_exited = false;
    free(link->last_error);
    link->last_error = NULL;
    ev_timer_stop(EV_DEFAULT, &link->deadline);
    agent_link_release(probe);
    if (link->verbose)
        backend_notify(link->backend, BACKEND_PROGRESS, "attached to the agent on %s again",
                       link->host->name);
}

void agent_link_release(struct agent_link *link)
{
    if (link->released || link->state == AGENT_LINK_UNUSED || link->state == AGENT_LINK_ENDED)
        return;
    link->released = true;
    disconnect(link);
    if (link->state == AGENT_LINK_STARTING) {
        command_kill(&link->command);
        link->is_task = false;
    }
    set_deadline(link, has_process(link) ? LINGER_SECONDS : 0);
}

void agent_link_end_task(struct agent_link *link, int status)
{
    link->is_task = false;
    link->command.child.rstatus = status == AGENT_LINK_NO_STATUS ? 0 : W_EXITCODE(status, 0);
    if (status == AGENT_LINK_NO_STATUS)
        note_problem(link, alloc_format("%s %s: %s",
                                        link->state == AGENT_LINK_READY ? "lost" : "cannot reach",
                                        link->host->name, link->backend->shared_error.text));
    end_if_gone(link);
}

void agent_link_lose(struct agent_link *link, int silent_seconds)
{
    link->was_given_up = true;
    note_problem(link, link_failure_explain_loss(link, silent_seconds));
    abandon(link);
}

void agent_link_free(struct agent_link *link)
{
    if (link->state != AGENT_LINK_UNUSED) {
        agent_link_release(link);
        count_as_starting(link, false);
        ev_timer_stop(EV_DEFAULT, &link->deadline);
        ev_timer_stop(EV_DEFAULT, &link->retry);
        command_free(&link->command);
        command_kill(&link->first_command);
        command_free(&link->first_command);
    }
    channel_free(&link->channel); /* Even an unused link may have been given frames to drop. */
    host_network_free(&link->network);
    buffer_free(&link->contact);
    free(link->break_reason);
    free(link->problem);
    free(link->last_error);
    free(link->other_version);
    *link = (struct agent_link){ 0 };
}
