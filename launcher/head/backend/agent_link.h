/* agent_link.h - the head's link to one host's agent: the process that is the agent or leads to it
 * (ssh, say), and the channel.
 *
 *     UNUSED --start--> STARTING --CONTROL_HELLO--> READY
 *                          |                          |
 *                          +---------> ENDED <--------+
 *
 * While a link is STARTING, its command is run again if the backend's diagnosis is that the host
 * may only be late, or that the agent may be at another place, until launch_timeout. An agent of
 * another protocol counts as missing, and the last resort is to send a copy. A READY link
 * whose stream has broken stays READY while it is given another (reattach.h). A link ends
 * once, when its process and its channel are both gone. No event is called from inside
 * agent_link_start or agent_link_release. */
#pragma once

#include "launcher/head/backend/agent_copy.h"
#include "launcher/os/host_network.h"

struct agent_link;

struct agent_link_events {
    /* The agent has said hello. */
    void (*ready)(struct agent_link *link);
    /* Gets each later frame, and leaves `body` failed if it is malformed. */
    void (*frame)(struct agent_link *link, enum control_type type, struct wire_reader *body);
    /* `problem` is a sentence for the user, or NULL if the link was released first. */
    void (*ended)(struct agent_link *link, const char *problem);
    /* The stream and its command have gone, but the agent may be running. The link waits for
     * agent_link_take_over or agent_link_lose. Only a link that may_reattach gets this. */
    void (*broken)(struct agent_link *link);
};

/* All zeros is an unused link. */
struct agent_link {
    /* For the owner */
    void *owner;
    struct backend *backend;
    const struct host *host;
    struct channel channel;
    const char *retry_reason; /* why the command last had to be run again; or NULL */
    ev_tstamp give_up_at;     /* when launch_timeout runs out, by the event loop's clock */
    ev_tstamp first_run_at;   /* when its command first had a turn; or 0 */
    time_t answered_at;       /* when the hello came; or 0 */
    int64_t broken_at;        /* when its stream ended, by now_ns(); or 0 while it has one */
    enum { AGENT_LINK_UNUSED, AGENT_LINK_STARTING, AGENT_LINK_READY, AGENT_LINK_ENDED } state;
    char library[32];           /* that setting, in the host's own environment; or "" */
    enum library_set libraries; /* those that are installed with the agent */
    bool is_at_own_path;        /* The agent was found at the same path as mpirun. */
    bool released;              /* agent_link_release was called */
    bool has_started_mpi;       /* The owner has had CONTROL_ALL_STARTED. */
    bool is_done;               /* The owner has had CONTROL_DONE. */
    bool was_preempted;         /* The owner has had a warning about its host. */
    bool timed_out;             /* no hello came within launch_timeout */
    bool was_given_up;          /* agent_link_lose was called */
    bool has_exited;            /* Its command, or a warning, has shown that its ranks are gone. */
    bool ran_out_of_memory;     /* A probe has found that the kernel killed the agent's cgroup. */

    /* From the hello */
    int cores;
    struct host_network network;

    /* For a backend that has add_task */
    struct command command;
    struct connect_back connect_back;
    enum agent_place place; /* where the command looks for the agent */
    bool is_task; /* The agent is a task of the backend's command, and that task has not ended. */
    bool verbose;

    /* For reattach.c and the heartbeat monitor */
    bool may_reattach;     /* The agent has been sent CONTROL_MAY_REATTACH. */
    bool is_attaching;     /* A probe has been sent CONTROL_ATTACH, so the stream may end. */
    struct buffer contact; /* from the hello; empty if the agent cannot be attached to */
    char *last_error;      /* the command's words behind retry_reason, or why a probe has failed */
    enum verdict verdict;  /* on the last run of the command */

    /* Private */
    unsigned tried_places;     /* a bit for each at which the agent was missing */
    bool is_probe;             /* Its command is not run again after a pause. */
    bool is_fresh;             /* as backend_ops.command takes it */
    bool is_relayed;           /* It has taken over a probe's stream. */
    bool was_task;             /* so the host has yet to get a command of its own */
    bool lacks_stdio;          /* as an earlier run of the command has shown */
    bool counts_as_starting;   /* against the backend's max_starting */
    bool found_other_protocol; /* so the present command is being killed */
    bool connected_back;       /* so the channel no longer depends on the process */
    const struct agent_link_events *events;
    struct agent_copy copy;
    struct command first_command; /* kept once it is relayed, as the agent may die with it */
    ev_timer deadline; /* for the hello, a connection back, or the second of process and channel */
    ev_timer retry;
    char *other_version; /* that of the last agent with another protocol; or NULL */
    char *break_reason;  /* the sentence for its last broken stream; or NULL */
    char *problem;       /* why the link is ending; or NULL */
};

/* The link must be unused, or freed. Any failure is reported through `ended`. With `verbose`, it
 * reports its steps as BACKEND_PROGRESS. */
void agent_link_start(struct agent_link *link, struct backend *backend, const struct host *host,
                      const struct agent_link_events *events, void *owner, bool verbose);
/* The same, quietly, for a second agent on the host of `first`, which has been ready. */
void agent_link_start_probe(struct agent_link *link, const struct agent_link *first, bool is_fresh,
                            const struct agent_link_events *events, void *owner);
/* Takes the stream and the command of a probe, given its CONTROL_RESUME. The probe is released. */
void agent_link_take_over(struct agent_link *link, struct agent_link *probe,
                          struct wire_reader *body);
/* Tells the agent that it is no longer needed, by closing the channel, or stops trying to reach it.
 * It may be called in any state. */
void agent_link_release(struct agent_link *link);
enum { AGENT_LINK_NO_STATUS = -1 };
/* Notes the exit status of a link's task. If the agent never said hello, the host gets a command of
 * its own, unless there is no status because the backend's whole command has ended. */
void agent_link_end_task(struct agent_link *link, int status);
/* Gives up a host that has gone silent, or at once if its agent is known to be gone. */
void agent_link_lose(struct agent_link *link, int silent_seconds);
/* Releases the link, without waiting for it to end, and makes it unused. Do not call it from one of
 * the link's events. */
void agent_link_free(struct agent_link *link);
