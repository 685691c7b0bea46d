/* program.h - the part of a job's description that reaches the agents, and the limits on a job. */
#pragma once

#include "common/text.h"

#define VISIBLE_GPUS_VARIABLE "CUDA_VISIBLE_DEVICES"

/* Starts a message about a spawned job. Users know the first job as number 1, as in Open MPI. */
#define SPAWNED_JOB_LABEL "spawned job %d: "

enum { MAX_RANKS = 1000000, MAX_GPUS = 256, STDIN_TO_ALL = -1, STDIN_TO_NONE = -2 };

/* What the user says about one of the job's programs. */
struct program {
    struct strings argv;
    struct strings fork_agent; /* a wrapper's words, which go before argv; may be empty */
    struct strings variables;  /* NAME=VALUE; these override all others */
    char *directory;           /* the working directory, which must exist; or NULL */
    char *search_path;         /* folders to try before PATH; or NULL */
    bool skips_defaults;       /* it gets none of mpirun's variables unless they are named */
};

void program_free(struct program *program);
