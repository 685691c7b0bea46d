/* client.h - how a rank finds its job: PMI-1 over the socket in PMI_FD, or else PMIx.
 * With no launcher the job is this process alone, and it may not put, get or fence.
 * Functions return 0 or -errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/message.h"
#include "common/wait_table.h"
#include "pmi/abort.h"

struct pmi_job {
    uint32_t id; /* the same at every rank, and different between jobs; 0 with no launcher */
    int rank, size;
    int *host_of; /* for each rank, a number that the ranks of one host share */
    struct wait_table_entry *wait_table; /* this rank's; NULL except under Muster's mpirun */
};

/* The names of the jobs of Muster's mpirun start with this. */
#define PMI_OWN_JOB_PREFIX "muster-"

int pmi_client_open(struct pmi_job *out, struct cause *cause);
/* Tells the launcher that this rank has finished in good order. Frees the job's host_of. */
int pmi_client_close(void);
/* Asks the launcher, if there is one, to end the job. */
void pmi_client_abort(int code);
/* Asks it to end the job and blame a peer. Returns false if the launcher knows no such request. */
bool pmi_client_report_error(enum error_report error_report, int peer, const char *detail);

enum pmi_number { PMI_PROGRAM_NUMBER, PMI_UNIVERSE_SIZE };
/* Negative if the launcher does not say. */
int pmi_client_number(enum pmi_number which);

/* Publishes this rank's value for `name`. Others see it after the next fence. */
int pmi_client_put(const char *name, const void *value, size_t length);
/* Fetches a rank's value. Returns its length, or -ENOENT if it published none. */
int pmi_client_get(const char *name, int rank, void *value, size_t capacity);

/* A fence in two steps, so that messages can keep moving while the other ranks arrive.
 * pmi_client_fence_end returns -EAGAIN, unless told to wait, until they all have; the descriptor
 * becomes readable when it is worth asking again. */
int pmi_client_fence_begin(void);
int pmi_client_fence_end(bool wait);
int pmi_client_fd(void);
