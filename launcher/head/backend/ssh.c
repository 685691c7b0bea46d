#include "launcher/head/backend/ssh.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/control/control.h"
#include "launcher/os/process.h"

static const char plain_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                       "0123456789/._-+,@";

static struct {
    struct strings command, arguments;
    bool is_ssh;
    const struct kubernetes *kubernetes; /* NULL unless the command is kubectl */
    char *at_prefix;
} rsh;

/* The setting may list alternatives, as in "ssh : rsh". */
static bool choose_command(const char *setting)
{
    struct strings words = { 0 };
    bool closed = strings_add_quoted(&words, setting);
    for (size_t i = 0; i < words.count; i++) {
        char *path = NULL;
        if (strcmp(words.items[i], ":") != 0)
            strings_add(&rsh.command, words.items[i]);
        else if (!rsh.command.count || process_find(rsh.command.items[0], NULL, false, &path) < 0)
            strings_free(&rsh.command);
        else
            i = words.count;
        free(path);
    }
    strings_free(&words);
    if (!rsh.command.count)
        strings_add(&rsh.command, "ssh");
    return closed;
}

static int choose_kubectl(const struct kubernetes *kubernetes, struct cause *cause)
{
    if (!strings_add_quoted(&rsh.command, setting_text(SETTING_KUBECTL)) || !rsh.command.count)
        return cause_set(cause, -EINVAL, "the setting %s is not a command",
                         setting_name(SETTING_KUBECTL));
    strings_add_all(&rsh.arguments, &kubernetes->options);
    rsh.kubernetes = kubernetes;
    return 0;
}

static int choose_remote_shell(struct cause *cause)
{
    if (!choose_command(setting_text(SETTING_RSH_AGENT)) ||
        !strings_add_quoted(&rsh.arguments, setting_text(SETTING_RSH_ARGS)))
        return cause_set(cause, -EINVAL, "a quote is not closed in the setting %s or %s",
                         setting_name(SETTING_RSH_AGENT), setting_name(SETTING_RSH_ARGS));
    rsh.is_ssh = strcmp(basename(rsh.command.items[0]), "ssh") == 0;
    return 0;
}

int rsh_open(const struct job *job, struct cause *cause)
{
    int rc = job->kubernetes.is_used ? choose_kubectl(&job->kubernetes, cause)
                                     : choose_remote_shell(cause);
    if (rc < 0)
        return rc;
    if (job->prefix)
        rsh.at_prefix = alloc_format("%s/bin/%s", job->prefix, AGENT_NAME);
    if (job->prefix && !rsh_agent_at(AGENT_AT_PREFIX))
        return cause_set(cause, -EINVAL, "--prefix has characters that are not safe to give to %s",
                         rsh_name());
    return 0;
}

void rsh_close(void)
{
    strings_free(&rsh.command);
    strings_free(&rsh.arguments);
    free(rsh.at_prefix);
}

const char *rsh_name(void)
{
    return rsh.command.items[0];
}

/* ssh's -n and -f do, and may be among other letters. */
static bool may_drop_stdin(const struct strings *words)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if ((word[0] == '-' && word[1] != 'o' && strpbrk(word, "nf")) ||
            strcasestr(word, "StdinNull") || strcasestr(word, "ForkAfterAuthentication"))
            return true;
    }
    return false;
}

bool rsh_carries_channel(void)
{
    return rsh.kubernetes ||
           (rsh.is_ssh && !may_drop_stdin(&rsh.command) && !may_drop_stdin(&rsh.arguments));
}

bool rsh_is_kubectl(void)
{
    return rsh.kubernetes;
}

static bool is_plain(const char *word)
{
    return !word[strspn(word, plain_characters)];
}

/* ssh gives its words to one shell, and kubectl to none. Otherwise only plain words are safe. */
const char *rsh_agent_at(enum agent_place place)
{
    const char *agents[AGENT_PLACES] = { rsh.at_prefix, process_own_path(), AGENT_NAME };
    const char *agent = agents[place];
    return agent && *agent && (rsh.is_ssh || rsh.kubernetes || is_plain(agent)) ? agent : NULL;
}

static void add_quoted(struct strings *words, const char *text)
{
    struct buffer quoted = { 0 };
    buffer_printf(&quoted, "'");
    for (; *text; text++)
        buffer_printf(&quoted, "%.*s", *text == '\'' ? 4 : 1, *text == '\'' ? "'\\''" : text);
    buffer_printf(&quoted, "'");
    strings_add(words, buffer_bytes(&quoted));
    buffer_free(&quoted);
}

/* No terminal, which would damage frames, and no prompt that nobody sees. Without a limit on
 * connecting, TCP's pauses would grow so long as to miss a host that comes up late. */
static void add_ssh_options(struct strings *out)
{
    long share = setting_number(SETTING_LAUNCH_TIMEOUT) / 4;
    char *options =
        alloc_format("-T -o BatchMode=yes -o ConnectTimeout=%ld", share > 10 ? share : 10);
    strings_add_words(out, options, " ");
    free(options);
}

void rsh_kubectl(const char *verb, struct strings *out)
{
    strings_add_all(out, &rsh.command);
    strings_add_words(out, verb, " ");
    strings_add_all(out, &rsh.arguments);
}

static void kubectl_exec(const char *pod, const char *agent, struct strings *out)
{
    rsh_kubectl("exec -i", out);
    const char *container = rsh.kubernetes->container;
    const char *words[] = { "-c", container, pod, "--", agent, AGENT_OPTION };
    for (size_t i = container ? 0 : 2; i < COUNT_OF(words); i++)
        strings_add(out, words[i]);
}

void rsh_command(const struct host *host, enum agent_place place, struct strings *out)
{
    if (rsh.kubernetes) {
        kubectl_exec(host->name, rsh_agent_at(place), out);
        return;
    }
    /* A host's own port goes first, since ssh keeps the first value that it is given. */
    size_t before_port = rsh.is_ssh ? 1 : rsh.command.count;
    for (size_t i = 0; i < rsh.command.count; i++) {
        strings_add(out, rsh.command.items[i]);
        if (host->port && i + 1 == before_port) {
            char port[16];
            snprintf(port, sizeof port, "%d", host->port);
            strings_add(out, "-p");
            strings_add(out, port);
        }
    }
    strings_add_all(out, &rsh.arguments);
    if (rsh.is_ssh)
        add_ssh_options(out);
    strings_add(out, host->name);
    const char *agent = rsh_agent_at(place);
    (is_plain(agent) ? strings_add : add_quoted)(out, agent);
    strings_add(out, AGENT_OPTION);
}
