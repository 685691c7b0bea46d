/* ssh.c - the backend for ssh, and for any stand-in that is called as `COMMAND HOST WORD...`.
 *
 * Little is known about a stand-in. It may give its words to no shell or to several, so it gets
 * only plain words. It may have no stdin, so its agent is also told how to connect back. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/backend/backend.h"
#include "launcher/os/process.h"

#define ASKS_FOR_PASSWORD                                                                          \
    "it took no key and wants a password, which nobody can type; use ssh-copy-id"

#define PROXY_FAILED "the connection through its proxy was closed"

static const struct diagnosis diagnoses[] = {
    /* The line before a failure may be a login banner, so only these are taken for its cause. A
     * host sends no banner before the exchange of versions, and ssh calls a proxy UNKNOWN. */
    { "Load key *\n*Permission denied (*", VERDICT_PAIR, NULL },
    { "sign_and_send_pubkey: *\n*Permission denied (*", VERDICT_PAIR, NULL },
    { "Access denied*\nConnection closed by *", VERDICT_PAIR, NULL }, /* from PAM */
    { "*: open failed: *\nstdio forwarding failed", VERDICT_PAIR, NULL },
    { "*\n???_exchange_identification: *", VERDICT_PAIR, NULL },
    { "*\n*Connection* UNKNOWN port 65535*", VERDICT_PAIR, NULL },
    { "debug?: *", VERDICT_TRAILER, NULL },
    { "Warning: *", VERDICT_TRAILER, NULL },
    { "Disconnected from *", VERDICT_TRAILER, NULL },
    { "Load key *", VERDICT_REFUSED, "ssh cannot use a key" },
    { "*Permission denied (*password*", VERDICT_REFUSED, ASKS_FOR_PASSWORD },
    { "*Permission denied (*keyboard-interactive*", VERDICT_REFUSED, ASKS_FOR_PASSWORD },
    { "*Permission denied (*", VERDICT_REFUSED,
      "it refused every key; check the user name and its authorized_keys" },
    { "*Too many authentication failures*", VERDICT_FATAL,
      "ssh offers it too many wrong keys; give ssh -o IdentitiesOnly=yes -i KEY" },
    { "Access denied*; Connection closed by *", VERDICT_REFUSED, "it refused the login" },
    { "*open failed: administratively prohibited*", VERDICT_FATAL, "its jump host forbids it" },
    { "Please login as the user *", VERDICT_FATAL, NULL }, /* from cloud-init */
    { "This account is currently not available*", VERDICT_FATAL, NULL },
    { "*Host key verification failed*", VERDICT_FATAL,
      "its key is unknown or has changed; put the right one in known_hosts, "
      "or for a new host give ssh -o StrictHostKeyChecking=accept-new" },
    { "Unable to negotiate with *", VERDICT_FATAL, NULL },
    { "*Could not resolve hostname*", VERDICT_RETRY, "name does not resolve" },
    { "*connect to host*Connection refused*", VERDICT_RETRY, "sshd is not listening" },
    { "*connect to host*No route to host*", VERDICT_RETRY, "no route" },
    { "*connect to host*Network is unreachable*", VERDICT_RETRY, "no route" },
    { "*connect*timed out*", VERDICT_RETRY, "no answer" },
    { "*stdio forwarding*failed*", VERDICT_RETRY, "its jump host cannot reach it" },
    { "*Connection refused*; *Connection*", VERDICT_RETRY, "sshd is not listening" }, /* from nc */
    { "*ssh exited with status 255", VERDICT_RETRY, "ssh is told to be quiet about why" },
    { "???_exchange_identification: *", VERDICT_RETRY, "sshd hung up" },
    { "banner exchange: *", VERDICT_RETRY, "sshd hung up" },
    { "Connection * by *", VERDICT_RETRY, "sshd hung up" },
    { "*; ???_exchange_identification: *", VERDICT_REFUSED, PROXY_FAILED },
    { "*; * UNKNOWN port 65535*", VERDICT_REFUSED, PROXY_FAILED },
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

/* See ssh-proxy-shell, which a lone copy of mpirun lacks. env would hide that ssh is missing. */
static void add_proxy_shell(const struct backend *backend, bool is_fresh, struct strings *out)
{
    char *folder = installation_library_folder(), *ssh = NULL, *own = getenv("SHELL");
    char *shell = alloc_format("SHELL=%s/muster/ssh-proxy-shell", folder ? folder : "");
    char *saved = alloc_format("MUSTER_SSH_SHELL=%s", own ? own : "");
    char *words[] = { "env", shell, saved, "MUSTER_SSH_FRESH=1" };
    if (access(strchr(shell, '=') + 1, X_OK) == 0 && !strchr(backend->name, '=') &&
        process_find(backend->name, NULL, false, &ssh) == 0)
        strings_add_all(out, &(struct strings){ words, COUNT_OF(words) - !is_fresh });
    free(folder), free(ssh), free(shell), free(saved);
}

static void command(const struct backend *backend, const struct host *host, bool is_fresh,
                    struct strings *out)
{
    bool is_ssh = is_real_ssh(backend);
    if (is_ssh)
        add_proxy_shell(backend, is_fresh, out);
    /* What must hold goes first, since ssh keeps the first value that it is given. A master would
     * end with this job, and take other jobs' sessions along. An open one is still used. */
    size_t before_port = is_ssh ? 1 : backend->program.count;
    for (size_t i = 0; i < backend->program.count; i++) {
        strings_add(out, backend->program.items[i]);
        if (is_ssh && i == 0)
            strings_add_words(out, "-o ControlMaster=no", " ");
        if (host->port && i + 1 == before_port) {
            char port[16];
            snprintf(port, sizeof port, "-p %d", host->port);
            strings_add_words(out, port, " ");
        }
    }
    strings_add_all(out, &backend->arguments);
    /* A terminal would damage frames, and nobody would see a prompt. ConnectTimeout keeps TCP's
     * back-off from growing so long that it misses a host which comes up late. The last -S
     * overrides any ControlPath. */
    long share = setting_number(SETTING_LAUNCH_TIMEOUT) / 4;
    char options[80];
    snprintf(options, sizeof options, "-T -o BatchMode=yes -o ConnectTimeout=%ld%s",
             share > 10 ? share : 10, is_fresh ? " -S none" : "");
    strings_add_words(out, is_ssh ? options : "", " ");
    strings_add(out, host->name);
}

const struct backend_ops ssh_backend = {
    .open = open_ssh,
    .command = command,
    .agent_outlives_command = true,
    .diagnoses = diagnoses,
};
