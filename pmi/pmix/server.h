/* server.h - OpenPMIx's server library, serving one host's ranks.
 * It runs a thread of its own. Whatever it needs from its host is queued as an upcall, for the
 * launcher's thread to take and to complete. There is one in a process. */
#pragma once

#include "common/message.h"
#include "pmi/request.h"

/* The server's own name is the job's with this added. */
#define OPENPMIX_SERVER_SUFFIX "-server"
/* The ranks' part of the job's folder. Open MPI 4 has it removed when a rank finalizes, which must
 * spare the server's files. */
#define OPENPMIX_RANKS_FOLDER "/ranks"

struct openpmix_job {
    const char *name;
    int size, universe_size;
    int *host_of; /* for each rank, an index into `hosts` */
    struct strings hosts;
    int own_host;
    int program_count;
    int *program_sizes;
    const char **local_cpus; /* for each rank of this host, as in "0-3,8"; NULL if it is unbound */
    bool is_oversubscribed;
    void *topology; /* hwloc's; it must outlive the server */
    char *folder;   /* for temporary files; or NULL */
};

struct upcall {
    enum upcall_kind {
        UPCALL_CONNECTED,
        UPCALL_FINALIZED,
        UPCALL_ABORT,       /* `number` is the code */
        UPCALL_LOG,         /* `body` is text, for the descriptor `number` */
        UPCALL_REQUEST,     /* `body` is that of the request of kind `number` */
        UPCALL_FETCHED,     /* `body` is what `rank` has committed, unless `number` is an errno */
        UPCALL_UNSUPPORTED, /* completing it refuses it */
    } kind;
    int rank, number;
    struct buffer body;
};

struct openpmix_server {
    /* Hands over a rank's connection, which the caller has vetted. Returns 0 or -errno. */
    int (*adopt)(int fd);
    /* Leads to an UPCALL_FETCHED once that rank, of this host, has committed its data. */
    void (*fetch)(int rank);
    /* Returns NULL if none is waiting. */
    struct upcall *(*take)(void);
    /* Frees the upcall. `error` and `answer` are as in request.h. */
    void (*complete)(struct upcall *upcall, int error, struct wire_reader *answer);
    void (*stop)(void);
};

/* `wake` is called, on any thread, when an upcall is waiting. Returns NULL on failure. */
const struct openpmix_server *openpmix_server_start(const struct openpmix_job *job,
                                                    void (*wake)(void), struct cause *cause);
