/* absent.c - replaces the rest of this folder in a build without libpmix's headers. A job that
 * needs PMIx then fails with the reason, and every other job runs. */
#include <errno.h>

#include "pmi/pmix/accept_shim.h"
#include "pmi/pmix/server.h"
#include "pmi/protocol.h"

#define WHY "this Muster was built without libpmix's headers; install them and build it again"

static int refuse(const char *abi, struct pmi_job *job, struct cause *cause)
{
    return cause_set(cause, -ENOSYS, "the launcher speaks PMIx, but " WHY);
}

const struct pmi_protocol pmi_protocol_pmix = { .open = refuse };

int openpmix_server_load(const char **path, struct cause *cause)
{
    return cause_set(cause, -ENOSYS, WHY);
}

const struct openpmix_server *openpmix_server_start(const struct openpmix_job *job,
                                                    void (*wake)(void *context), void *context,
                                                    struct cause *cause)
{
    cause_set(cause, -ENOSYS, WHY);
    return NULL;
}

void accept_shim_disable(void)
{
}
