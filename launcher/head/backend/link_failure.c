#include "launcher/head/backend/link_failure.h"

#include <string.h>
#include <sys/wait.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "config.h"
#include "launcher/os/reaper.h"
#include "launcher/os/status.h"

struct diagnosis link_failure_diagnose(const struct agent_link *link, const char *last_line)
{
    /* Only a remote host that has never answered can be late, or have its agent elsewhere. */
    if (link->state != AGENT_LINK_STARTING || link->host->is_local || agent_copy_refusal(last_line))
        return (struct diagnosis){ .verdict = VERDICT_FATAL };
    struct diagnosis diagnosis = backend_diagnose(last_line);
    int status =
        WIFEXITED(link->command.child.rstatus) ? WEXITSTATUS(link->command.child.rstatus) : 0;
    /* Shells word it in many ways, but agree on these statuses. */
    if (link->found_other_protocol || (diagnosis.verdict == VERDICT_UNKNOWN &&
                                       (status == STATUS_NOT_FOUND || status == STATUS_CANNOT_RUN)))
        diagnosis.verdict = VERDICT_NO_AGENT;
    return diagnosis;
}

static bool has_said(const struct agent_link *link, const char *text)
{
    const struct buffer *errors = &link->command.stderr_tail;
    return memmem(buffer_bytes(errors), buffer_length(errors), text, strlen(text));
}

enum agent_fate link_failure_find_fate(const struct agent_link *link)
{
    if (link->is_relayed) /* The command's words are about the second agent. */
        return FATE_UNKNOWN;
    if (has_said(link, REAPER_REPORT) || has_said(link, AGENT_NAME ": "))
        return FATE_ENDED;
    return has_said(link, "command terminated with exit code") ? FATE_EXITED : FATE_UNKNOWN;
}

/* Returns the sentence for a host that has no agent to use, and can be sent none. */
static char *explain_missing(const struct agent_link *link, const char *why)
{
    const struct backend_ops *ops = link->backend->ops;
    const char *hint = ops->hint_at_missing_agent ? ops->hint_at_missing_agent(&link->command) : "";
    if (link->other_version)
        return alloc_format("%s has Muster %s, which cannot work with this one, %s (protocol %d), "
                            "and this one cannot be copied there: %s%s",
                            link->host->name, link->other_version, PACKAGE_VERSION, CONTROL_VERSION,
                            why, hint);
    return alloc_format("Muster is missing on %s, and cannot be copied there: %s%s",
                        link->host->name, why, hint);
}

/* Whether the shell was started, but nothing shows that the script has reached it. */
static bool shell_may_lack_stdio(const struct agent_link *link)
{
    return link->state == AGENT_LINK_STARTING && link->place == AGENT_BY_SHELL &&
           !link->copy.was_wanted && !link->backend->carries_channel;
}

#define NO_STDIO "the remote command does not pass on stdin and stdout; install Muster there"

char *link_failure_explain(const struct agent_link *link, const char *last_line,
                           struct diagnosis diagnosis)
{
    const struct backend *backend = link->backend;
    const struct backend_ops *ops = backend->ops;
    const char *name = link->host->name;
    if (agent_copy_refusal(last_line))
        return explain_missing(link, agent_copy_refusal(last_line));
    if (diagnosis.verdict == VERDICT_NO_AGENT && backend->job->launch_agent.count)
        return alloc_format("the launch agent cannot start Muster's agent, or a shell, on %s: %s",
                            name, last_line);
    if (diagnosis.verdict == VERDICT_NO_AGENT)
        return explain_missing(link,
                               "it has no shell (" AGENT_COPY_SHELL "); install Muster there");
    if (shell_may_lack_stdio(link) &&
        WEXITSTATUS(link->command.child.rstatus) == AGENT_COPY_HAS_TERMINAL)
        return explain_missing(link, "the remote command gives it a terminal; leave out ssh's -t");
    if (shell_may_lack_stdio(link) && link->command.child.rstatus == 0)
        return explain_missing(link, NO_STDIO);
    if (link->connected_back && !buffer_length(&link->command.stderr_tail))
        return alloc_format("lost %s: its agent closed the connection", name);
    if (link->state == AGENT_LINK_READY)
        return alloc_format("lost %s: %s", name,
                            ops->explain_loss ? ops->explain_loss(backend, last_line) : last_line);
    if (diagnosis.meaning)
        return alloc_format("cannot reach %s: %s (%s)", name, diagnosis.meaning, last_line);
    const char *output = diagnosis.verdict == VERDICT_UNKNOWN ? link->command.last_output : "";
    return alloc_format("cannot reach %s: %s%s%s", name, last_line,
                        *output ? "; its last output was: " : "", output);
}

char *link_failure_explain_timeout(const struct agent_link *link)
{
    const char *name = link->host->name;
    long limit = setting_number(SETTING_LAUNCH_TIMEOUT);
    bool is_running = ev_is_active(&link->command.child);
    if (is_running && shell_may_lack_stdio(link))
        return explain_missing(link, NO_STDIO);
    if (is_running && link->copy.was_wanted)
        return alloc_format("cannot reach %s: the agent's copy did not arrive in %ld s; "
                            "raise --launch-timeout",
                            name, limit);
    if (link->was_task && *link->backend->shared_error.text)
        return alloc_format("cannot reach %s: %s (waited for %ld s)", name,
                            link->backend->shared_error.text, limit);
    if (link->retry_reason)
        return alloc_format("cannot reach %s: %s (tried for %ld s)", name, link->last_error, limit);
    return alloc_format("cannot reach %s: no answer in %ld s%s", name, limit,
                        is_running || link->was_task || link->backend->carries_channel
                            ? ""
                            : "; the remote command returned, but no agent connected back");
}

char *link_failure_explain_loss(const struct agent_link *link, int silent_seconds)
{
    const char *name = link->host->name, *reason = link->broken_at ? link->break_reason : NULL;
    if (link->ran_out_of_memory)
        return alloc_format("lost %s: its agent was killed", name);
    if (!silent_seconds)
        return reason && !link->is_relayed ? alloc_format("%s", reason)
                                           : alloc_format("lost %s: its agent has gone", name);
    if (!reason)
        return alloc_format("lost %s: nothing was heard from it for %d s", name, silent_seconds);
    int length = (int)strlen(reason) - (reason[strlen(reason) - 1] == '.');
    return alloc_format("%.*s; it could not be reached again in %d s: %s", length, reason,
                        silent_seconds, link->last_error ? link->last_error : "no answer");
}
