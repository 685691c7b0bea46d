#include "launcher/head/backend/diagnosis.h"

#include <fnmatch.h>

#include "common/util.h"
#include "launcher/control/control.h"

#define ASKS_FOR_PASSWORD                                                                          \
    "it took no key and wants a password, which nobody can type; use ssh-copy-id"

/* The first row that fits decides. */
static const struct {
    const char *pattern;
    struct diagnosis diagnosis;
} table[] = {
    { AGENT_NAME ":*", { VERDICT_FATAL, NULL } },
    { "*error while loading shared libraries*", { VERDICT_FATAL, NULL } },

    { "*Permission denied (*password*", { VERDICT_FATAL, ASKS_FOR_PASSWORD } },
    { "*Permission denied (*keyboard-interactive*", { VERDICT_FATAL, ASKS_FOR_PASSWORD } },
    { "*Permission denied (*",
      { VERDICT_FATAL, "it refused every key; check the user name and its authorized_keys" } },
    { "*Host key verification failed*",
      { VERDICT_FATAL, "its key is unknown or has changed; put the right one in known_hosts, "
                       "or for a new host give ssh -o StrictHostKeyChecking=accept-new" } },

    { "*(Forbidden)*",
      { VERDICT_FATAL,
        "RBAC refuses it; mpirun needs get and list on pods, and create on pods/exec" } },
    { "*exec failed*no such file or directory*", { VERDICT_NO_AGENT, NULL } },
    { "*executable file*not found*", { VERDICT_NO_AGENT, NULL } },
    { "*(NotFound): pods *", { VERDICT_RETRY, "no such pod" } },
    { "*does not have a host assigned*", { VERDICT_RETRY, "pod is not scheduled" } },
    { "*unable to upgrade connection: * not *", { VERDICT_RETRY, "container is not running" } },
    { "*container is in CONTAINER_* state*", { VERDICT_RETRY, "container is not running" } },
    { "*error dialing backend*", { VERDICT_RETRY, "kubelet does not answer" } },
    { "*error sending request*", { VERDICT_RETRY, "kubelet does not answer" } },

    { "*Could not resolve hostname*", { VERDICT_RETRY, "name does not resolve" } },
    { "*connect to host*Connection refused*", { VERDICT_RETRY, "sshd is not listening" } },
    { "*connect to host*No route to host*", { VERDICT_RETRY, "no route" } },
    { "*connect to host*Network is unreachable*", { VERDICT_RETRY, "no route" } },
    { "*connect*timed out*", { VERDICT_RETRY, "no answer" } },
    { "*ssh exited with status 255", { VERDICT_RETRY, "ssh is told to be quiet about why" } },
    { "*Connection reset by*", { VERDICT_RETRY, "sshd hung up" } },
    { "*Connection closed by*", { VERDICT_RETRY, "sshd hung up" } },
};

struct diagnosis diagnosis_of(const char *last_line)
{
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (fnmatch(table[i].pattern, last_line, FNM_CASEFOLD) == 0)
            return table[i].diagnosis;
    return (struct diagnosis){ VERDICT_UNKNOWN, NULL };
}
