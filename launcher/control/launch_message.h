/* launch_message.h - what the head tells an agent to start: the body of CONTROL_LAUNCH. */
#pragma once

#include "common/wire.h"
#include "launcher/job/program.h"

struct launch_rank {
    int rank;
    int program_number;      /* in the whole job */
    struct program *program; /* shared by the ranks with that number */
    char *cpus;              /* to bind it to, as cpulist_bind takes them; or NULL */
    char *gpus;              /* its CUDA_VISIBLE_DEVICES; or NULL */
};

struct launch_message {
    char
        *job_name; /* the same on every host; the PMI store and the PMIx namespace have this name */
    char *host_name; /* as the ranks are to report it */
    char *mapping;   /* every rank's host, as pmi/mapping.h encodes it; "" if that is long */
    int job_size, universe_size;
    char *directory;         /* mpirun's working directory; or "" */
    struct strings forced;   /* NAME=VALUE that ranks get whatever their host has */
    struct strings defaults; /* NAME=VALUE for where their host has no value */
    int stdin_rank;          /* or STDIN_TO_ALL or STDIN_TO_NONE */
    int grace;               /* seconds between SIGTERM and SIGKILL */
    bool merges_stderr, sets_torch_ranks;
    bool swaps_library;   /* --library muster */
    bool reports_library; /* --report-transports */
    bool profiles;        /* --profile */
    int trace_pid;        /* the id of rank 0's process in the trace; or 0 without --trace */
    bool gets_stacks;     /* --get-stack-traces */
    char *parent_job;     /* the name of the job that has spawned this one; or "" */
    int parent_rank;
    struct strings keys; /* PMI-1 keys and values, in turn, that the parent has given */
    /* Among the hosts that have ranks, in the order of their first ranks. */
    int host_number, host_count;
    int rank_count;
    struct launch_rank *ranks; /* this host's, in rising order */
};

static inline bool launch_message_reads_stdin(int stdin_rank, int rank)
{
    return stdin_rank == STDIN_TO_ALL || stdin_rank == rank;
}

/* Returns a rank's index in `ranks`, or -1 if it is not on this host. */
int launch_message_local_rank(const struct launch_message *launch, int rank);

void launch_message_encode(const struct launch_message *launch, struct buffer *out);
/* Leaves the reader failed if the message is malformed. Call launch_message_free either way. */
void launch_message_decode(struct wire_reader *in, struct launch_message *out);
/* Frees all that it points to, including the programs, CPUs and GPUs of `rank_count` ranks. */
void launch_message_free(struct launch_message *launch);
