#include "mpi/engine/selection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/settings.h"
#include "common/text.h"
#include "pmi/client.h"
#include "transport/gpu/device.h"

static const struct transport *const fabrics[] = { &ofi_transport, &ucx_transport };

static const struct transport_user *user;
static enum __attribute__((packed)) {
    DRIVER_UNKNOWN,
    DRIVER_ABSENT,
    DRIVER_PRESENT
} * drivers;                /* of GPUs, by rank */
static struct cause reason; /* for the choice between hosts */

static bool is_allowed(const struct transport *transport)
{
    return (!transport->pml || text_list_allows(setting_text(SETTING_PML), transport->pml)) &&
           (!transport->mtl || text_list_allows(setting_text(SETTING_MTL), transport->mtl)) &&
           (!transport->btl || text_list_allows(setting_text(SETTING_BTL), transport->btl));
}

static int publish(const char *name, const void *address, size_t length, struct cause *cause)
{
    int rc = user->size == 1 ? 0 : pmi_client_put(name, address, length);
    return rc < 0
               ? cause_set(cause, -EPIPE, "cannot give the launcher an address: %s", strerror(-rc))
               : 0;
}

static int open_one(const struct transport *transport, struct selection *selection,
                    struct cause *cause)
{
    struct transport_address address;
    struct cause fault;
    address.length = 0;
    int rc = transport->open(user, &address, &fault);
    if (rc < 0)
        return cause_set(cause, rc, "%s transport: %s", transport->name, fault.text);
    selection->open[selection->count++] = transport;
    if (!address.length)
        return 0;
    /* This byte rides on every address, to spare a round trip to the launcher. */
    unsigned char marked[sizeof address.bytes + 1];
    memcpy(marked, address.bytes, address.length);
    marked[address.length] = gpu_has_driver;
    return publish(transport->name, marked, address.length + 1, cause);
}

static int fetch_address(const char *name, int peer, struct transport_address *out)
{
    unsigned char marked[sizeof out->bytes + 1];
    int length = pmi_client_get(name, peer, marked, sizeof marked);
    if (length < 0)
        return length;
    out->length = length ? (size_t)length - 1 : 0;
    memcpy(out->bytes, marked, out->length);
    if (length)
        drivers[peer] = marked[out->length] ? DRIVER_PRESENT : DRIVER_ABSENT;
    return 0;
}

bool selection_peer_has_gpu_driver(const struct selection *selection, int peer)
{
    if (peer == user->rank)
        return gpu_has_driver;
    struct transport_address address;
    for (int i = 1; i < selection->count && drivers[peer] == DRIVER_UNKNOWN; i++)
        if (!selection->open[i]->reaches || selection->open[i]->reaches(user, peer))
            (void)fetch_address(selection->open[i]->name, peer, &address); /* the next may do */
    if (drivers[peer] == DRIVER_UNKNOWN) /* a guess might differ from the other ranks' */
        message_fatal("cannot get rank %d's address from the launcher", peer);
    return drivers[peer] == DRIVER_PRESENT;
}

/* Some launchers would keep a rank waiting for an address that was never published. */
static int disown_other_fabrics(const struct selection *selection, struct cause *cause)
{
    int rc = 0;
    for (size_t i = 0; i < COUNT_OF(fabrics) && rc == 0; i++)
        if (selection->open[selection->count - 1] != fabrics[i])
            rc = publish(fabrics[i]->name, "", 0, cause);
    return rc;
}

/* Those with a device go first. Unless a fabric is forced, no others are tried. */
static int open_fabric(struct selection *selection, struct cause *cause)
{
    int rc = cause_set(cause, -ENODEV, "there is no EFA, InfiniBand or RoCE device");
    for (int pass = 0; pass <= user->fabric_is_forced; pass++) {
        for (size_t i = 0; i < COUNT_OF(fabrics); i++) {
            const char *device = is_allowed(fabrics[i]) ? fabrics[i]->find_device() : NULL;
            if (!is_allowed(fabrics[i]) || (device != NULL) != (pass == 0))
                continue;
            if (user->fabric_is_forced)
                cause_set(&reason, 0, "the setting pml is %s", setting_text(SETTING_PML));
            else
                cause_set(&reason, 0, "there is the device %s", device);
            if ((rc = open_one(fabrics[i], selection, cause)) == 0 ||
                selection->open[selection->count - 1] == fabrics[i])
                return rc;
        }
    }
    return rc;
}

static int open_forced_fabric(struct selection *selection, struct cause *cause)
{
    if (!is_allowed(&ofi_transport) && !is_allowed(&ucx_transport))
        return cause_set(cause, -EINVAL,
                         "the settings pml '%s' and mtl '%s' leave no transport; use pml ob1, pml "
                         "ucx, or pml cm with mtl ofi",
                         setting_text(SETTING_PML), setting_text(SETTING_MTL));
    int rc = open_fabric(selection, cause);
    return rc < 0 ? rc : disown_other_fabrics(selection, cause);
}

static int open_unforced(struct selection *selection, bool spans_hosts, struct cause *cause)
{
    const char *pml = setting_text(SETTING_PML), *btl = setting_text(SETTING_BTL);
    bool has_fabric = false;
    if (!spans_hosts || (*btl && *btl != '^')) {
        cause_set(&reason, 0, "the setting btl is %s", btl);
    } else if (!is_allowed(&ofi_transport) && !is_allowed(&ucx_transport)) {
        cause_set(&reason, 0, "the setting pml is %s", pml);
    } else {
        struct cause fault;
        if (!(has_fabric = open_fabric(selection, &fault) == 0))
            reason = fault;
    }
    if (spans_hosts && disown_other_fabrics(selection, cause) < 0)
        return -EPIPE;
    if (is_allowed(&tcp_transport)) /* even beside a fabric, which some host may lack */
        return open_one(&tcp_transport, selection, cause);
    return has_fabric ? 0
                      : cause_set(cause, -EINVAL,
                                  "the setting btl is '%s', which leaves no way to reach the other "
                                  "ranks; allow tcp (no fabric is used, since %s)",
                                  btl, reason.text);
}

int selection_open(struct transport_user *for_user, struct selection *out, struct cause *cause)
{
    int neighbours = 0;
    for (int rank = 0; rank < for_user->size; rank++)
        neighbours += for_user->host_of[rank] == for_user->host_of[for_user->rank];
    bool spans_hosts = neighbours < for_user->size;
    for_user->fabric_is_forced = !text_list_allows(setting_text(SETTING_PML), "ob1");
    /* On one host a forced fabric has no other use, so the user means it to be used there. */
    bool shares_memory = is_allowed(&shm_transport) && (spans_hosts || !for_user->fabric_is_forced);
    for_user->fabric_serves_host = neighbours > 1 && !shares_memory;
    for_user->address_of = fetch_address;
    user = for_user;
    free(drivers);
    drivers = alloc_zeroed((size_t)user->size, sizeof *drivers);
    *out = (struct selection){ .may_drain = spans_hosts || user->fabric_is_forced };
    int rc = open_one(&self_transport, out, cause);
    if (rc == 0 && neighbours > 1 && shares_memory)
        rc = open_one(&shm_transport, out, cause);
    if (rc == 0 && (spans_hosts || user->fabric_serves_host || user->fabric_is_forced))
        rc = user->fabric_is_forced ? open_forced_fabric(out, cause)
                                    : open_unforced(out, spans_hosts, cause);
    return rc;
}

const struct transport *selection_choose(const struct selection *selection, int peer)
{
    for (int i = 0; i < selection->count; i++) {
        const struct transport *transport = selection->open[i];
        struct transport_address address;
        if (transport->agrees ? user->address_of(transport->name, peer, &address) == 0 &&
                                    transport->agrees(&address)
                              : !transport->reaches || transport->reaches(user, peer))
            return transport;
    }
    return NULL;
}

static void name_transport(const struct transport *transport, struct buffer *line)
{
    buffer_printf(line, "%s", transport ? transport->name : "nothing");
    if (transport && transport->describe)
        buffer_printf(line, " (%s)", transport->describe());
}

/* Asks about one rank of each other host. */
static int count_hosts_without(const struct selection *selection, const struct transport *best,
                               int *hosts)
{
    bool *is_seen = alloc_zeroed((size_t)user->size, sizeof(bool));
    int without = 0;
    is_seen[user->host_of[user->rank] % user->size] = true;
    for (int rank = 0; rank < user->size; rank++) {
        if (is_seen[user->host_of[rank] % user->size])
            continue;
        is_seen[user->host_of[rank] % user->size] = true;
        ++*hosts;
        without += selection_choose(selection, rank) != best;
    }
    free(is_seen);
    return without;
}

void selection_report(const struct selection *selection)
{
    const struct transport *best = NULL;
    for (int i = selection->count; i-- > 0;)
        best = selection->open[i]->reaches ? best : selection->open[i];
    int hosts = 0, without = count_hosts_without(selection, best, &hosts);
    struct buffer line = { 0 };
    if (!best || hosts == 0) {
        name_transport(selection->open[selection->count > 1], &line);
        buffer_printf(&line, ", since %s", best ? reason.text : "all ranks are on one host");
    } else {
        if (!user->fabric_serves_host && is_allowed(&shm_transport))
            buffer_printf(&line, "shm within a host, and ");
        name_transport(best, &line);
        buffer_printf(&line, " between hosts, since %s", reason.text);
    }
    if (without)
        buffer_printf(&line, "; but %s to %d of the %d other hosts, which lack it",
                      user->fabric_is_forced ? "nothing" : "tcp", without, hosts);
    message("transports: %s", buffer_bytes(&line));
    buffer_free(&line);
}
