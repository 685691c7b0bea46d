/* job.h - what the user asked for, gathered from options, files and the environment.
 * options.h builds it. It says nothing yet about which rank runs where; plan/ decides that. */
#pragma once

#include "launcher/job/hosts.h"
#include "launcher/job/policy.h"
#include "launcher/job/program.h"

/* One program of the job, from the part of a command line between colons. Open MPI calls this an
 * app context. Its index is the MPI_APPNUM of its ranks. */
struct section {
    struct program program;
    int rank_count;              /* 0 if unstated */
    struct hosts hosts;          /* if there are none, it may use all the job's */
    struct hosts hostfile_hosts; /* merged into `hosts` once parsing is over */
    bool preloads_binary;
    struct strings preloaded_files;
};

/* Where a rankfile puts one rank. */
struct rankfile_entry {
    int host;   /* an index into the job's hosts */
    char *cpus; /* as cpu_choice_mark takes them; or NULL */
};

/* How the ranks' output is labelled, and where it goes. */
struct output_style {
    bool tagged, timestamped, merges_stderr;
    char *prefix_pattern;   /* what each line starts with; or NULL */
    char *file_patterns[2]; /* for stdout and stderr, in place of mpirun's own */
    char *folder;           /* for a copy of each stream */
    bool folder_lacks_job;  /* nojobid: the copies' paths leave out the job's number */
    bool folder_only;       /* nocopy: the streams go to the folder and nowhere else */
    char *shown_ranks;      /* the list of those that the console shows; or NULL for all */
};

/* How pods are reached. */
struct kubernetes {
    bool is_used;
    char *selector;         /* the labels that choose the pods; or NULL */
    struct strings options; /* for every kubectl command */
    char *container;        /* or NULL */
};

/* An option that names hosts, kept so that a restart can list them again. */
struct host_source {
    int section; /* or -1 for all */
    bool is_file;
    char *text; /* a path, or a list */
};

struct job {
    enum { JOB_RUN, JOB_SHOW_HELP, JOB_SHOW_ALL_HELP, JOB_SHOW_VERSION } action;
    struct section *sections;
    int section_count;
    struct hosts hosts;     /* once parsing is over, those of every section too */
    bool finds_hosts;       /* It names none, so a backend adds them. */
    char *default_hostfile; /* from the command line; or NULL */
    struct host_source *sources;
    int source_count;
    int leading_sources; /* how many of them came before --app, and so apply to every section */
    struct policy policy;
    struct policy stated_policy;     /* as it was before the hosts were known; it owns nothing */
    struct rankfile_entry *rankfile; /* by rank */
    int rankfile_size;               /* 0 without a rankfile */
    int gpus_per_rank;               /* 0 to leave GPUs alone */

    /* What Slurm's variables ask for, where no option has decided. Each is 0 if they do not. */
    int cpus_per_task;     /* hardware threads for each rank, where the job has its own */
    int ranks_per_gpu;     /* this many neighbouring ranks share each GPU */
    int plane_size;        /* ranking by node gives each host this many ranks in a row */
    bool gpus_are_implied; /* gpus_per_rank is Slurm's, so it is no error if it cannot be met */

    struct strings variables; /* NAME=VALUE for every section */
    bool skips_defaults;      /* ranks get only the variables that are named */
    bool forwards_private;    /* other hosts get credentials too, as -genvall asks */
    bool torch_env;
    struct output_style output;
    int stdin_rank; /* or STDIN_TO_ALL or STDIN_TO_NONE */
    int timeout;    /* seconds, or 0 */
    time_t started_at;
    int max_restarts;
    int min_ranks;       /* the fewest with which a restart may go on, or 0 if it needs all */
    bool wants_recovery; /* --enable-recovery */
    int universe_size;   /* 0 for slot_count, or -1 for infinite */
    char *prefix;        /* where Muster is on other hosts; or NULL */
    char *summary;       /* a path; or NULL */
    char *trace;         /* a path; or NULL */
    struct kubernetes kubernetes;
    /* A wrapper's words, which go before the agent's command on other hosts. May be empty. */
    struct strings launch_agent;

    /* The launcher that the user has named. With fork, the job can use only this machine. */
    enum {
        LAUNCHER_UNSTATED,
        LAUNCHER_SSH,
        LAUNCHER_SLURM,
        LAUNCHER_KUBECTL,
        LAUNCHER_FORK
    } launcher;
    bool needs_batch_job; /* -rmk has named a scheduler */
    bool in_slurm;        /* the hosts came from a Slurm allocation, or were checked against one */
    /* srun reaches the hosts. Each then has its node's exact name, and none is local, but
     * `hosts.local` is still the one that mpirun is on. */
    bool uses_srun;

    bool dry_run, shows_map, shows_hosts, shows_bindings, quiet, verbose;
    bool profiles, gets_stacks, checks_network;

    bool is_for_singleton; /* Its one rank must be on this machine, whatever the policy. */
    bool has_shrunk; /* It is spawned, and the key soft has got it fewer ranks for want of room. */
    char name[48];   /* of the present attempt: its PMI-1 store and PMIx namespace */
    int slot_count;  /* of all its hosts, from the launch; and no less than its ranks */

    /* For a spawned job (spawned_job.h). Each is zero in the first. */
    int number; /* in the order of their spawning */
    int parent_rank;
    char *parent_name;
    char *directory;     /* in place of mpirun's working directory; or NULL */
    struct strings keys; /* as struct spawn_request has them */

    /* What the attempts before the present one have left. Each is 0 in the first. */
    int restart_count;
    int full_size;        /* the ranks of the first */
    double seconds_spent; /* of `timeout` */
};
