#include "mpi/engine/oversubscription.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/cpus.h"
#include "common/text.h"
#include "pmi/client.h"

#define KEY "oversubscribed"

/* With fewer ranks on a host no collective's algorithm depends on the answer, so none is shared. */
enum { FEWEST_THAT_AGREE = 3 };

struct local_ranks {
    int count, first;
};

static struct local_ranks find_local_ranks(const struct proc_table *procs)
{
    struct local_ranks local = { 0 };
    for (int peer = 0; peer < procs->world_size; peer++)
        if (proc_is_local(procs, peer) && local.count++ == 0)
            local.first = peer;
    return local;
}

static int check_store(int rc, struct cause *cause)
{
    return rc < 0 ? cause_set(cause, rc, "cannot reach the launcher's store: %s", strerror(-rc))
                  : 0;
}

/* Muster's agent passes the count of CPUs. Another launcher may have bound this rank to one CPU, so
 * there we count the CPUs that the launcher itself may use. */
static int count_cpus(void)
{
    int cpus;
    return text_to_int(getenv(HOST_CPUS_VARIABLE), 1, INT_MAX, &cpus) ? cpus
                                                                      : cpus_usable_by(getppid());
}

void oversubscription_expect_others(struct engine *engine)
{
    engine->idle_cpus = count_cpus() - find_local_ranks(engine->procs).count;
}

int oversubscription_measure(struct engine *engine, struct cause *cause)
{
    struct local_ranks local = find_local_ranks(engine->procs);
    int cpus = local.count > 1 ? count_cpus() : 1;
    engine->is_oversubscribed = local.count > cpus;
    engine->ranks_per_cpu = (local.count - 1) / cpus + 1;
    if (local.count < FEWEST_THAT_AGREE || engine_self(engine) != local.first)
        return 0;
    return check_store(
        pmi_client_put(KEY, PMI_SCOPE_HOST, &(char){ (char)engine->is_oversubscribed }, 1), cause);
}

int oversubscription_agree(struct engine *engine, struct cause *cause)
{
    struct local_ranks local = find_local_ranks(engine->procs);
    int first_rank = proc_name_of(engine->procs, local.first).rank;
    char answer = 0;
    int rc =
        local.count < FEWEST_THAT_AGREE ? 0 : pmi_client_get(KEY, first_rank, &answer, 1, true);
    engine->is_oversubscribed_for_all = answer;
    return check_store(rc, cause);
}
