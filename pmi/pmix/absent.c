/* absent.c - takes the place of this folder in a build without libpmix's headers. */
#include <errno.h>

#include "pmi/pmix/server.h"
#include "pmi/protocol.h"

#define WHY "this Muster was built without libpmix's headers; install them and build it again"

static int refuse(struct pmi_job *job, struct cause *cause)
{
    return cause_set(cause, -ENOSYS, "the launcher speaks PMIx, but " WHY);
}

const struct pmi_protocol pmi_protocol_pmix = { .open = refuse };

const struct openpmix_server *openpmix_server_start(const struct openpmix_job *job,
                                                    void (*wake)(void), struct cause *cause)
{
    cause_set(cause, -ENOSYS, WHY);
    return NULL;
}
