#include "transport/ofi/endpoint.h"

#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/netaddr.h"
#include "common/settings.h"
#include "common/text.h"
#include "config.h"
#include "transport/fabric/devices.h"
#include "transport/fabric/library.h"
#include "transport/fabric/memlock.h"
#include "transport/fabric/signal_guard.h"
#include "transport/gpu/device.h"

/* If asked for an older version of the API, the first generations of EFA do not use RDMA. */
#define WANTED_VERSION FI_VERSION(1, 18)

/* The functions that we look up in the library. The rest of its API is inline in its headers. */
#define CALLS(X) X(version) X(getinfo) X(dupinfo) X(freeinfo) X(fabric) X(strerror)
#define POINTER(name) __typeof__(fi_##name) *(name);
#define ROW(name) { "fi_" #name, (void **)&library.name },

/* A process loads the library once, so all its endpoints share this table. */
static struct {
    CALLS(POINTER)
} library;

const char *endpoint_error_text(int error)
{
    return library.strerror(abs(error));
}

/* AWS's installer does not always tell the dynamic linker of its folder. */
static int load(struct cause *cause)
{
    static const struct dynamic_symbol symbols[] = { CALLS(ROW) };
    const char *named = setting_text(SETTING_OFI_LIBRARY), *soname = "libfabric.so.1";
    struct cause fault, later_fault;
    if (library_load(named, LIBFABRIC_PREFIX, soname, symbols, COUNT_OF(symbols), &fault) == 0 ||
        library_load(named, "/opt/amazon/efa", soname, symbols, COUNT_OF(symbols), &later_fault) ==
            0)
        return 0;
    return cause_set(
        cause, -ENOENT,
        "libfabric cannot be loaded (%s); install it, or name it in the setting ofi_library",
        fault.text);
}

/* Choosing a provider and a NIC. Each entry that fi_getinfo returns is a candidate. */

/* The hints leave out FI_MR_LOCAL, which would turn off EFA's registration cache. They ask for
 * FI_LOCAL_COMM only if it is needed, because it turns on EFA's own shared memory, and a process
 * cannot sleep while it waits for that. */
static int list_candidates(const struct transport_user *user, bool for_gpus, struct fi_info **out)
{
    struct fi_info *hints = library.dupinfo(NULL);
    if (!hints)
        return -FI_ENOMEM;
    hints->caps =
        FI_MSG | FI_TAGGED | FI_REMOTE_COMM | (user->fabric_serves_host ? FI_LOCAL_COMM : 0);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN; /* any thread, but one at a time */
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

static bool is_efa(const struct fi_info *candidate)
{
    return strcmp(candidate->fabric_attr->prov_name, "efa") == 0;
}

/* Applies the settings. It also refuses the fabric efa-direct, which has EFA's provider name but
 * supports neither tags nor long messages. */
static bool is_acceptable(const struct transport_user *user, const struct fi_info *candidate)
{
    const char *provider = candidate->fabric_attr->prov_name,
               *fabric = candidate->fabric_attr->name;
    const char *excluded = setting_text(SETTING_OFI_EXCLUDE);
    return !(fabric && strcmp(fabric, "efa-direct") == 0) &&
           (user->fabric_is_forced || is_efa(candidate)) &&
           text_list_allows(setting_text(SETTING_OFI_INCLUDE), provider) &&
           !(*excluded && text_list_allows(excluded, provider));
}

/* Returns how many of our CPUs are local to the candidate's NIC. Returns -1 unless the candidate is
 * an acceptable PCI device with the same provider as `first`. */
static int nearness_of(const struct transport_user *user, const struct fi_info *candidate,
                       const struct fi_info *first)
{
    const struct fi_bus_attr *bus = candidate->nic ? candidate->nic->bus_attr : NULL;
    if (!bus || bus->bus_type != FI_BUS_PCI || !is_acceptable(user, candidate) ||
        candidate->addr_format != first->addr_format ||
        strcmp(candidate->fabric_attr->prov_name, first->fabric_attr->prov_name) != 0)
        return -1;
    char address[32];
    const struct fi_pci_attr *pci = &bus->attr.pci;
    snprintf(address, sizeof address, "%04x:%02x:%02x.%x", pci->domain_id, pci->bus_id,
             pci->device_id, pci->function_id);
    return devices_nearness(address);
}

/* Spreads a host's ranks round-robin over the NICs that are nearest to their CPUs. */
static struct fi_info *choose_nic(const struct transport_user *user, struct fi_info *first)
{
    int nearest = 0, count = 0, turn = 0;
    for (const struct fi_info *candidate = first; candidate; candidate = candidate->next) {
        int nearness = nearness_of(user, candidate, first);
        count = nearness > nearest ? 1 : count + (nearness == nearest);
        nearest = nearness > nearest ? nearness : nearest;
    }
    for (int peer = 0; count && peer < user->procs->self; peer++)
        turn = (turn + proc_is_local(user->procs, peer)) % count;
    for (struct fi_info *candidate = first; candidate; candidate = candidate->next)
        if (nearness_of(user, candidate, first) == nearest && turn-- == 0)
            return candidate;
    return first;
}

/* Providers over IP name each domain after its network interface. Returns true if the settings
 * exclude that interface, or if it probably leads only back to this host, as docker0 does. */
static bool has_poor_interface(const struct fi_info *candidate)
{
    static const char *const local_only[] = { "docker", "virbr", "br-" };
    const char *name = candidate->domain_attr->name,
               *included = setting_text(SETTING_TCP_IF_INCLUDE);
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

enum merit { MERIT_UNUSABLE, MERIT_LAST_RESORT, MERIT_GOOD, MERIT_EFA };

static enum merit merit_of(const struct transport_user *user, const struct fi_info *candidate)
{
    if (!is_acceptable(user, candidate))
        return MERIT_UNUSABLE;
    if (is_efa(candidate))
        return MERIT_EFA;
    return has_poor_interface(candidate) ? MERIT_LAST_RESORT : MERIT_GOOD;
}

/* Returns a copy of the best candidate, or NULL. Among equals, libfabric's own order decides. */
static struct fi_info *choose(const struct transport_user *user, bool for_gpus, struct cause *cause)
{
    struct fi_info *candidates = NULL, *chosen = NULL;
    int rc = list_candidates(user, for_gpus, &candidates);
    if (rc < 0 && rc != -FI_ENODATA) {
        cause_set(cause, rc, "fi_getinfo: %s", endpoint_error_text(rc));
        return NULL;
    }
    enum merit best = MERIT_UNUSABLE;
    for (struct fi_info *candidate = rc < 0 ? NULL : candidates; candidate;
         candidate = candidate->next) {
        if (best >= MERIT_GOOD && !is_efa(candidate))
            continue; /* it cannot win, and judging its interface takes system calls */
        enum merit merit = merit_of(user, candidate);
        if (merit > best) {
            chosen = candidate;
            best = merit;
        }
    }
    chosen = chosen ? library.dupinfo(is_efa(chosen) ? choose_nic(user, chosen) : chosen) : NULL;
    if (rc == 0)
        library.freeinfo(candidates);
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

/* Opening */

/* Asks for a queue with a descriptor, and falls back on one that must be polled. EFA is always
 * polled: where it has a descriptor, only fi_cq_sread clears it, so we could never sleep. */
static int open_cq(struct endpoint *endpoint)
{
    struct fi_cq_attr attributes = { .size = ENDPOINT_CQ_SIZE,
                                     .format = FI_CQ_FORMAT_MSG,
                                     .wait_obj = FI_WAIT_FD };
    if (!endpoint->is_efa && fi_cq_open(endpoint->domain, &attributes, &endpoint->cq, NULL) == 0) {
        if (fi_control(&endpoint->cq->fid, FI_GETWAIT, &endpoint->wait_fd) != 0)
            endpoint->wait_fd = -1;
        return 0;
    }
    endpoint->cq = NULL;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(endpoint->domain, &attributes, &endpoint->cq, NULL);
}

/* EFA aborts at an error of its own, such as too little locked memory, unless it has an event queue
 * to report that to. */
static int bind_eq(struct endpoint *endpoint)
{
    struct fi_eq_attr attributes = { .wait_obj = FI_WAIT_NONE };
    int rc = fi_eq_open(endpoint->fabric, &attributes, &endpoint->eq, NULL);
    return rc < 0 ? rc : fi_ep_bind(endpoint->ep, &endpoint->eq->fid, 0);
}

static int start(void *endpoint, struct cause *cause)
{
    struct endpoint *e = endpoint;
    struct cause why_short;
    int memlock = memlock_raise(e->user->fabric_is_forced, &why_short), rc;
    if (memlock < 0 && !e->user->fabric_is_forced)
        return cause_set(cause, memlock, "%s", why_short.text);
    if (load(cause) < 0)
        return -ENODEV;
    /* Only EFA is asked to take GPU memory. Other providers claim FI_HMEM even without CUDA. */
    e->takes_gpu_memory = gpu_has_driver && setting_is_on(SETTING_GPU_FABRIC) &&
                          (e->info = choose(e->user, true, cause));
    if (!e->info && !(e->info = choose(e->user, false, cause)))
        return -ENODEV;
    e->is_efa = is_efa(e->info);
    if (memlock < 0 && (e->is_efa || strstr(e->info->fabric_attr->prov_name, "verbs")))
        return cause_set(cause, memlock, "%s", why_short.text);
    cause_set(&e->description, 0, "%s on %s, libfabric %u.%u", e->info->fabric_attr->prov_name,
              e->info->domain_attr->name, FI_MAJOR(library.version()), FI_MINOR(library.version()));
    /* rxd loses its place in a tagged message that is arriving if a receive is posted meanwhile for
     * an unexpected one, and then corrupts data or loops. So frames carry everything there. */
    e->max_bulk =
        strstr(e->info->fabric_attr->prov_name, "ofi_rxd") ? 0 : e->info->ep_attr->max_msg_size;
    /* The count is only a hint, so processes that join the table later can be inserted too. */
    struct fi_av_attr av_attributes = { .type = e->info->domain_attr->av_type == FI_AV_MAP
                                                    ? FI_AV_MAP
                                                    : FI_AV_TABLE,
                                        .count = (size_t)e->user->procs->count };
    if ((rc = library.fabric(e->info->fabric_attr, &e->fabric, NULL)) < 0 ||
        (rc = fi_domain(e->fabric, e->info, &e->domain, NULL)) < 0 ||
        (rc = fi_av_open(e->domain, &av_attributes, &e->av, NULL)) < 0 || (rc = open_cq(e)) < 0 ||
        (rc = fi_endpoint(e->domain, e->info, &e->ep, NULL)) < 0 ||
        (rc = fi_ep_bind(e->ep, &e->av->fid, 0)) < 0 ||
        (rc = fi_ep_bind(e->ep, &e->cq->fid, FI_TRANSMIT | FI_RECV)) < 0 ||
        (e->is_efa && (rc = bind_eq(e)) < 0) || (rc = fi_enable(e->ep)) < 0)
        return cause_set(cause, rc, "cannot open %s: %s", e->description.text,
                         endpoint_error_text(rc));
    return 0;
}

int endpoint_open(struct endpoint *endpoint, const struct transport_user *user, struct cause *cause)
{
    /* rxm sizes its queues by FI_UNIVERSE_SIZE, whose default is too much for some devices and too
     * little for a large job. The next two keep the PSM libraries from installing signal handlers.
     * Without FI_EFA_FORK_SAFE, EFA on an older kernel aborts when the program forks. But EFA
     * aborts at once if that is combined with huge pages, so in that case the list ends early. */
    const char *huge_pages = getenv("FI_EFA_USE_HUGE_PAGE");
    char size[16];
    snprintf(size, sizeof size, "%d", user->procs->count);
    const char *defaults[] = { "FI_UNIVERSE_SIZE",
                               size,
                               "IPATH_NO_BACKTRACE",
                               "1",
                               "HFI_NO_BACKTRACE",
                               "1",
                               huge_pages && text_has_word("1 on yes true", huge_pages)
                                   ? NULL
                                   : "FI_EFA_FORK_SAFE",
                               "1",
                               NULL };
    *endpoint = (struct endpoint){ .user = user, .wait_fd = -1 };
    return signal_guard_run(defaults, start, endpoint, cause);
}

void endpoint_close(struct endpoint *endpoint)
{
    /* Each object starts with its struct fid, and is closed before those that it depends on. */
    void *objects[] = { endpoint->ep, endpoint->cq,     endpoint->av,
                        endpoint->eq, endpoint->domain, endpoint->fabric };
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        if (objects[i])
            (void)fi_close(objects[i]); /* every message has arrived, so nothing can be lost */
    if (endpoint->info)
        library.freeinfo(endpoint->info);
    *endpoint = (struct endpoint){ .wait_fd = -1 };
}
