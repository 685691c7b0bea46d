/* server.h - libpmix's server, which serves PMIx to the ranks of one host.
 *
 * It runs on a thread of its own. Whatever it needs from the agent is queued as an upcall, which
 * the agent's thread takes and later completes. So the agent needs no locks.
 *
 * libpmix keeps its server in global variables, so only one can run in a process at a time, and the
 * state in this folder is static. A spawned job has agents, and so servers, of its own. */
#pragma once

#include "common/message.h"
#include "pmi/pmix/upcall.h"
#include "pmi/request.h"

/* The server's own namespace is the job's with this added. */
#define OPENPMIX_SERVER_SUFFIX "-server"
/* The ranks get only this subfolder of the job's folder. Open MPI 4 has its folder removed when a
 * rank finalizes, and the server's files must survive that. */
#define OPENPMIX_RANKS_FOLDER "/ranks"

struct openpmix_job {
    const char *name; /* the namespace */
    int size, universe_size;
    int local_size; /* how many ranks this host has */
    int *host_of;   /* for each rank, an index into `hosts` */
    struct strings hosts;
    int own_host; /* an index into `hosts` */
    int program_count;
    int *program_sizes;      /* for each program, its count of ranks */
    const char **local_cpus; /* for each rank of this host, as in "0-3,8"; NULL if it is unbound */
    bool is_oversubscribed;  /* this host has more ranks than CPUs */
    void *topology;          /* from libpmix's own hwloc, and outliving the server; or NULL */
    struct strings localities; /* with no topology: `local_cpus` as PMIx's locality strings */
    char *folder;              /* for temporary files; or NULL */
    const char *parent_job;    /* the name of the job that has spawned this one; or "" */
    int parent_rank;
    /* Whether a NAME=VALUE that a rank gives for a spawn is to reach the new ranks. */
    bool (*is_for_children)(const char *variable);
    /* Whether a look-up of that key is an attempt to connect to a job of another mpirun. */
    bool (*is_foreign_port)(const char *job_name, const char *key);
};

/* The operations of a running server. */
struct openpmix_server {
    /* Hands over a rank's connection, which the caller has checked. Returns 0 or -errno. */
    int (*adopt)(int fd);
    /* Leads to an UPCALL_FETCHED once that rank, of this host, has committed its data. */
    void (*fetch)(int rank);
    /* Returns the oldest upcall, or NULL if none is waiting. */
    struct upcall *(*take)(void);
    /* Answers an upcall and frees it. `error` and `answer` have the form of the head's answers. */
    void (*complete)(struct upcall *upcall, int error, struct wire_reader *answer);
    /* Ends the server's threads, closes its sockets and frees the upcalls that are left. */
    void (*stop)(void);
};

/* Loads libpmix. Returns 0 or -errno. It sets `*path` to libpmix's, or to NULL if that version
 * takes no topology. */
int openpmix_server_load(const char **path, struct cause *cause);
/* Starts the loaded library's server. `wake` is called, on any thread, when an upcall is waiting,
 * until the server is stopped. On failure it returns NULL, and `wake` is not called again. */
const struct openpmix_server *openpmix_server_start(const struct openpmix_job *job,
                                                    void (*wake)(void *context), void *context,
                                                    struct cause *cause);
