/* ssh.c - the backend for ssh, and for any stand-in that is called as `COMMAND HOST WORD...`.
 *
 * Little is known about a stand-in. It may give its words to no shell or to several, so it gets
 * only plain words. It may have no stdin, so its agent is also told how to connect back. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/backend/backend.h"
#include "launcher/os/process.h"

#define ASKS_FOR_PASSWORD                                                                          \
    "it took no key and wants a password, which nobody can type; use ssh-copy-id"

static const struct diagnosis diagnoses[] = {
    { "*Permission denied (*password*", VERDICT_FATAL, ASKS_FOR_PASSWORD },
    { "*Permission denied (*keyboard-interactive*", VERDICT_FATAL, ASKS_FOR_PASSWORD },
    { "*Permission denied (*", VERDICT_FATAL,
      "it refused every key; check the user name and its authorized_keys" },
    { "*Host key verification failed*", VERDICT_FATAL,
      "its key is unknown or has changed; put the right one in known_hosts, "
      "or for a new host give ssh -o StrictHostKeyChecking=accept-new" },
    { "*Could not resolve hostname*", VERDICT_RETRY, "name does not resolve" },
    { "*connect to host*Connection refused*", VERDICT_RETRY, "sshd is not listening" },
    { "*connect to host*No route to host*", VERDICT_RETRY, "no route" },
    { "*connect to host*Network is unreachable*", VERDICT_RETRY, "no route" },
    { "*connect*timed out*", VERDICT_RETRY, "no answer" },
    { "*ssh exited with status 255", VERDICT_RETRY, "ssh is told to be quiet about why" },
    { "*Connection reset by*", VERDICT_RETRY, "sshd hung up" },
    { "*Connection closed by*", VERDICT_RETRY, "sshd hung up" },
    { 0 },
};

/* The setting may list alternatives, as in "ssh : rsh". This takes the first that is installed, or
 * else the last. Returns false if a quote is not closed. */
static bool choose_program(const char *setting, struct strings *program)
{
    struct strings words = { 0 };
    bool closed = strings_add_quoted(&words, setting);
    for (size_t i = 0; i < words.count; i++) {
        char *path = NULL;
        if (strcmp(words.items[i], ":") != 0)
            strings_add(program, words.items[i]);
        else if (!program->count || process_find(program->items[0], NULL, false, &path) < 0)
            strings_free(program);
        else
            i = words.count;
        free(path);
    }
    strings_free(&words);
    if (!program->count)
        strings_add(program, "ssh");
    return closed;
}

static bool is_real_ssh(const struct backend *backend)
{
    return strcmp(basename(backend->name), "ssh") == 0;
}

/* ssh's -n and -f replace stdin with /dev/null, and may be grouped with other letters. */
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

static int open_ssh(struct backend *backend, struct cause *cause)
{
    if (!choose_program(setting_text(SETTING_RSH_AGENT), &backend->program) ||
        !strings_add_quoted(&backend->arguments, setting_text(SETTING_RSH_ARGS)))
        return cause_set(cause, -EINVAL, "a quote is not closed in the setting %s or %s",
                         setting_name(SETTING_RSH_AGENT), setting_name(SETTING_RSH_ARGS));
    backend->name = backend->program.items[0];
    /* ssh gives its words to exactly one shell, so a path can be quoted for it. */
    backend->takes_any_path = backend->has_shell = is_real_ssh(backend);
    backend->carries_channel = is_real_ssh(backend) && !may_drop_stdin(&backend->program) &&
                               !may_drop_stdin(&backend->arguments);
    return 0;
}

/* A terminal would damage frames, and nobody would see a prompt. ConnectTimeout keeps TCP's
 * back-off from growing so long that it misses a host which comes up late. */
static void add_ssh_options(struct strings *out)
{
    long share = setting_number(SETTING_LAUNCH_TIMEOUT) / 4;
    char *options =
        alloc_format("-T -o BatchMode=yes -o ConnectTimeout=%ld", share > 10 ? share : 10);
    strings_add_words(out, options, " ");
    free(options);
}

static void command(const struct backend *backend, const struct host *host, bool is_fresh,
                    struct strings *out)
{
    /* A host's own port goes first, since ssh keeps the first value that it is given. */
    size_t before_port = is_real_ssh(backend) ? 1 : backend->program.count;
    for (size_t i = 0; i < backend->program.count; i++) {
        strings_add(out, backend->program.items[i]);
        if (host->port && i + 1 == before_port) {
            char port[16];
            snprintf(port, sizeof port, "%d", host->port);
            strings_add(out, "-p");
            strings_add(out, port);
        }
    }
    strings_add_all(out, &backend->arguments);
    if (is_real_ssh(backend))
        add_ssh_options(out);
    strings_add(out, host->name);
}

const struct backend_ops ssh_backend = {
    .open = open_ssh,
    .command = command,
    .agent_outlives_command = true,
    .diagnoses = diagnoses,
};
