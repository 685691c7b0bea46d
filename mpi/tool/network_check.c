/* network_check.c - what each rank of `mpirun --check-network` does. A host has one rank.
 *
 * It opens its transports as MPI_Init would, and probes its partners (network_report.h):
 *
 *  1. All pairs connect at once, from the lower rank, and then afresh from the higher. A firewall
 *     may let a connection through in one direction, and a job may need either.
 *  2. In each round, a host times one partner, and then that partner times it.
 *  3. A link that seems slow is timed again and again, and keeps its best, since a busy CPU slows
 *     some timings but a slow link slows all.
 *
 * Only the launcher carries the fences and the findings, since any link may be broken. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/fatal.h"
#include "common/settings.h"
#include "mpi/core/abi_values.h"
#include "mpi/engine/fabric_probe.h"
#include "mpi/engine/selection.h"
#include "mpi/tool/network_report.h"
#include "pmi/client.h"
#include "transport/gpu/device.h"

enum {
    FIRST_LENGTH = 12 << 10, /* It needs full packets, which are all that a wrong MTU loses. */
    MAX_LENGTH = 12 << 20,
    PINGS = 16,
};
#define TIMING_NS (10 * NS_PER_MS)
#define RETIMING_NS (1500 * NS_PER_MS)

struct check {
    int rank, size, rounds;
    long timeout; /* in seconds */
    struct transport_set *transports;
    struct fabric_probe *probe;
    struct network_host own;
    int failed_peer; /* the first; valid once `failure` is not empty */
    struct cause failure;
};

static void require(int rc)
{
    if (rc < 0)
        message_fatal("lost the launcher: %s", strerror(-rc));
}

static int partner_in(const struct check *check, int round)
{
    return network_partner(check->size, check->rank, round);
}

static void join_job(struct check *check)
{
    struct pmi_job job;
    struct cause cause;
    if (pmi_client_open(abi_values.name, &job, &cause) < 0 || settings_load(&cause) < 0)
        message_fatal("%s", cause.text);
    const char *name = getenv("PMIX_HOSTNAME");
    snprintf(check->own.name, sizeof check->own.name, "%s", name ? name : "localhost");
    message_set_origin("muster: %s", check->own.name);
    check->rank = job.rank;
    check->size = job.size;
    check->rounds = network_rounds(job.size);
    check->timeout = setting_number(SETTING_NETWORK_CHECK_TIMEOUT);
    /* TCP would otherwise give up sooner, with an error. Only this process sees the change. */
    long tcp_timeout = setting_number(SETTING_HOST_TIMEOUT);
    if (tcp_timeout && tcp_timeout < check->timeout &&
        setting_override(SETTING_HOST_TIMEOUT, setting_text(SETTING_NETWORK_CHECK_TIMEOUT)) < 0)
        message_fatal("cannot raise host_timeout");
    /* A job gives a fabric up at its first bad link, which would hide the others. */
    if (setting_export(setting_name(SETTING_FABRIC_CHECK_TIMEOUT), "0", true) < 0)
        message_fatal("out of memory");
    struct proc_name self = { job.id, job.rank };
    struct engine *engine = engine_create(proc_table_create(self, job.size, job.host_of));
    engine->wait_table = job.wait_table;
    gpu_load();
    if (selection_open_transports(engine, &cause) < 0)
        message_fatal("%s", cause.text);
    engine->user.address_of = selection_wait_for_address;
    check->transports = &engine->transports;
    check->probe = fabric_probe_create(check->transports, NULL, MAX_LENGTH);
}

static void fail_link(struct check *check, int round, enum network_state state, const char *why)
{
    check->own.links[round].state = state;
    if (*check->failure.text)
        return;
    check->failed_peer = partner_in(check, round);
    cause_set(&check->failure, 0, "%s", why);
}

/* Returns whether the probe of this round's partner has passed. */
static bool await(struct check *check, int round, int64_t *patience)
{
    struct cause why;
    enum fabric_probe_result result =
        fabric_probe_await(check->probe, partner_in(check, round), patience, &why);
    if (result == FABRIC_PROBE_RUNNING)
        cause_set(&why, 0, "no answer within %ld s; look for a firewall, or MTUs that differ",
                  check->timeout);
    if (result != FABRIC_PROBE_PASSED)
        fail_link(check, round, result == FABRIC_PROBE_FAILED ? NETWORK_ERROR : NETWORK_SILENT,
                  why.text);
    return result == FABRIC_PROBE_PASSED;
}

/* A pair that has failed upwards is not tried downwards, which would only double the wait. */
static void connect_all(struct check *check, bool upwards)
{
    bool is_started[NETWORK_MAX_ROUNDS] = { false };
    for (int round = 0; round < check->rounds; round++) {
        int peer = partner_in(check, round);
        if (upwards ? peer <= check->rank
                    : peer >= check->rank || !fabric_probe_has_answered(check->probe, peer))
            continue;
        const struct transport *transport = transport_set_find(check->transports, peer);
        check->own.links[round].is_tcp = transport && transport->ops == &tcp_transport;
        if ((is_started[round] = transport))
            fabric_probe_start(check->probe, peer, FIRST_LENGTH);
        else
            fail_link(check, round, NETWORK_ERROR,
                      "they have no fabric in common, and the settings forbid tcp");
    }
    int64_t patience = check->timeout * NS_PER_SECOND;
    for (int round = 0; round < check->rounds; round++) {
        if (!is_started[round] || !await(check, round, &patience))
            continue;
        check->own.links[round].state = NETWORK_WORKS;
        if (patience >
            0) /* The probes share this host's link, so the others may be waiting their turn. */
            patience = check->timeout * NS_PER_SECOND;
    }
    require(fabric_probe_fence(check->probe));
}

/* Returns the microseconds from the offer of so many bytes to their receipt, or 0 on failure. */
static float time_probe(struct check *check, int round, size_t length)
{
    int64_t start = now_ns(), patience = check->timeout * NS_PER_SECOND;
    fabric_probe_start(check->probe, partner_in(check, round), length);
    return await(check, round, &patience) ? (float)(now_ns() - start + 1) / 1000 : 0;
}

/* The data grows until it takes a while, so a slow link is timed as quickly as a fast one. */
static void time_link(struct check *check, int round)
{
    struct network_link *link = &check->own.links[round];
    if (link->state != NETWORK_WORKS ||
        !fabric_probe_has_answered(check->probe, partner_in(check, round)))
        return;
    int64_t end = now_ns() + TIMING_NS;
    float us = 1, rate = 0;
    for (int i = 0; i < PINGS && us > 0 && (i == 0 || now_ns() < end); i++)
        if ((us = time_probe(check, round, 0)) > 0 &&
            (link->speed.latency_us == 0 || us / 2 < link->speed.latency_us))
            link->speed.latency_us = us / 2;
    for (size_t length = FIRST_LENGTH; us > 0 && length <= MAX_LENGTH; length *= 4) {
        us = time_probe(check, round, length);
        rate = us > 0 ? (float)length / us : 0;
        if (us * 1000 > TIMING_NS)
            break;
    }
    if (rate > link->speed.mb_per_s)
        link->speed.mb_per_s = rate;
}

static bool seems_slow(const struct network_link *link, struct network_speed standard)
{
    return link->state == NETWORK_WORKS && network_report_is_slow(link->speed, standard);
}

/* It goes on for as long as links keep turning out to be fast after all. */
static void time_slow_links_again(struct check *check, struct network_speed standard)
{
    int64_t end = now_ns() + RETIMING_NS;
    for (int round = 0, skipped = 0; skipped++ < check->rounds && now_ns() < end;
         round = (round + 1) % check->rounds) {
        if (!seems_slow(&check->own.links[round], standard))
            continue;
        skipped = 0;
        time_link(check, round);
        if (!seems_slow(&check->own.links[round], standard))
            end = now_ns() + RETIMING_NS;
    }
}

/* Returns every host's findings at rank 0, and NULL at the others. */
static struct network_host *gather(struct check *check, const char *key)
{
    size_t length =
        offsetof(struct network_host, links) + (size_t)check->rounds * sizeof(struct network_link);
    require(pmi_client_put(key, PMI_SCOPE_JOB, &check->own, length));
    require(fabric_probe_fence(check->probe));
    struct network_host *hosts =
        check->rank ? NULL : alloc_zeroed((size_t)check->size, sizeof *hosts);
    for (int rank = 0; hosts && rank < check->size; rank++) {
        require(pmi_client_get(key, rank, &hosts[rank], length, true));
        hosts[rank].name[sizeof hosts->name - 1] = '\0';
    }
    return hosts;
}

static struct network_speed agree_on_standard(struct check *check)
{
    struct network_host *hosts = gather(check, "net-first");
    struct network_speed standard = { 0 };
    if (hosts) {
        standard = network_report_standard(hosts, check->size);
        require(pmi_client_put("net-standard", PMI_SCOPE_JOB, &standard, sizeof standard));
    }
    free(hosts);
    require(fabric_probe_fence(check->probe));
    require(pmi_client_get("net-standard", 0, &standard, sizeof standard, true));
    return standard;
}

static void check_pairs(struct check *check)
{
    connect_all(check, true);
    for (int round = 0; round < check->rounds; round++)
        fabric_probe_disconnect(check->probe, partner_in(check, round));
    require(fabric_probe_fence(NULL));
    connect_all(check, false);
    for (int turn = 0; turn < 2 * check->rounds; turn++) {
        if ((check->rank < partner_in(check, turn / 2)) == turn % 2)
            time_link(check, turn / 2);
        require(fabric_probe_fence(check->probe));
    }
    struct network_speed standard = agree_on_standard(check);
    time_slow_links_again(check, standard);
    struct network_host *hosts = gather(check, "net-final");
    if (!hosts)
        return;
    const struct transport *best = check->transports->open[1]; /* the first after self */
    struct cause name;
    if (best->ops->fabric.describe)
        cause_set(&name, 0, "%s (%s)", best->ops->name, best->ops->fabric.describe(best));
    network_report_print(hosts, check->size, standard,
                         best->ops->fabric.describe ? name.text : best->ops->name);
    free(hosts);
}

/* mpirun finds it by this name. It leaves the transports open, since closing a broken link can take
 * for ever. */
__attribute__((visibility("default"))) _Noreturn void muster_check_network(void);

void muster_check_network(void)
{
    struct check check = { 0 };
    join_job(&check);
    if (check.size == 1)
        printf("1 host, %s: there is no pair to check\n", check.own.name);
    else
        check_pairs(&check);
    if (fflush(stdout) != 0)
        message_fatal("cannot write to stdout: %s", strerror(errno));
    require(fabric_probe_fence(NULL)); /* A failure ends the job, so the report must come first. */
    if (*check.failure.text) {
        pmi_client_report_at_abort(ERROR_REPORT_UNREACHABLE, check.failed_peer, check.failure.text);
        fatal_exit(ERROR_REPORT_STATUS, NULL);
    }
    require(pmi_client_close());
    _exit(0);
}
