/* client.h - a rank's connection to its launcher, through which it finds the rest of its job.
 *
 * It speaks PMI-1 if the launcher offers a socket in PMI_FD, and PMIx otherwise. PMI-1 comes first
 * because it needs no library. With no launcher, the job is this process alone (a singleton), which
 * must not put, get or fence.
 *
 * A process has one launcher, so the client's state is static. The caller serialises the calls.
 * Functions return 0 or -errno unless they say otherwise. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/message.h"
#include "common/stack.h"
#include "common/wait_table.h"
#include "pmi/abort.h"
#include "pmi/spawn_request.h"

struct pmi_job {
    int rank, size;
    int *host_of; /* for each rank, a number that the ranks of one host share */
    struct wait_table_entry *wait_table; /* this rank's; NULL except under Muster's mpirun */
    struct crash_record *crash_record;   /* the same */
    struct profile_record *profile;      /* this rank's; NULL without --profile or --trace */
    /* A hash of the PMI-1 kvsname or the PMIx namespace, so it is the same at every rank. Two jobs
     * have the same id only by a chance of one in 2^32. A singleton's is random. */
    uint32_t id;
    bool is_under_muster; /* the launcher is Muster's mpirun */
    char *parent_port;    /* at which the job that has spawned this one accepts; or NULL */
};

/* Muster's mpirun starts each job's name with this, which is how a rank recognises it. */
#define PMI_OWN_JOB_PREFIX "muster-"

/* Connects to the launcher and describes the job. It may be called again after pmi_client_close.
 * Until then, common/fatal.h asks the launcher to end the job when it ends this process. `abi`
 * names the ABI that the library presents, for Muster's mpirun to report. */
int pmi_client_open(const char *abi, struct pmi_job *out, struct cause *cause);
/* Tells the launcher that this rank has finalized. Frees the job's host_of and parent_port. If the
 * process has started an mpirun of its own (singleton.h), this waits for all that it has spawned.
 */
int pmi_client_close(void);
/* Asks the launcher to end the job, and to name `peer_rank` as the cause. Returns false if the
 * launcher is not Muster's or cannot be reached, and then the caller must abort instead. */
bool pmi_client_report_error(enum error_report error_report, int peer_rank, const char *detail);
/* The same for a caller that is about to end this process. The report is sent with the abort, and
 * so after the program's output has been flushed. `detail` must last until then. */
bool pmi_client_report_at_abort(enum error_report error_report, int peer_rank, const char *detail);

/* The values of MPI_APPNUM and MPI_UNIVERSE_SIZE. */
enum pmi_number { PMI_PROGRAM_NUMBER, PMI_UNIVERSE_SIZE };
/* Returns the number, or a negative value if the launcher does not give it. */
int pmi_client_number(enum pmi_number which);

/* Which ranks need a value. */
enum pmi_scope { PMI_SCOPE_JOB, PMI_SCOPE_HOST };
/* Publishes this rank's value for `name`, of any length. Others see it after the next fence. */
int pmi_client_put(const char *name, enum pmi_scope scope, const void *value, size_t length);
/* Fetches a rank's value. Returns its length, or -ENOENT if the rank published none. Unless it is
 * told to wait, it returns -EAGAIN while Muster's mpirun brings the value to this host, and must
 * then be called again. Other launchers always make it wait. */
int pmi_client_get(const char *name, int rank, void *value, size_t capacity, bool wait);
/* Only after that -EAGAIN: whether the launcher has fetched something since the last call. Until it
 * has, sleep on pmi_client_fd. */
bool pmi_client_has_fetched(void);

/* A flag is one bit for the whole job, which costs each rank only one look-up. Every rank puts it
 * before a fence. Afterwards all get 1 if any rank raised it, and otherwise 0. Under another
 * launcher, whose store may not let several ranks put one key, only rank 0 can raise it. */
int pmi_client_put_flag(const char *name, bool is_raised);
int pmi_client_get_flag(const char *name);

/* A fence takes two steps, so that messages can keep moving while the other ranks arrive. Unless it
 * is told to wait, pmi_client_fence_end returns -EAGAIN until all ranks have begun the fence. */
int pmi_client_fence_begin(void);
int pmi_client_fence_end(bool wait);
/* A descriptor that becomes readable when pmi_client_fence_end is worth calling again or, during a
 * spawn, pmi_client_spawn_end. */
int pmi_client_fd(void);

/* A spawn takes two steps too, and a process has one under way at a time. The new job gets `port`
 * as its parent_port. pmi_client_spawn_end returns -EAGAIN until all the new ranks have entered
 * MPI_Init, and then gives each program's count of them. Another call to the launcher may take the
 * answer off the descriptor, so a sleep on that must have a limit if other threads make any. */
int pmi_client_spawn_begin(const struct pmi_program *programs, int count, const char *port,
                           struct cause *cause);
int pmi_client_spawn_end(int started[], struct cause *cause);
/* These return -EEXIST for a name that is taken, and -ENOENT for one that is not published. */
int pmi_client_publish(const char *name, const char *port, struct cause *cause);
int pmi_client_look_up(const char *name, char *port, size_t capacity, struct cause *cause);
int pmi_client_unpublish(const char *name, struct cause *cause);
