#include "mpi/engine/fabric_check.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/fatal.h"
#include "common/settings.h"
#include "pmi/client.h"

#define FAULT_FLAG "fabric-fault"
#define FINDING_KEY "fabric-finding"
#define VERDICT_KEY "fabric-verdict"

/* This needs registered memory and full packets, and a wrong MTU loses only those. */
enum { PROBE_LENGTH = 256 << 10 };

/* The later of two outcomes tells the user more. */
enum outcome { OUTCOME_GOOD, OUTCOME_UNOPENED, OUTCOME_UNANSWERED, OUTCOME_ERROR };

/* What one rank has found. The verdict is the worst of these, with `is_required` if any has it. */
struct finding {
    int32_t rank, probed_rank;
    uint8_t outcome, is_required;
    struct cause why;
};

static int put_finding(const char *key, const struct finding *finding)
{
    return pmi_client_put(key, PMI_SCOPE_JOB, finding,
                          offsetof(struct finding, why) + strlen(finding->why.text));
}

static int get_finding(const char *key, int rank, struct finding *out)
{
    *out = (struct finding){ 0 };
    int length =
        pmi_client_get(key, rank, out, offsetof(struct finding, why) + sizeof out->why - 1, true);
    if (length < 0)
        return length;
    return (size_t)length < offsetof(struct finding, why) ? -EPROTO : 0;
}

/* Choosing whom to probe */

struct place {
    int host, peer;
};

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    return a->host != b->host ? (a->host > b->host) - (a->host < b->host) : a->peer - b->peer;
}

/* Returns the index after the last place on the same host as `places[index]`. */
static int end_of_host(const struct place places[], int count, int index)
{
    int end = index + 1;
    while (end < count && places[end].host == places[index].host)
        end++;
    return end;
}

/* The hosts form a ring. A rank probes its counterpart on the next host, so that no rank answers
 * many. If no other host has the fabric, it probes its neighbour, provided that they would use it.
 */
static int choose_peer(const struct engine *engine, const struct transport *fabric)
{
    const struct proc_table *procs = engine->procs;
    int count = procs->world_size, own = 0, first = 0, chosen = PROC_UNKNOWN;
    struct place *places = alloc_zeroed((size_t)count, sizeof *places);
    for (int peer = 0; peer < count; peer++)
        places[peer] = (struct place){ proc_host_of(procs, peer), peer };
    qsort(places, (size_t)count, sizeof *places, compare_places);
    while (places[own].peer != procs->self)
        own++;
    while (places[first].host != places[own].host)
        first++;
    int start = end_of_host(places, count, own) % count;
    for (bool is_last = false; chosen == PROC_UNKNOWN && !is_last;) {
        int end = end_of_host(places, count, start);
        is_last = start == first;
        int peer = places[start + (own - first + is_last) % (end - start)].peer;
        if (transport_set_find(&engine->transports, peer) == fabric)
            chosen = peer;
        start = end % count;
    }
    free(places);
    return chosen;
}

/* Probing */

static void try_peer(const struct fabric_check *check, int peer, long seconds,
                     struct finding *finding)
{
    int64_t patience = seconds * NS_PER_SECOND;
    fabric_probe_start(check->probe, peer, PROBE_LENGTH);
    enum fabric_probe_result result =
        fabric_probe_await(check->probe, peer, &patience, &finding->why);
    if (result == FABRIC_PROBE_FAILED) {
        finding->outcome = OUTCOME_ERROR;
    } else if (result == FABRIC_PROBE_RUNNING) {
        finding->outcome = OUTCOME_UNANSWERED;
        cause_set(&finding->why, 0, "no answer within %ld s, over %s", seconds,
                  check->fabric->ops->fabric.describe(check->fabric));
    }
}

static struct finding find_out(struct engine *engine, struct fabric_check *check)
{
    struct finding finding = { .rank = proc_name_of(engine->procs, engine_self(engine)).rank,
                               .is_required = check->is_required };
    if (check->why_unopened) {
        finding.outcome = OUTCOME_UNOPENED;
        cause_set(&finding.why, 0, "%s", check->why_unopened);
    }
    if (!check->fabric)
        return finding;
    long seconds = setting_number(SETTING_FABRIC_CHECK_TIMEOUT);
    int peer = seconds ? choose_peer(engine, check->fabric) : PROC_UNKNOWN;
    check->probe = fabric_probe_create(&engine->transports, check->fabric, PROBE_LENGTH);
    if (peer == PROC_UNKNOWN)
        return finding;
    finding.probed_rank = proc_name_of(engine->procs, peer).rank;
    try_peer(check, peer, seconds, &finding);
    return finding;
}

/* Agreeing */

static int publish_verdict(int world_size)
{
    struct finding worst = { 0 }, finding;
    bool is_required = false;
    for (int rank = 0; rank < world_size; rank++) {
        int rc = get_finding(FINDING_KEY, rank, &finding);
        if (rc < 0)
            return rc;
        is_required |= finding.is_required;
        if (finding.outcome > worst.outcome)
            worst = finding;
    }
    worst.is_required = is_required;
    return put_finding(VERDICT_KEY, &worst);
}

/* One rank reports the failure. The others wait in a fence that it never enters, so that the user
 * gets one line and not one from each. */
static _Noreturn void end_job(const struct finding *verdict, int own_rank)
{
    struct cause why;
    cause_set(&why, 0, "%s; to use TCP instead, give --mca pml ob1", verdict->why.text);
    if (own_rank != verdict->rank)
        (void)fabric_probe_fence(NULL); /* it fails only if the job is ending anyway */
    else if (!pmi_client_report_error(ERROR_REPORT_UNREACHABLE, verdict->probed_rank, why.text))
        message("cannot reach rank %d: %s", verdict->probed_rank, why.text);
    fatal_exit(ERROR_REPORT_STATUS, NULL);
}

int fabric_check_run(struct engine *engine, struct fabric_check *check)
{
    struct finding own = find_out(engine, check), verdict;
    /* Only Muster's launcher, which gives a wait table, lets every rank raise a flag. */
    int rc = pmi_client_put_flag(FAULT_FLAG, own.outcome != OUTCOME_GOOD || !engine->wait_table);
    if (rc < 0 || (rc = fabric_probe_fence(check->probe)) < 0 ||
        (rc = pmi_client_get_flag(FAULT_FLAG)) < 0)
        return rc;
    /* No rank polls in the last fence, since one that has left it may send a message. */
    if (rc == 0)
        return fabric_probe_fence(NULL);
    if ((rc = put_finding(FINDING_KEY, &own)) < 0 || (rc = fabric_probe_fence(NULL)) < 0 ||
        (own.rank == 0 && (rc = publish_verdict(engine->procs->world_size)) < 0) ||
        (rc = fabric_probe_fence(NULL)) < 0 || (rc = get_finding(VERDICT_KEY, 0, &verdict)) < 0)
        return rc;
    check->has_failed = verdict.outcome > OUTCOME_UNOPENED;
    if (check->has_failed && verdict.is_required)
        end_job(&verdict, own.rank);
    if (own.rank == 0 && check->has_failed)
        cause_set(&check->reason, 0, "rank %d cannot reach rank %d: %s", verdict.rank,
                  verdict.probed_rank, verdict.why.text);
    else if (own.rank == 0 && verdict.outcome == OUTCOME_UNOPENED)
        cause_set(&check->reason, 0, "rank %d cannot open its %s", verdict.rank, verdict.why.text);
    return 0;
}
