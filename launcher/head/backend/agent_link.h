/* agent_link.h - the head's link to one host: the process that is or leads to its agent, and the
 * channel. A host that may only be late is tried again until launch_timeout. A link ends once, when
 * both of those are gone. */
#pragma once

#include "launcher/control/channel.h"
#include "launcher/head/backend/command.h"
#include "launcher/head/backend/connect_back.h"
#include "launcher/head/backend/ssh.h"

struct agent_link;

struct agent_link_events {
    /* The agent has answered. */
    void (*ready)(struct agent_link *link);
    void (*frame)(struct agent_link *link, enum control_type type, struct wire_reader *body);
    /* `problem` is a sentence for the user, or NULL if the link was released first. */
    void (*ended)(struct agent_link *link, const char *problem);
};

struct agent_link {
    const struct host *host;
    struct channel channel;
    const char *retry_reason; /* why the last attempt to reach the host failed; or NULL */
    time_t answered_at;
    enum { AGENT_LINK_UNUSED, AGENT_LINK_STARTING, AGENT_LINK_READY, AGENT_LINK_ENDED } state;
    int agent_pid;    /* on its host */
    bool timed_out;   /* before the agent answered */
    bool fell_silent; /* afterwards */

    bool verbose, released;
    bool connected_back; /* so the channel no longer depends on the process */
    bool is_attempting;  /* it counts against the limit on attempts at once */
    enum agent_place place;
    const struct agent_link_events *events;
    struct connect_back connect_back;
    struct command command;
    ev_tstamp give_up_at;
    ev_timer deadline, retry;
    char *problem, *last_error;
};

/* Forks the local host's agent. Call it before the event loop exists, and then agent_link_start.
 * Returns 0 or -errno. */
int agent_link_fork_local_agent(void);
/* Once every link has ended: clears up after the local agent, if it did not end in good order. */
void agent_link_bury_local_agent(void);
/* Failure is reported through `ended`, but never before this returns. */
void agent_link_start(struct agent_link *link, const struct host *host,
                      const struct agent_link_events *events, bool verbose);
/* Tells the agent that it is no longer needed, or stops trying to reach it. */
void agent_link_release(struct agent_link *link);
/* Gives up a host that has gone silent. */
void agent_link_lose(struct agent_link *link, int silent_seconds);
void agent_link_free(struct agent_link *link);
