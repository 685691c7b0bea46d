/* backend.h - the ways to start an agent on a host.
 *
 * Each way is a struct backend_ops in a file of its own: local.c for mpirun's own host, and
 * kubectl.c, slurm.c and ssh.c for the others. A backend names the command that starts an agent,
 * and says what that command's failures mean. agent_link.c runs the command, and does all that the
 * backends have in common: retries, time limits, the hello and connecting back. No other code asks
 * which backend is in use. To add one, write its operations and add a row to the table in
 * backend.c.
 *
 * A struct backend is one attempt's use of a backend. */
#pragma once

#include "launcher/head/backend/command.h"
#include "launcher/head/backend/connect_back.h"
#include "launcher/head/backend/watchdog.h"
#include "launcher/job/job.h"
#include "launcher/os/installation.h"

/* The places where the agent is looked for on a host, in order. A shell looks in all of them, and
 * then asks for a copy (agent_copy.h). */
enum agent_place {
    AGENT_AT_PREFIX,
    AGENT_AT_OWN_PATH,
    AGENT_ON_PATH,
    AGENT_BY_SHELL,
    AGENT_PLACES
};

/* What a line on a failed command's stderr says about trying again. */
enum verdict {
    VERDICT_UNKNOWN,
    VERDICT_FATAL,
    VERDICT_REFUSED,   /* A login has failed. Trying it often could get the user banned. */
    VERDICT_FORBIDDEN, /* It is fatal, unless a server that was down is still starting. */
    VERDICT_RETRY,     /* The host may yet come up. */
    VERDICT_NO_AGENT,  /* The host works, but the agent is not at the place that was tried. */
    VERDICT_TRAILER,   /* The line says nothing, and the one before it has the cause. */
    /* The pattern is of two lines, and the first has the cause of the second. They are joined with
     * "; " and then diagnosed as one. Such rows come first. */
    VERDICT_PAIR,
};

struct diagnosis {
    const char *pattern; /* of the line, for fnmatch, in any case */
    enum verdict verdict;
    const char *meaning; /* for the user, in a few words; or NULL */
};

/* What a backend tells its owner. All but the first come with a line of text for the user. */
enum backend_event {
    BACKEND_FOUND_HOSTS, /* find_hosts has added them to the job. */
    BACKEND_FAILED,      /* find_hosts has given up. */
    BACKEND_PROGRESS,    /* The line is to be printed now. */
    BACKEND_REMARK,      /* The line adds to the report of the job's failure. */
    BACKEND_JOB_ENDED,   /* So does this one, and the job must not restart. */
    /* These concern one host. */
    BACKEND_PREEMPTED,     /* It is about to be taken away. */
    BACKEND_OUT_OF_MEMORY, /* It was lost because the kernel killed its whole cgroup. */
};

/* The text of BACKEND_PREEMPTED where the agent itself has said so. */
#define PREEMPTED_BY_SIGTERM "its agent got SIGTERM"

typedef void backend_on_event(void *owner, enum backend_event event, const struct host *host,
                              const char *text);

struct agent_link;
struct backend;

/* Only `open` is required. */
struct backend_ops {
    /* Choosing */

    /* Whether the job is to use this backend. The last row of the table is never asked. */
    bool (*is_chosen)(const struct job *job);
    /* Reads the settings, and fills in the backend's description. Returns 0 or -errno. */
    int (*open)(struct backend *backend, struct cause *cause);
    /* Stops what is under way, and frees `state`. It is called even if `open` failed. */
    void (*close)(struct backend *backend);
    /* Called only for a job that names no hosts. It ends with BACKEND_FOUND_HOSTS or
     * BACKEND_FAILED, possibly before it returns. */
    void (*find_hosts)(struct backend *backend);
    /* For a restart, whether or not the job names hosts. Adds those that are running now and not
     * being deleted, and sets `awaited`. Returns 0, -EAGAIN while it waits for its first answer, or
     * -EIO. */
    int (*list_hosts)(struct backend *backend, struct hosts *out);

    /* Starting agents */

    /* Appends the words of the command that runs a program on `host`. The program follows. With
     * `is_fresh`, the command must not share a connection that is open already. */
    void (*command)(const struct backend *backend, const struct host *host, bool is_fresh,
                    struct strings *out);
    /* An agent goes on running if its command dies, so the head may attach to it again. */
    bool agent_outlives_command;
    /* How many commands may be waiting for their agent's hello at once, or 0 for any number. */
    int max_starting;
    /* Called once for each host that will be needed, before any link starts. It may start the
     * agent by some means other than `command`. Returns 0 or -errno. */
    int (*prestart)(struct backend *backend);
    /* Hands over the process and returns the channel of a prestarted agent, or returns -1. */
    int (*take_prestarted)(struct backend *backend, pid_t *pid);
    /* Makes a link's first agent a task of one command for all hosts; see agent_link_end_task. */
    void (*add_task)(struct backend *backend, struct agent_link *link);

    /* Diagnosing */

    /* Called at the launch. From then on the backend may report BACKEND_PREEMPTED. */
    void (*watch_hosts)(struct backend *backend);
    /* The first row that fits decides. A row with no pattern ends the list. */
    const struct diagnosis *diagnoses;
    /* Returns text to follow the message that the agent is missing, or "". */
    const char *(*hint_at_missing_agent)(const struct command *command);
    /* Returns why a running agent was lost, given the command's last line. */
    const char *(*explain_loss)(const struct backend *backend, const char *last_line);
    /* Asks what has become of a lost host since `well_at`. It answers with BACKEND_REMARK. */
    void (*investigate_loss)(struct backend *backend, const struct host *host, time_t well_at);
};

extern const struct backend_ops local_backend, kubectl_backend, slurm_backend, ssh_backend;

struct backend {
    const struct backend_ops *ops;
    struct job *job;
    backend_on_event *on_event;
    void *owner;

    /* The description, which `open` fills in */
    const char *name;                  /* of the command, in messages */
    struct strings program, arguments; /* the command's first words, and the user's options */
    /* The command is known to carry stdin and stdout, and to last as long as the agent. Otherwise
     * the agent is also told how to connect back. */
    bool carries_channel;
    /* The agent's path arrives intact, whatever characters it has. */
    bool takes_any_path;
    bool has_shell;     /* Exactly one shell reads the program's words. */
    bool doubts_prefix; /* The agent is more likely at mpirun's own path. */
    void *state;        /* the backend's own */

    /* What is under way, for the owner to read */
    struct cause awaited;  /* what find_hosts is waiting for; or empty */
    bool is_investigating; /* investigate_loss has yet to finish */

    /* Shared by the backend's links */
    char *agent_at_prefix;    /* or NULL */
    struct image agent_image; /* empty until a shell is started */
    int starting;             /* the count that max_starting limits */
    bool is_failing;          /* A command has failed, and no agent has answered since. */
    ev_tstamp started_at;     /* of the last command */
    struct connect_back_server *connect_back;
    struct watchdog watchdog;
    struct cause shared_error; /* the last words of the command for all hosts; or empty */
};

/* Returns the backend that reaches the job's other hosts. */
const struct backend_ops *backend_choose(const struct job *job);
/* Needs no event loop. Returns 0, -EINVAL for the user's mistake, or another -errno. */
int backend_create(const struct backend_ops *ops, struct job *job, backend_on_event *on_event,
                   void *owner, struct backend **out, struct cause *cause);
/* Free its links first. Accepts NULL. */
void backend_destroy(struct backend *backend);

/* Whether a command must wait for its turn. */
bool backend_is_busy(const struct backend *backend);
/* Formats a line and calls on_event. */
void backend_notify(struct backend *backend, enum backend_event event, const char *format, ...)
    PRINTF_LIKE(3);
/* Reports, as BACKEND_PROGRESS, that a command is being run. */
void backend_show_command(struct backend *backend, const struct strings *words);
/* Appends text as one word of a shell's. */
void backend_quote(struct buffer *out, const char *text);
/* Returns the program to run for a place, or NULL if there is no such place. */
const char *backend_agent_path(const struct backend *backend, enum agent_place place);
/* The same, but also NULL if the backend's command cannot name it safely. */
const char *backend_agent_at(const struct backend *backend, enum agent_place place);
/* Appends the words that a host runs for that place: the job's launch agent, and the program. */
void backend_add_agent(const struct backend *backend, enum agent_place place, struct strings *out);
/* Returns the line that best tells why a command ended, with any that it pairs with, or else how
 * the command ended. The caller frees it. */
char *backend_last_line(const struct backend *backend, const struct command *command);
struct diagnosis backend_diagnose(const char *last_line);
