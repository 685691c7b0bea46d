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
    { AGENT_NAME ":*", { PROSPECT_HOPELESS, NULL } },
    { "*error while loading shared libraries*", { PROSPECT_HOPELESS, NULL } },

    { "*Permission denied (*password*", { PROSPECT_HOPELESS, ASKS_FOR_PASSWORD } },
    { "*Permission denied (*keyboard-interactive*", { PROSPECT_HOPELESS, ASKS_FOR_PASSWORD } },
    { "*Permission denied (*",
      { PROSPECT_HOPELESS, "it refused every key; check the user name and its authorized_keys" } },
    { "*Host key verification failed*",
      { PROSPECT_HOPELESS, "its key is unknown or has changed; put the right one in known_hosts, "
                           "or for a new host give ssh -o StrictHostKeyChecking=accept-new" } },

    { "*(Forbidden)*",
      { PROSPECT_HOPELESS,
        "RBAC refuses it; mpirun needs get and list on pods, and create on pods/exec" } },
    { "*exec failed*no such file or directory*", { PROSPECT_NO_AGENT, NULL } },
    { "*executable file*not found*", { PROSPECT_NO_AGENT, NULL } },
    { "*(NotFound): pods *", { PROSPECT_LATE, "no such pod" } },
    { "*does not have a host assigned*", { PROSPECT_LATE, "pod is not scheduled" } },
    { "*unable to upgrade connection: * not *", { PROSPECT_LATE, "container is not running" } },
    { "*container is in CONTAINER_* state*", { PROSPECT_LATE, "container is not running" } },
    { "*error dialing backend*", { PROSPECT_LATE, "kubelet does not answer" } },
    { "*error sending request*", { PROSPECT_LATE, "kubelet does not answer" } },

    { "*Could not resolve hostname*", { PROSPECT_LATE, "name does not resolve" } },
    { "*connect to host*Connection refused*", { PROSPECT_LATE, "sshd is not listening" } },
    { "*connect to host*No route to host*", { PROSPECT_LATE, "no route" } },
    { "*connect to host*Network is unreachable*", { PROSPECT_LATE, "no route" } },
    { "*connect*timed out*", { PROSPECT_LATE, "no answer" } },
    { "*ssh exited with status 255", { PROSPECT_LATE, "ssh is told to be quiet about why" } },
    { "*Connection reset by*", { PROSPECT_LATE, "sshd hung up" } },
    { "*Connection closed by*", { PROSPECT_LATE, "sshd hung up" } },
};

struct diagnosis diagnosis_of(const char *last_line)
{
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (fnmatch(table[i].pattern, last_line, FNM_CASEFOLD) == 0)
            return table[i].diagnosis;
    return (struct diagnosis){ PROSPECT_UNKNOWN, NULL };
}
