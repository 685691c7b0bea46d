#include "transport/shm/pull.h"

#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/settings.h"

/* Yama lets a process be traced only by its ancestors, and by the descendants of one process that
 * it names. The parent of a rank is usually that of all the host's ranks. Naming init would admit
 * every process of the user. */
void pull_allow(const struct token *token, struct pull_source *out)
{
    pid_t parent = getppid();
    if (parent > 1 && !setting_is_on(SETTING_STACK_TRACES)) /* which has named the agent */
        (void)prctl(PR_SET_PTRACER, parent, 0, 0, 0); /* fails without Yama, which is as good */
    *out = (struct pull_source){ getpid(), token, *token };
}

static bool read_from(pid_t pid, void *into, const void *from, size_t length)
{
    return process_vm_readv(pid, &(struct iovec){ into, length }, 1,
                            &(struct iovec){ (void *)from, length }, 1, 0) == (ssize_t)length;
}

bool pull_copy(const struct pull_source *source, enum pull_access *access, void *into,
               const void *from, size_t length)
{
    if (*access == PULL_UNTRIED) {
        struct token found;
        bool is_peer = read_from(source->pid, &found, source->token_address, sizeof found) &&
                       token_equal(&found, &source->token);
        *access = is_peer ? PULL_ALLOWED : PULL_DENIED;
    }
    return *access == PULL_ALLOWED && read_from(source->pid, into, from, length);
}
