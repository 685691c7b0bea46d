#include "mpi/engine/oversubscription.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/cpus.h"
#include "common/text.h"

#define KEY "crowded"

enum { FEWEST_THAT_AGREE = 3 }; /* two ranks have no choice to make */

bool oversubscription_seen, oversubscription_agreed;

static int neighbours, first_neighbour;

static int outcome(int rc, struct cause *cause)
{
    return rc < 0 ? cause_set(cause, rc, "cannot reach the launcher's store: %s", strerror(-rc))
                  : 0;
}

int oversubscription_measure(const struct pmi_job *job, struct cause *cause)
{
    int cpus;
    neighbours = 0;
    for (int rank = 0; rank < job->size; rank++)
        if (job->host_of[rank] == job->host_of[job->rank] && neighbours++ == 0)
            first_neighbour = rank;
    /* Another launcher may have bound this rank to one CPU of those that it has itself. */
    if (!text_to_int(getenv(HOST_CPUS_VARIABLE), 1, INT_MAX, &cpus))
        cpus = neighbours > 1 ? cpus_usable_by(getppid()) : 1;
    oversubscription_seen = neighbours > cpus;
    if (neighbours < FEWEST_THAT_AGREE || job->rank != first_neighbour)
        return 0;
    return outcome(pmi_client_put(KEY, &(char){ (char)oversubscription_seen }, 1), cause);
}

int oversubscription_agree(struct cause *cause)
{
    char verdict = 0;
    int rc = neighbours < FEWEST_THAT_AGREE ? 0 : pmi_client_get(KEY, first_neighbour, &verdict, 1);
    oversubscription_agreed = verdict;
    return outcome(rc, cause);
}
