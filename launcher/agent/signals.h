/* signals.h - what an agent does with the signals that it gets, and with those that the head sends.
 *
 * The ranks get a signal once, even if it reaches the agent both ways, since a second one could
 * interrupt a checkpoint. Slurm signals all of a step's processes by itself. A SIGTERM from anyone
 * else means that the host is shutting down. */
#pragma once

#include <signal.h>

#include "launcher/agent/attach.h"

/* The owner sets the first four fields when it has them, and clears the rest. The watchers stay
 * active until the process exits, so that a late signal cannot interrupt the cleaning up. */
struct signals {
    struct channel *head;
    struct attach_listener *listener; /* or NULL */
    struct ranks *ranks;              /* NULL until the launch */
    bool are_ignored;                 /* by a relay, which must outlast the agent that it serves */

    bool is_in_slurm;
    int64_t terminated_at;     /* when the ranks got SIGTERM; or 0 */
    int64_t by_slurm_at[NSIG]; /* when Slurm last sent each, if the head has not since; or 0 */
    ev_signal watchers[7];
};

/* A signal that comes before the launch, and would end a process, ends the event loop. */
void signals_watch(struct signals *signals);
/* Takes a CONTROL_SIGNAL. */
void signals_take_frame(struct signals *signals, struct wire_reader *body);
