#include "launcher/agent/pmi/pmi_service.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "launcher/agent/pmi/pmi1_service.h"
#include "launcher/agent/pmi/pmix_service.h"

struct pmi_service {
    struct pmi_context context;
    struct pmi1_service *pmi1;
    struct pmix_service *pmix;
};

/* The only request that the head makes of an agent is another host's fetch. */
static void on_call(struct rpc *head, uint32_t call_id, enum request_kind kind,
                    struct wire_reader *body)
{
    struct pmi_service *service = CONTAINER_OF(head, struct pmi_service, context.head);
    int local_rank =
        launch_message_local_rank(service->context.launch, wire_get_below(body, MAX_RANKS));
    if (!(body->failed |= kind != REQUEST_FETCH || local_rank < 0))
        pmix_service_fetch(service->pmix, local_rank, call_id);
}

struct pmi_service *pmi_service_create(struct channel *head, const struct launch_message *launch,
                                       struct pmi_output output, int wait_table)
{
    struct pmi_service *service = alloc_zeroed(1, sizeof *service);
    service->context = (struct pmi_context){
        .head = { .channel = head, .on_call = on_call },
        .launch = launch,
        .output = output,
        .libraries = library_check_create(head, launch),
        .wait_table = wait_table,
        .finalizes = alloc_zeroed((size_t)launch->rank_count, sizeof(int)),
        .is_unfinished = alloc_zeroed((size_t)launch->rank_count, sizeof(bool)),
    };
    service->pmi1 = pmi1_service_create(&service->context);
    service->pmix = pmix_service_create(&service->context);
    return service;
}

void pmi_service_destroy(struct pmi_service *service)
{
    /* This goes first, because it calls back into both services for each unanswered request. */
    rpc_close(&service->context.head);
    pmi1_service_destroy(service->pmi1);
    pmix_service_destroy(service->pmix);
    library_check_destroy(service->context.libraries);
    free(service->context.finalizes);
    free(service->context.is_unfinished);
    free(service);
}

int pmi_service_add_rank(struct pmi_service *service, int local_rank)
{
    return pmi1_service_add_rank(service->pmi1, local_rank);
}

void pmi_service_note_pid(struct pmi_service *service, int local_rank, pid_t pid)
{
    library_check_note_rank(service->context.libraries, local_rank, pid);
}

int pmi_service_remove_rank(struct pmi_service *service, int local_rank)
{
    pmi1_service_remove_rank(service->pmi1, local_rank);
    pmix_service_remove_rank(service->pmix, local_rank);
    return service->context.finalizes[local_rank];
}

void pmi_service_receive(struct pmi_service *service, enum control_type type,
                         struct wire_reader *body)
{
    rpc_receive(&service->context.head, type, body);
}

int pmi_service_pmix_port(const struct pmi_service *service)
{
    return pmix_service_port(service->pmix);
}

const char *pmi_service_rejoin_address(const struct pmi_service *service)
{
    return pmi1_service_rejoin_address(service->pmi1);
}

bool pmi_service_is_in_use(const struct pmi_service *service)
{
    return service->context.inits[PMI_DIALECT_PMI1] || service->context.inits[PMI_DIALECT_PMIX];
}

bool pmi_service_is_in_fence(const struct pmi_service *service, int local_rank)
{
    return pmi1_service_is_in_fence(service->pmi1, local_rank);
}

bool pmi_service_holds_data(const struct pmi_service *service)
{
    return pmix_service_is_running(service->pmix);
}
