/* agent_link.h - the head's link to one host: the process that is or leads to its agent, and the
 * channel. A host that may only be late is tried again until launch_timeout. A link ends once, when
 * both of those are gone. */
#pragma once

#include "launcher/control/channel.h"
#include "launcher/head/backend/command.h"
#include "launcher/head/backend/connect_back.h"
#include "launcher/head/backend/rsh.h"

struct link;

struct link_events {
    /* The agent has answered. */
    void (*ready)(struct link *link);
    void (*frame)(struct link *link, enum frame_type type, struct wire_reader *body);
    /* `problem` is a sentence for the user, or NULL if the link was released first. */
    void (*ended)(struct link *link, const char *problem);
};

struct link {
    const struct host *host;
    struct channel channel;
    const char *delay; /* why the last attempt to reach the host failed; or NULL */
    time_t answered_at;
    enum { LINK_UNUSED, LINK_STARTING, LINK_READY, LINK_ENDED } state;
    int agent_pid;    /* on its host */
    bool timed_out;   /* before the agent answered */
    bool fell_silent; /* afterwards */

    bool verbose, released;
    bool called_back;   /* so the channel no longer depends on the process */
    bool is_attempting; /* it counts against the limit on attempts at once */
    enum agent_place place;
    const struct link_events *events;
    struct callback callback;
    struct command command;
    ev_tstamp give_up_at;
    ev_timer deadline, retry;
    char *problem, *last_refusal;
};

/* Forks the local host's agent. Call it before the event loop exists, and then link_start.
 * Returns 0 or -errno. */
int link_fork_local_agent(void);
/* Once every link has ended: clears up after the local agent, if it did not end in good order. */
void link_bury_local_agent(void);
/* Failure is reported through `ended`, but never before this returns. */
void link_start(struct link *link, const struct host *host, const struct link_events *events,
                bool verbose);
/* Tells the agent that it is no longer needed, or stops trying to reach it. */
void link_release(struct link *link);
/* Gives up a host that has gone silent. */
void link_lose(struct link *link, int silent_seconds);
void link_free(struct link *link);
