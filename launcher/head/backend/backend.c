#include "launcher/head/backend/backend.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/head/backend/agent_copy.h"
#include "launcher/os/process.h"

/* While its commands fail, a backend that has max_starting starts one only this often. */
#define FAILING_PACE_SECONDS 0.4

/* The backends for other hosts. A job gets the first that it has chosen, or else the last. */
static const struct backend_ops *const table[] = { &kubectl_backend, &slurm_backend, &ssh_backend };

/* These come from starting the agent on its host, whatever has reached that. */
static const struct diagnosis agent_diagnoses[] = {
    { AGENT_NAME ": the command line is damaged", VERDICT_NO_AGENT, NULL }, /* another version */
    { AGENT_NAME ":*", VERDICT_FATAL, NULL },
    { "*error while loading shared libraries*", VERDICT_NO_AGENT, NULL },
    { "*: Command not found.", VERDICT_NO_AGENT, NULL }, /* csh exits with 1 for this */
    { 0 },
};

/* Whether a word means the same to any number of shells. */
static bool is_plain(const char *word)
{
    return *word && *word != '=' &&
           !word[strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                              "0123456789/._-+,@:=")];
}

/* Nothing is known about a launch agent, so it may have no stdin. */
static int check_launch_agent(struct backend *backend, struct cause *cause)
{
    const struct strings *words = &backend->job->launch_agent;
    for (size_t i = 0; backend->ops->command && i < words->count; i++) {
        if (!backend->takes_any_path && !is_plain(words->items[i]))
            return cause_set(cause, -EINVAL,
                             "the launch agent's word '%s' is not safe to give to %s; put the "
                             "command in a script",
                             words->items[i], backend->name);
        backend->carries_channel = false;
    }
    return 0;
}

const struct backend_ops *backend_choose(const struct job *job)
{
    size_t row = 0;
    while (row + 1 < COUNT_OF(table) && !table[row]->is_chosen(job))
        row++;
    return table[row];
}

int backend_create(const struct backend_ops *ops, struct job *job, backend_on_event *on_event,
                   void *owner, struct backend **out, struct cause *cause)
{
    struct backend *backend = alloc_zeroed(1, sizeof *backend);
    *backend = (struct backend){
        .ops = ops,
        .job = job,
        .on_event = on_event,
        .owner = owner,
        .agent_at_prefix = job->prefix ? alloc_format("%s/bin/%s", job->prefix, AGENT_NAME) : NULL,
        .connect_back = connect_back_server_create(),
    };
    int rc = ops->open(backend, cause);
    if (rc == 0)
        rc = check_launch_agent(backend, cause);
    if (rc == 0 && job->prefix && !backend_agent_at(backend, AGENT_AT_PREFIX))
        rc = cause_set(cause, -EINVAL, "--prefix has characters that are not safe to give to %s",
                       backend->name);
    if (rc < 0)
        backend_destroy(backend);
    else
        *out = backend;
    return rc;
}

void backend_destroy(struct backend *backend)
{
    if (!backend)
        return;
    if (backend->ops->close)
        backend->ops->close(backend);
    ASSERT(backend->starting == 0);
    watchdog_stop(&backend->watchdog);
    connect_back_server_destroy(backend->connect_back);
    strings_free(&backend->program);
    strings_free(&backend->arguments);
    free(backend->agent_at_prefix);
    buffer_free(&backend->agent_image.bytes);
    free(backend);
}

/* Many hosts' retries would keep a server that has just restarted from recovering. */
bool backend_is_busy(const struct backend *backend)
{
    return backend->ops->max_starting &&
           (backend->starting >= backend->ops->max_starting ||
            (backend->is_failing &&
             ev_now(EV_DEFAULT) < backend->started_at + FAILING_PACE_SECONDS));
}

void backend_notify(struct backend *backend, enum backend_event event, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        message_fatal("out of memory");
    backend->on_event(backend->owner, event, NULL, text);
    free(text);
}

void backend_show_command(struct backend *backend, const struct strings *words)
{
    struct buffer line = { 0 };
    for (size_t i = 0; i < words->count; i++)
        buffer_printf(&line, " %s", words->items[i]);
    backend_notify(backend, BACKEND_PROGRESS, "running%s", buffer_bytes(&line));
    buffer_free(&line);
}

void backend_quote(struct buffer *out, const char *text)
{
    buffer_printf(out, "'");
    for (; *text; text++)
        buffer_printf(out, "%.*s", *text == '\'' ? 4 : 1, *text == '\'' ? "'\\''" : text);
    buffer_printf(out, "'");
}

const char *backend_agent_path(const struct backend *backend, enum agent_place place)
{
    const char *paths[AGENT_PLACES] = { backend->agent_at_prefix, process_own_path(), AGENT_NAME,
                                        AGENT_COPY_SHELL };
    return paths[place] && *paths[place] ? paths[place] : NULL;
}

const char *backend_agent_at(const struct backend *backend, enum agent_place place)
{
    const char *path = backend_agent_path(backend, place);
    return path && (backend->takes_any_path || is_plain(path)) ? path : NULL;
}

static void add_word(const struct backend *backend, const char *word, struct strings *out)
{
    struct buffer quoted = { 0 };
    backend_quote(&quoted, word);
    strings_add(out, backend->has_shell && !is_plain(word) ? buffer_bytes(&quoted) : word);
    buffer_free(&quoted);
}

void backend_add_agent(const struct backend *backend, enum agent_place place, struct strings *out)
{
    const struct strings *wrapper = &backend->job->launch_agent;
    for (size_t i = 0; backend->ops->command && i < wrapper->count; i++) {
        if (i == 0 && strchr(wrapper->items[0], '=')) /* as in "NAME=VALUE orted" */
            strings_add(out, "env");
        add_word(backend, wrapper->items[i], out);
    }
    add_word(backend, backend_agent_at(backend, place), out);
    if (place != AGENT_BY_SHELL)
        strings_add(out, AGENT_OPTION);
}

static const struct diagnosis *find_diagnosis(const struct diagnosis *rows, const char *line)
{
    for (; rows && rows->pattern; rows++)
        if (fnmatch(rows->pattern, line, FNM_CASEFOLD) == 0)
            return rows;
    return NULL;
}

/* Every backend's rows are tried, because one command often wraps another. A stand-in for ssh
 * may be a script that runs kubectl, for example. */
struct diagnosis backend_diagnose(const char *last_line)
{
    const struct diagnosis *found = find_diagnosis(agent_diagnoses, last_line);
    for (size_t row = 0; !found && row < COUNT_OF(table); row++)
        found = find_diagnosis(table[row]->diagnoses, last_line);
    return found ? *found : (struct diagnosis){ .verdict = VERDICT_UNKNOWN };
}

char *backend_last_line(const struct backend *backend, const struct command *command)
{
    if (backend_diagnose(command->last_output).verdict == VERDICT_FATAL)
        return alloc_format("%s", command->last_output);
    struct buffer rest = { 0 }, cause = { 0 };
    buffer_append(&rest, buffer_bytes(&command->stderr_tail), buffer_length(&command->stderr_tail));
    buffer_printf(&rest, "\n");
    for (char *line, *previous = ""; (line = buffer_take_line(&rest));) {
        line = text_trim(strsep(&line, "\r"));
        if (!*line || backend_diagnose(line).verdict == VERDICT_TRAILER)
            continue;
        char *both = alloc_format("%s\n%s", previous, line);
        const struct diagnosis *row = find_diagnosis(backend->ops->diagnoses, both);
        if (!row || row->verdict != VERDICT_PAIR)
            buffer_clear(&cause);
        buffer_printf(&cause, "%s%s", buffer_length(&cause) ? "; " : "", line);
        previous = line;
        free(both);
    }
    char *text = buffer_length(&cause) ? alloc_format("%s", buffer_bytes(&cause))
                                       : command_describe_end(command, backend->name);
    buffer_free(&rest);
    buffer_free(&cause);
    return text;
}
