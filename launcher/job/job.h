/* job.h - what the user asked for: options, files and environment as one description. */
#pragma once

#include "launcher/job/hosts.h"
#include "launcher/job/policy.h"
#include "launcher/job/program.h"

/* One program of the job: the part of a command line between colons. */
struct section {
    struct program program;
    int rank_count;              /* 0 if unstated */
    struct hosts hosts;          /* if there are none, it may use all the job's */
    struct hosts hostfile_hosts; /* from its hostfile, until parsing is over */
};

/* One line of a rankfile. */
struct rankfile_entry {
    int host;   /* an index into the job's hosts */
    char *cpus; /* as cpu_choice_mark takes them; or NULL */
};

/* How the ranks' output is labelled, and where it goes. */
struct output_style {
    bool tagged, timestamped, merges_stderr;
    char *prefix_pattern;
    char *file_patterns[2]; /* for stdout and stderr, in place of mpirun's own */
    char *folder;           /* for a copy of each stream */
    bool folder_lacks_job, folder_only;
};

/* How pods are reached. */
struct kubernetes {
    bool is_used;
    char *selector;         /* which stands for the job's hosts; or NULL */
    struct strings options; /* for every kubectl command */
    char *container;        /* or NULL */
};

struct job {
    enum { JOB_RUN, JOB_SHOW_HELP, JOB_SHOW_ALL_HELP, JOB_SHOW_VERSION } action;
    struct section *sections;
    int section_count;
    struct hosts hosts;     /* once parsing is over, those of every section too */
    char *default_hostfile; /* from the command line; or NULL */
    struct policy policy;
    struct rankfile_entry *rankfile;
    int rankfile_size;
    int gpus_per_rank; /* 0 to leave GPUs alone */

    struct strings variables; /* NAME=VALUE for every section */
    bool skips_defaults, torch_env;
    struct output_style output;
    int stdin_rank;
    int timeout;       /* seconds, or 0 */
    int universe_size; /* 0 for the job's size */
    char *prefix;      /* where Muster is on other hosts; or NULL */
    char *summary;     /* a path; or NULL */
    bool local_only;
    struct kubernetes kubernetes;

    bool dry_run, shows_map, shows_hosts, shows_bindings, quiet, verbose;
};
