#include "transport/fabric/signal_guard.h"

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>

enum { STANDARD_SIGNALS = 32 };

int signal_guard_run(const char *const *defaults, int (*start)(void *context, struct cause *cause),
                     void *context, struct cause *cause)
{
    for (; *defaults; defaults += 2)
        if (setenv(defaults[0], defaults[1], false) < 0)
            return cause_from_errno(cause, "setenv");
    struct sigaction before[STANDARD_SIGNALS];
    for (int number = 1; number < STANDARD_SIGNALS; number++)
        if (sigaction(number, NULL, &before[number]) < 0)
            return cause_from_errno(cause, "sigaction");
    int rc = start(context, cause);
    for (int number = 1; number < STANDARD_SIGNALS; number++)
        (void)sigaction(number, &before[number], NULL); /* refused only for SIGKILL and SIGSTOP */
    return rc;
}
