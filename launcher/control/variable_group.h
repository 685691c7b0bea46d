/* variable_group.h - recognises the environment variables that mpirun treats specially.
 * A variable may be in several groups. environment.h decides what each group means for a rank, and
 * mpirun(1) lists the patterns. */
#pragma once

#include <stdbool.h>

enum variable_group {
    VARIABLES_SETTINGS,     /* must agree across a job */
    VARIABLES_SEARCH_PATHS, /* lists of folders, such as PATH */
    VARIABLES_CREDENTIALS,  /* look like secrets, or say where one is */
    VARIABLES_IDENTITY,     /* say which pod, machine or member of a larger job this is */
    VARIABLES_SESSION,      /* true only in this login on this machine */
    VARIABLES_NODE,         /* what a scheduler has given the job on this node */
    VARIABLES_PROVIDED,     /* a login or a scheduler gives each host its own */
    VARIABLES_SLURM_JOB,    /* the same for a whole Slurm job */
    VARIABLES_TASK,         /* give a process its place in another launcher's job */
    VARIABLES_TORCH_TASK,   /* give a process its place in a PyTorch job */
    VARIABLES_MPI_ADVICE,   /* what other MPI libraries are told about one job on one host */
    VARIABLES_SRUN_OPTIONS, /* options to srun that are meant for the job's tasks, and not agents */
    VARIABLES_FOR_AGENTS,   /* what a login would give an agent, and what a launch agent may need */
};

/* `assignment` is NAME=VALUE. Only VARIABLES_CREDENTIALS looks at the value. */
bool variable_group_has(enum variable_group group, const char *assignment);
