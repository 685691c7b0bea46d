#include "launcher/agent/pmi/pmi_service.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "launcher/agent/pmi/pmi1_service.h"
#include "launcher/agent/pmi/pmix_service.h"

static struct pmi_service shared;

static void on_call(struct rpc *head, uint32_t call_id, enum request_kind kind,
                    struct wire_reader *body)
{
    int local_rank = launch_message_local_rank(shared.launch, wire_get_below(body, MAX_RANKS));
    if (!(body->failed |= kind != REQUEST_FETCH || local_rank < 0))
        pmix_service_fetch(local_rank, call_id);
}

void pmi_service_open(struct channel *head, const struct launch_message *launch)
{
    shared.head = (struct rpc){ .channel = head, .on_call = on_call };
    shared.launch = launch;
    shared.finalizes = alloc_zeroed((size_t)launch->rank_count, sizeof(int));
    pmi1_service_open(&shared);
    pmix_service_open(&shared);
}

void pmi_service_close(void)
{
    if (!shared.launch)
        return;
    rpc_close(&shared.head);
    pmi1_service_close();
    pmix_service_close();
    free(shared.finalizes);
}

void pmi_service_receive(enum control_type type, struct wire_reader *body)
{
    rpc_receive(&shared.head, type, body);
}

int pmi_service_remove_rank(int local_rank)
{
    pmi1_service_remove_rank(local_rank);
    pmix_service_remove_rank(local_rank);
    return shared.finalizes[local_rank];
}

bool pmi_service_is_in_use(void)
{
    return shared.inits[false] || shared.inits[true];
}

void pmi_service_note_init(int local_rank, bool by_pmix)
{
    if (shared.finalizes[local_rank] < shared.inits[by_pmix])
        return;
    shared.inits[by_pmix] = shared.finalizes[local_rank] + 1;
    struct buffer *frame = channel_begin(shared.head.channel, CONTROL_MPI_STARTED);
    wire_put_u32(frame, (uint32_t)shared.inits[by_pmix]);
    wire_put_u32(frame, by_pmix);
    channel_end(shared.head.channel);
}
