#include "transport/ofi/endpoint.h"

#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/dynamic.h"
#include "common/netaddr.h"
#include "common/settings.h"
#include "common/text.h"
#include "transport/fabric/devices.h"
#include "transport/fabric/signal_guard.h"
#include "transport/gpu/device.h"

/* Under older versions of the interface, the first generations of EFA do without RDMA. */
#define WANTED_VERSION FI_VERSION(1, 18)

/* The rest of its interface is inline. */
#define CALLS(X) X(version) X(getinfo) X(dupinfo) X(freeinfo) X(fabric) X(strerror)
#define POINTER(name) __typeof__(fi_##name) *(name);
#define ROW(name) { "fi_" #name, (void **)&library.name },

static struct {
    CALLS(POINTER)
} library;

static struct transport_user *user;
static struct endpoint *opening;

const char *endpoint_error_text(int error)
{
    return library.strerror(abs(error));
}

static int load(struct cause *cause)
{
    static const struct dynamic_symbol symbols[] = { CALLS(ROW) };
    static const char *const usual[] = { "libfabric.so.1", "/opt/amazon/efa/lib64/libfabric.so.1",
                                         "/opt/amazon/efa/lib/libfabric.so.1" };
    const char *named = setting_text(SETTING_OFI_LIBRARY);
    struct cause fault, later_fault;
    for (size_t i = 0; i < (*named ? 1 : COUNT_OF(usual)); i++)
        if (dynamic_load(*named ? named : usual[i], symbols, COUNT_OF(symbols),
                         i ? &later_fault : &fault) == 0)
            return 0;
    return cause_set(
        cause, -ENOENT,
        "libfabric cannot be loaded (%s); install it, or name it in the setting ofi_library",
        fault.text);
}

/* Offering FI_MR_LOCAL would turn off EFA's cache of registrations, and FI_LOCAL_COMM turns on its
 * own shared memory, which cannot be slept on. */
static int list_offers(bool for_gpus, struct fi_info **out)
{
    struct fi_info *hints = library.dupinfo(NULL);
    if (!hints)
        return -FI_ENOMEM;
    hints->caps =
        FI_MSG | FI_TAGGED | FI_REMOTE_COMM | (user->fabric_serves_host ? FI_LOCAL_COMM : 0);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    if (for_gpus) {
        hints->caps |= FI_HMEM;
        hints->domain_attr->mr_mode |= FI_MR_HMEM;
    }
    if (!user->fabric_is_forced || for_gpus)
        hints->fabric_attr->prov_name = alloc_format("efa");
    uint32_t version = library.version() < WANTED_VERSION ? library.version() : WANTED_VERSION;
    int rc = library.getinfo(version, NULL, NULL, 0, hints, out);
    library.freeinfo(hints);
    return rc;
}

static bool is_efa(const struct fi_info *offer)
{
    return strcmp(offer->fabric_attr->prov_name, "efa") == 0;
}

/* efa-direct has EFA's provider name, but neither tags nor long messages. */
static bool is_acceptable(const struct fi_info *offer)
{
    const char *provider = offer->fabric_attr->prov_name, *fabric = offer->fabric_attr->name;
    const char *excluded = setting_text(SETTING_OFI_EXCLUDE);
    return !(fabric && strcmp(fabric, "efa-direct") == 0) &&
           (user->fabric_is_forced || is_efa(offer)) &&
           text_list_allows(setting_text(SETTING_OFI_INCLUDE), provider) &&
           !(*excluded && text_list_allows(excluded, provider));
}

/* Returns -1 unless it is a NIC of the same provider as `first`. */
static int nearness_of(const struct fi_info *offer, const struct fi_info *first)
{
    const struct fi_bus_attr *bus = offer->nic ? offer->nic->bus_attr : NULL;
    if (!bus || bus->bus_type != FI_BUS_PCI || !is_acceptable(offer) ||
        offer->addr_format != first->addr_format ||
        strcmp(offer->fabric_attr->prov_name, first->fabric_attr->prov_name) != 0)
        return -1;
    char address[32];
    const struct fi_pci_attr *pci = &bus->attr.pci;
    snprintf(address, sizeof address, "%04x:%02x:%02x.%x", pci->domain_id, pci->bus_id,
             pci->device_id, pci->function_id);
    return devices_nearness(address);
}

/* The ranks of a host take turns among the NICs that are nearest to them. */
static struct fi_info *choose_nic(struct fi_info *first)
{
    int nearest = 0, count = 0, turn = 0;
    for (const struct fi_info *offer = first; offer; offer = offer->next) {
        int nearness = nearness_of(offer, first);
        count = nearness > nearest ? 1 : count + (nearness == nearest);
        nearest = nearness > nearest ? nearness : nearest;
    }
    for (int rank = 0; count && rank < user->procs->self; rank++)
        turn = (turn + (proc_is_local(user->procs, rank))) % count;
    for (struct fi_info *offer = first; offer; offer = offer->next)
        if (nearness_of(offer, first) == nearest && turn-- == 0)
            return offer;
    return first;
}

/* Providers over IP name a domain after its interface. Some of those lead only back to this host.
 */
static bool is_doubtful(const struct fi_info *offer)
{
    static const char *const local_only[] = { "docker", "virbr", "br-" };
    const char *name = offer->domain_attr->name, *included = setting_text(SETTING_TCP_IF_INCLUDE);
    if (!name || !if_nametoindex(name))
        return false;
    struct netaddr_interface *own = NULL;
    int count = netaddr_list(&own);
    count =
        count < 0 ? 0 : netaddr_filter(own, count, included, setting_text(SETTING_TCP_IF_EXCLUDE));
    bool is_kept = false;
    for (int i = 0; i < count; i++)
        is_kept |= strcmp(own[i].name, name) == 0 && !netaddr_is_loopback(&own[i].address);
    free(own);
    for (size_t i = 0; i < COUNT_OF(local_only) && !text_has_word(included, name); i++)
        is_kept &= !text_starts_with(name, local_only[i]);
    return !is_kept;
}

/* 0 is not good enough. */
static int merit_of(const struct fi_info *offer)
{
    return !is_acceptable(offer) ? 0 : is_efa(offer) ? 3 : is_doubtful(offer) ? 1 : 2;
}

/* Returns a copy, or NULL. */
static struct fi_info *choose(bool for_gpus, struct cause *cause)
{
    struct fi_info *offers = NULL, *chosen = NULL;
    int rc = list_offers(for_gpus, &offers);
    if (rc < 0 && rc != -FI_ENODATA) {
        cause_set(cause, rc, "fi_getinfo: %s", endpoint_error_text(rc));
        return NULL;
    }
    int best = 0;
    for (struct fi_info *offer = rc < 0 ? NULL : offers; offer; offer = offer->next) {
        int merit = best < 2 || is_efa(offer) ? merit_of(offer) : 0;
        chosen = merit > best ? offer : chosen;
        best = merit > best ? merit : best;
    }
    chosen = chosen ? library.dupinfo(is_efa(chosen) ? choose_nic(chosen) : chosen) : NULL;
    if (rc == 0)
        library.freeinfo(offers);
    if (chosen)
        return chosen;
    const char *variable = getenv("FI_PROVIDER");
    cause_set(cause, -ENODEV,
              "libfabric offers %s (FI_PROVIDER is '%s', and mtl_ofi_provider_include "
              "'%s'); see fi_info -t FI_EP_RDM",
              user->fabric_is_forced ? "no suitable provider" : "no EFA device",
              variable ? variable : "", setting_text(SETTING_OFI_INCLUDE));
    return NULL;
}

/* Where EFA has a descriptor, only fi_cq_sread ever makes it unreadable again. */
static int open_queue(struct endpoint *endpoint)
{
    struct fi_cq_attr wanted = { .size = ENDPOINT_QUEUE_SIZE,
                                 .format = FI_CQ_FORMAT_MSG,
                                 .wait_obj = FI_WAIT_FD };
    if (!is_efa(endpoint->info) &&
        fi_cq_open(endpoint->domain, &wanted, &endpoint->queue, NULL) == 0) {
        if (fi_control(&endpoint->queue->fid, FI_GETWAIT, &endpoint->wait_fd) != 0)
            endpoint->wait_fd = -1;
        return 0;
    }
    endpoint->queue = NULL;
    wanted.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(endpoint->domain, &wanted, &endpoint->queue, NULL);
}

static int start(struct cause *cause)
{
    struct endpoint *e = opening;
    int rc;
    if (load(cause) < 0)
        return -ENODEV;
    /* Only EFA is asked: other providers claim FI_HMEM in builds that have no CUDA. */
    e->takes_gpu_memory =
        gpu_has_driver && setting_is_on(SETTING_GPU_FABRIC) && (e->info = choose(true, cause));
    if (!e->info && !(e->info = choose(false, cause)))
        return -ENODEV;
    cause_set(&e->description, 0, "%s on %s, libfabric %u.%u", e->info->fabric_attr->prov_name,
              e->info->domain_attr->name, FI_MAJOR(library.version()), FI_MINOR(library.version()));
    /* rxd claims no limit, but counts what is left to send in 32 bits, and stalls. */
    e->longest_message = strstr(e->info->fabric_attr->prov_name, "ofi_rxd")
                             ? UINT32_MAX
                             : e->info->ep_attr->max_msg_size;
    struct fi_av_attr peers = { .type = e->info->domain_attr->av_type == FI_AV_MAP ? FI_AV_MAP
                                                                                   : FI_AV_TABLE,
                                .count = (size_t)user->procs->count };
    if ((rc = library.fabric(e->info->fabric_attr, &e->fabric, NULL)) < 0 ||
        (rc = fi_domain(e->fabric, e->info, &e->domain, NULL)) < 0 ||
        (rc = fi_av_open(e->domain, &peers, &e->peers, NULL)) < 0 || (rc = open_queue(e)) < 0 ||
        (rc = fi_endpoint(e->domain, e->info, &e->ep, NULL)) < 0 ||
        (rc = fi_ep_bind(e->ep, &e->peers->fid, 0)) < 0 ||
        (rc = fi_ep_bind(e->ep, &e->queue->fid, FI_TRANSMIT | FI_RECV)) < 0 ||
        (rc = fi_enable(e->ep)) < 0)
        return cause_set(cause, rc, "cannot open %s: %s", e->description.text,
                         endpoint_error_text(rc));
    return 0;
}

int endpoint_open(struct transport_user *for_user, struct endpoint *out, struct cause *cause)
{
    /* Without the last, EFA on an older kernel aborts at fork(). With huge pages it aborts at once.
     */
    const char *huge_pages = getenv("FI_EFA_USE_HUGE_PAGE");
    const char *defaults[] = { "IPATH_NO_BACKTRACE",
                               "1",
                               "HFI_NO_BACKTRACE",
                               "1",
                               huge_pages && text_has_word("1 on yes true", huge_pages)
                                   ? NULL
                                   : "FI_EFA_FORK_SAFE",
                               "1",
                               NULL };
    user = for_user;
    opening = out;
    *out = (struct endpoint){ .wait_fd = -1 };
    return signal_guard_run(defaults, start, cause);
}

void endpoint_close(struct endpoint *endpoint)
{
    /* Each starts with its fid, and goes before what it depends on. */
    void *objects[] = { endpoint->ep, endpoint->queue, endpoint->peers, endpoint->domain,
                        endpoint->fabric };
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        if (objects[i])
            (void)fi_close(objects[i]); /* every message has arrived, so nothing can be lost */
    if (endpoint->info)
        library.freeinfo(endpoint->info);
    *endpoint = (struct endpoint){ .wait_fd = -1 };
}
