#include "launcher/head/rsh.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/settings.h"
#include "launcher/frames.h"

static const char plain_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                       "0123456789/._-+,@";

const char *rsh_own_path(void)
{
    static char path[PATH_MAX];
    if (!*path && readlink("/proc/self/exe", path, sizeof path - 1) < 0)
        *path = '\0';
    return path;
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

bool rsh_command(const struct host *host, enum agent_place place, struct strings *out)
{
    struct strings words = { 0 };
    strings_add_words(&words, setting_text(SETTING_RSH_AGENT), " \t");
    if (!words.count)
        strings_add(&words, "ssh");
    bool is_ssh = strcmp(basename(words.items[0]), "ssh") == 0;

    /* ssh gives its words to exactly one shell. Through anything else only plain words are safe. */
    const char *agent = place == AGENT_ON_PATH ? AGENT_NAME : rsh_own_path();
    bool is_plain = !agent[strspn(agent, plain_characters)];
    if (!*agent || (!is_plain && !is_ssh)) {
        strings_free(&words);
        return false;
    }
    if (host->port) { /* before the user's arguments, since ssh keeps the first value it is given */
        char port[16];
        snprintf(port, sizeof port, "%d", host->port);
        strings_add(&words, "-p");
        strings_add(&words, port);
    }
    strings_add_words(&words, setting_text(SETTING_RSH_ARGS), " \t");
    if (is_ssh) /* no terminal, which would damage frames, and no prompt that nobody sees */
        strings_add_words(&words, "-T -x -o BatchMode=yes", " ");
    strings_add(&words, host->name);
    (is_plain ? strings_add : add_quoted)(&words, agent);
    strings_add(&words, AGENT_OPTION);
    *out = words;
    return true;
}
