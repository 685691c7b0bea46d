#include "mpi/engine/selection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/hash.h"
#include "common/settings.h"
#include "common/text.h"
#include "mpi/engine/address_wait.h"
#include "mpi/engine/fabric_check.h"
#include "mpi/engine/oversubscription.h"
#include "mpi/engine/progress.h"
#include "pmi/client.h"
#include "transport/gpu/device.h"

#define FABRIC_FLAG "has-fabric"

static const struct transport_ops *const fabrics[] = { &ofi_transport, &ucx_transport };

struct selection {
    struct engine *engine;
    bool spans_hosts;
    bool wants_fabric;   /* this rank has tried to open one */
    struct cause reason; /* for the choice between hosts, as --report-transports gives it */
};

static int count_local_ranks(const struct proc_table *procs)
{
    int count = 0;
    for (int peer = 0; peer < procs->world_size; peer++)
        count += proc_is_local(procs, peer);
    return count;
}

/* Whether the setting btl asks for a transport by the name of one of Open MPI's that does its job.
 * To exclude such a name, as in ^openib, is not to exclude the transport. */
static bool is_requested(const struct transport_ops *ops)
{
    const char *btl = setting_text(SETTING_BTL);
    if (!*btl || *btl == '^')
        return false;
    if (ops->is_local)
        return text_list_allows(btl, "smcuda");
    return ops->fabric.find_device && text_list_allows(setting_text(SETTING_PML), "ob1") &&
           text_list_allows(btl, ops == &ucx_transport ? "openib uct" : "ofi");
}

static bool requests_fabric(void)
{
    return is_requested(&ofi_transport) || is_requested(&ucx_transport);
}

static bool is_allowed(const struct transport_ops *ops)
{
    if (is_requested(ops))
        return true;
    return (!ops->pml || text_list_allows(setting_text(SETTING_PML), ops->pml)) &&
           (!ops->mtl || text_list_allows(setting_text(SETTING_MTL), ops->mtl)) &&
           (!ops->btl || text_list_allows(setting_text(SETTING_BTL), ops->btl));
}

/* Addresses. Each is published with one more byte, which says whether the rank has a GPU driver,
 * because a key of its own would cost another round trip to the launcher. */

static int publish(const struct selection *selection, const struct transport_ops *ops,
                   const void *value, size_t length, struct cause *cause)
{
    enum pmi_scope scope = ops->is_local ? PMI_SCOPE_HOST : PMI_SCOPE_JOB;
    int rc = selection->engine->procs->world_size == 1
                 ? 0
                 : pmi_client_put(ops->name, scope, value, length);
    return rc < 0
               ? cause_set(cause, -EPIPE, "cannot give the launcher an address: %s", strerror(-rc))
               : 0;
}

static int open_and_publish(struct selection *selection, const struct transport_ops *ops,
                            struct cause *cause)
{
    struct transport_address address;
    int rc = transport_set_add(&selection->engine->transports, ops, &address, cause);
    if (rc < 0 || !address.length)
        return rc;
    struct foreign_card *card = &selection->engine->card;
    if (ops == &tcp_transport)
        memcpy(card->tcp.bytes, address.bytes, card->tcp.length = (uint32_t)address.length);
    unsigned char value[sizeof address.bytes + 1];
    memcpy(value, address.bytes, address.length);
    value[address.length] = gpu_has_driver;
    return publish(selection, ops, value, address.length + 1, cause);
}

static int fetch_address(struct transport_user *user, const char *name, int peer,
                         struct transport_address *out, bool wait)
{
    struct proc *proc = &engine_of_user(user)->procs->procs[peer];
    ASSERT(peer < user->procs->world_size); /* the launcher's store has only our own job */
    unsigned char value[sizeof out->bytes + 1];
    int length = pmi_client_get(name, proc->name.rank, value, sizeof value, wait);
    if (length < 0)
        return length;
    out->length = length ? (size_t)length - 1 : 0;
    memcpy(out->bytes, value, out->length);
    if (length)
        proc->gpu_driver = value[out->length] ? PROC_GPU_PRESENT : PROC_GPU_ABSENT;
    return 0;
}

int selection_wait_for_address(struct transport_user *user, const char *name, int peer,
                               struct transport_address *out)
{
    return fetch_address(user, name, peer, out, true);
}

static int ask_for_address(struct transport_user *user, const char *name, int index,
                           struct transport_address *out)
{
    if (proc_is_foreign(user->procs, index))
        return foreign_address(engine_of_user(user), name, index, out);
    struct peer *peer = peer_get(engine_of_user(user), index);
    if (peer->address == PEER_AWAITING)
        return -EAGAIN;
    int rc = fetch_address(user, name, index, out, false);
    if (rc == -EAGAIN)
        address_wait_begin(peer);
    return rc;
}

bool selection_peer_has_gpu_driver(struct engine *engine, int peer)
{
    if (peer == engine_self(engine))
        return gpu_has_driver;
    const struct proc *proc = &engine->procs->procs[peer];
    for (int i = 0; i < engine->transports.count && proc->gpu_driver == PROC_GPU_UNKNOWN; i++) {
        const struct transport_ops *ops = engine->transports.open[i]->ops;
        struct transport_address address;
        if (ops->reaches && !ops->reaches(engine->procs, peer))
            continue;
        for (struct progress_waiter waiter = { .naps = true }; /* If it fails, the next may do. */
             fetch_address(&engine->user, ops->name, peer, &address, false) == -EAGAIN;)
            progress_wait(engine, &waiter);
    }
    if (proc->gpu_driver == PROC_GPU_UNKNOWN) /* a guess might differ from the other ranks' */
        message_fatal("cannot get rank %d's address from the launcher", proc->name.rank);
    return proc->gpu_driver == PROC_GPU_PRESENT;
}

/* Opening */

static bool is_last_opened(const struct selection *selection, const struct transport_ops *ops)
{
    const struct transport_set *set = &selection->engine->transports;
    return set->open[set->count - 1]->ops == ops;
}

/* Publishes an empty address for each fabric that is not open, because under some launchers a get
 * waits for ever for a key that was never put. Only Muster's gives a wait table. */
static int publish_absent_fabrics(const struct selection *selection, struct cause *cause)
{
    if (selection->engine->wait_table)
        return 0;
    int rc = 0;
    for (size_t i = 0; i < COUNT_OF(fabrics) && rc == 0; i++)
        if (!is_last_opened(selection, fabrics[i]))
            rc = publish(selection, fabrics[i], "", 0, cause);
    return rc;
}

/* Opens the first fabric that works. The first pass tries those whose device is there, and only a
 * forced fabric gets a second pass, for the others. */
static int open_fabric(struct selection *selection, struct cause *cause)
{
    bool is_forced = selection->engine->user.fabric_is_forced;
    int rc = cause_set(cause, -ENODEV, "there is no EFA, InfiniBand or RoCE device");
    for (int pass = 0; pass <= is_forced; pass++) {
        for (size_t i = 0; i < COUNT_OF(fabrics); i++) {
            const char *device = is_allowed(fabrics[i]) ? fabrics[i]->fabric.find_device() : NULL;
            if (!is_allowed(fabrics[i]) || (device != NULL) != (pass == 0))
                continue;
            if (is_forced)
                cause_set(&selection->reason, 0, "the setting pml is %s",
                          setting_text(SETTING_PML));
            else
                cause_set(&selection->reason, 0, "there is the device %s", device);
            selection->wants_fabric = true;
            rc = open_and_publish(selection, fabrics[i], cause);
            if (is_last_opened(selection, fabrics[i]))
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
    return rc < 0 ? rc : publish_absent_fabrics(selection, cause);
}

/* Opens a fabric if there is one, and TCP. */
static int open_network(struct selection *selection, struct cause *cause)
{
    const char *pml = setting_text(SETTING_PML), *btl = setting_text(SETTING_BTL);
    bool has_fabric = false;
    if (!selection->spans_hosts || (*btl && *btl != '^' && !requests_fabric())) {
        cause_set(&selection->reason, 0, "the setting btl is %s", btl);
    } else if (!is_allowed(&ofi_transport) && !is_allowed(&ucx_transport)) {
        cause_set(&selection->reason, 0, "the setting pml is %s", pml);
    } else {
        struct cause fault;
        if (!(has_fabric = open_fabric(selection, &fault) == 0))
            selection->reason = fault;
    }
    if (selection->spans_hosts && publish_absent_fabrics(selection, cause) < 0)
        return -EPIPE;
    if (is_allowed(&tcp_transport)) /* even beside a fabric, which some host may lack */
        return open_and_publish(selection, &tcp_transport, cause);
    return has_fabric ? 0
                      : cause_set(cause, -EINVAL,
                                  "the setting btl is '%s', which leaves no way to reach the other "
                                  "ranks; allow tcp (no fabric is used, since %s)",
                                  btl, selection->reason.text);
}

static int open_all(struct selection *selection, struct cause *cause)
{
    struct transport_user *user = &selection->engine->user;
    int local_ranks = count_local_ranks(user->procs);
    selection->spans_hosts = local_ranks < user->procs->world_size;
    user->fabric_is_forced = !text_list_allows(setting_text(SETTING_PML), "ob1");
    /* In a job on one host, a user who forces a fabric can only mean it to replace shared memory.
     */
    bool uses_shm =
        is_allowed(&shm_transport) && (selection->spans_hosts || !user->fabric_is_forced);
    uses_shm |= !selection->spans_hosts && requests_fabric() && !is_allowed(&tcp_transport);
    user->fabric_serves_host = local_ranks > 1 && !uses_shm;
    user->address_of = selection_wait_for_address;
    int rc = open_and_publish(selection, &self_transport, cause);
    if (rc == 0 && local_ranks > 1 && uses_shm)
        rc = open_and_publish(selection, &shm_transport, cause);
    if (rc == 0 && user->fabric_is_forced)
        rc = open_forced_fabric(selection, cause);
    else if (rc == 0 && (selection->spans_hosts || user->fabric_serves_host))
        rc = open_network(selection, cause);
    return rc;
}

/* Checking a fabric */

/* Waits in the job's first fence. Returns whether any rank wants a fabric, or -errno. */
static int exchange_addresses(const struct selection *selection)
{
    int rc = selection->spans_hosts ? pmi_client_put_flag(FABRIC_FLAG, selection->wants_fabric) : 0;
    if (rc < 0 || (rc = pmi_client_fence_begin()) < 0 || (rc = pmi_client_fence_end(true)) < 0)
        return rc;
    return selection->spans_hosts ? pmi_client_get_flag(FABRIC_FLAG) : selection->wants_fabric;
}

/* Returns the index of the open fabric, or -1. */
static int find_fabric(const struct transport_set *set)
{
    int index = set->count - 1;
    while (index >= 0 && !set->open[index]->ops->fabric.agrees)
        index--;
    return index;
}

/* Closes the fabric if the job has found that it does not work. Returns 0 or -errno. */
static int check_fabric(struct selection *selection)
{
    struct transport_set *set = &selection->engine->transports;
    int index = find_fabric(set);
    struct fabric_check check = {
        .fabric = index < 0 ? NULL : set->open[index],
        .is_required = index >= 0 && !is_last_opened(selection, &tcp_transport),
        .why_unopened = index < 0 && selection->wants_fabric ? selection->reason.text : NULL,
    };
    int rc = fabric_check_run(selection->engine, &check);
    if (rc < 0)
        return rc;
    if (check.has_failed && check.fabric) {
        check.fabric->ops->destroy(check.fabric);
        set->open[index] = set->open[--set->count]; /* only TCP follows it */
    }
    fabric_probe_destroy(check.probe);
    bool is_in_report =
        setting_is_on(SETTING_REPORT_TRANSPORTS) && (check.has_failed || check.why_unopened);
    if (*check.reason.text && !is_in_report)
        message("using tcp between hosts%s, since %s",
                check.has_failed ? "" : " that share no fabric", check.reason.text);
    if (check.has_failed)
        selection->reason = check.reason;
    return 0;
}

/* --report-transports */

static void print_transport(const struct transport *transport, struct buffer *line)
{
    buffer_printf(line, "%s", transport ? transport->ops->name : "nothing");
    if (transport && transport->ops->fabric.describe)
        buffer_printf(line, " (%s)", transport->ops->fabric.describe(transport));
}

/* Counts the other hosts, and returns how many of them `best` does not reach. It fetches the
 * address of one rank on each. */
static int count_hosts_without(const struct engine *engine, const struct transport *best,
                               int *hosts)
{
    const struct proc_table *procs = engine->procs;
    bool *is_seen = alloc_zeroed((size_t)procs->world_size, sizeof(bool));
    int without = 0;
    for (int peer = 0; peer < procs->world_size; peer++) {
        int host = proc_host_of(procs, peer) % procs->world_size;
        if (is_seen[host] || proc_is_local(procs, peer))
            continue;
        is_seen[host] = true;
        ++*hosts;
        without += transport_set_find(&engine->transports, peer) != best;
    }
    free(is_seen);
    return without;
}

static void report(const struct selection *selection)
{
    const struct engine *engine = selection->engine;
    const struct transport_set *set = &engine->transports;
    const struct transport *best = NULL; /* of those that reach other hosts */
    for (int i = set->count; i-- > 0;)
        best = set->open[i]->ops->is_local ? best : set->open[i];
    int hosts = 0, without = count_hosts_without(engine, best, &hosts);
    struct buffer line = { 0 };
    if (!best || hosts == 0) {
        print_transport(set->open[set->count > 1], &line); /* the first after self */
        buffer_printf(&line, ", since %s",
                      best ? selection->reason.text : "all ranks are on one host");
    } else {
        if (!engine->user.fabric_serves_host && is_allowed(&shm_transport))
            buffer_printf(&line, "shm within a host, and ");
        print_transport(best, &line);
        buffer_printf(&line, " between hosts, since %s", selection->reason.text);
    }
    if (without)
        buffer_printf(&line, "; but %s to %d of the %d other hosts, which lack it",
                      engine->user.fabric_is_forced ? "nothing" : "tcp", without, hosts);
    message("transports: %s", buffer_bytes(&line));
    buffer_free(&line);
}

int selection_open_transports(struct engine *engine, struct cause *cause)
{
    struct selection selection = { .engine = engine };
    int rc = open_all(&selection, cause);
    if (rc < 0)
        return rc;
    if (engine->procs->world_size > 1 && (rc = exchange_addresses(&selection)) > 0)
        rc = check_fabric(&selection);
    if (rc < 0)
        return cause_set(cause, rc, "cannot exchange addresses through the launcher: %s",
                         strerror(-rc));
    if ((rc = transport_set_start(&engine->transports, cause)) < 0)
        return rc;
    if (engine_self(engine) == 0 && setting_is_on(SETTING_REPORT_TRANSPORTS))
        report(&selection);
    engine->user.address_of = ask_for_address;
    return 0;
}

/* Every rank can fetch rank 0's address for the last transport, and that has a random token. */
static int make_job_key(struct engine *engine, uint64_t *out)
{
    const char *last = engine->transports.open[engine->transports.count - 1]->ops->name;
    struct transport_address address = { .length = sizeof(struct token) };
    int rc = engine->procs->world_size == 1
                 ? token_create((struct token *)address.bytes)
                 : selection_wait_for_address(&engine->user, last, 0, &address);
    *out = hash_fnv1a_64(address.bytes, address.length);
    return rc;
}

int selection_make_card(struct engine *engine, bool needs_tcp, struct cause *cause)
{
    struct proc_table *procs = engine->procs;
    struct foreign_card *card = &engine->card;
    struct transport_set *set = &engine->transports;
    struct transport_address address;
    int rc = 0;
    if (!card->host_key) {
        if ((rc = make_job_key(engine, &card->job_key)) < 0)
            return cause_set(cause, rc, "cannot identify this job: %s", strerror(-rc));
        card->name = proc_name_of(procs, procs->self);
        card->has_gpu_driver = gpu_has_driver;
        card->host_key = foreign_host_key();
        card->allows_tcp = is_allowed(&tcp_transport);
        procs->host_keys = alloc_zeroed((size_t)procs->count, sizeof *procs->host_keys);
        oversubscription_expect_others(engine);
    }
    if (!card->shm.length && is_allowed(&shm_channel_transport) &&
        (rc = transport_set_add_late(set, &shm_channel_transport, &address, cause)) == 0)
        memcpy(card->shm.bytes, address.bytes, card->shm.length = (uint32_t)address.length);
    if (rc == 0 && needs_tcp && card->allows_tcp && !card->tcp.length &&
        (rc = transport_set_add_late(set, &tcp_transport, &address, cause)) == 0)
        memcpy(card->tcp.bytes, address.bytes, card->tcp.length = (uint32_t)address.length);
    return rc;
}

bool selection_may_need_draining(const struct engine *engine)
{
    return engine->user.fabric_is_forced ||
           count_local_ranks(engine->procs) < engine->procs->world_size;
}
