#include "launcher/job/wrappers.h"

#include <errno.h>
#include <string.h>

#include "common/settings.h"

/* The command ends with Open MPI's daemon, whose place Muster's agent takes. A script that starts
 * the daemon itself would start the wrong program, and a path to one may be such a script. */
static int parse_launch_agent(struct job *job, const char *text, struct cause *cause)
{
    struct strings words = { 0 };
    bool is_valid =
        strings_add_quoted(&words, text) && words.count &&
        text_has_word("orted prted muster-agent", basename(words.items[words.count - 1]));
    for (size_t i = 0; is_valid && i + 1 < words.count; i++) {
        strings_add(&job->launch_agent, words.items[i]);
        is_valid = !strpbrk(words.items[i], ";&|<>$`") && *words.items[i] != '~'; /* for a shell */
    }
    if (is_valid && words.count == 1 && strchr(text, '/') && !job->quiet)
        message("warning: the launch agent %.80s is not run; use --prefix, or 'WRAPPER orted'",
                text);
    strings_free(&words);
    return is_valid
               ? 0
               : cause_set(cause, -EINVAL,
                           "the launch agent must be 'WRAPPER orted', with a wrapper that runs "
                           "its arguments and no shell syntax, not '%.200s'",
                           text);
}

int wrappers_parse(struct job *job, const char *launch_agent, const char *fork_agent,
                   struct cause *cause)
{
    fork_agent = fork_agent ? fork_agent : setting_text(SETTING_FORK_AGENT);
    for (int i = 0; i < job->section_count; i++)
        if (!strings_add_quoted(&job->sections[i].program.fork_agent, fork_agent))
            return cause_set(cause, -EINVAL, "a quote is not closed in the fork agent");
    launch_agent = launch_agent ? launch_agent : setting_text(SETTING_LAUNCH_AGENT);
    bool is_alone = job->hosts.count == 1 && job->hosts.items[0]->is_local;
    return *launch_agent && !is_alone ? parse_launch_agent(job, launch_agent, cause) : 0;
}
