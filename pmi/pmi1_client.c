/* pmi1_client.c - the PMI-1 client, for Muster's mpirun, Hydra, Slurm and Flux.
 * It sends a line on the socket in PMI_FD and, except in a fence, waits for the answer. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/hash.h"
#include "common/profile_table.h"
#include "common/settings.h"
#include "common/text.h"
#include "pmi/mapping.h"
#include "pmi/protocol.h"
#include "pmi/rejoin.h"
#include "pmi/watchdog.h"

/* A process has one launcher, and so one client. */
static struct {
    bool has_rejoined; /* The socket is a connection of its own, and not the inherited one. */
    struct pmi_job job;
    char *job_name; /* the kvsname */
} client;
static struct pmi1_connection launcher = { .fd = -1 };

struct pmi1_connection *pmi1_client_connection(void)
{
    return &launcher;
}

static int call(const char *expected)
{
    return pmi1_connection_call(&launcher, expected);
}

/* With an `abi`, the request also tells Muster's agent which library this is. */
static int get_key(const char *key, const char *abi)
{
    buffer_printf(&launcher.request, "cmd=get kvsname=%s key=%s%s%s\n", client.job_name, key,
                  abi ? " library=muster value=" : "", abi ? abi : "");
    return call("get_result");
}

static int get_host_map(const char *abi)
{
    int rc = get_key(MAPPING_KEY, client.job.is_under_muster ? abi : NULL);
    if (rc == -ENOENT)
        rc = get_key(MAPPING_LONG_KEY, NULL);
    if (rc < 0 && rc != -ENOENT)
        return rc;
    const char *mapping = rc == 0 ? pmi1_line_get(&launcher.answer, "value") : "";
    if (*mapping)
        return mapping_decode(mapping, client.job.size, client.job.host_of);
    for (int rank = 0; rank < client.job.size; rank++)
        client.job.host_of[rank] = rank; /* without a mapping, assume that no host is shared */
    return 0;
}

/* The parent accepts only once, so a later start in this process has none. */
static int get_parent_port(void)
{
    static bool was_given;
    if (was_given || !client.job.is_under_muster || !getenv(SPAWN_VARIABLE))
        return 0;
    int rc = get_key(SPAWN_PORT_KEY, NULL);
    if ((was_given = rc == 0))
        client.job.parent_port = alloc_format("%s", pmi1_line_get(&launcher.answer, "value"));
    return rc == -ENOENT ? 0 : rc;
}

static int handshake(const char *abi)
{
    int rc = pmi1_connection_init(&launcher);
    if (rc < 0)
        return rc;
    buffer_printf(&launcher.request, "cmd=get_my_kvsname\n");
    if ((rc = call("my_kvsname")) < 0)
        return rc;
    client.job_name = alloc_format("%s", pmi1_line_get(&launcher.answer, "kvsname"));
    client.job.id = hash_fnv1a(client.job_name);
    client.job.is_under_muster = text_starts_with(client.job_name, PMI_OWN_JOB_PREFIX);
    return (rc = get_host_map(abi)) < 0 ? rc : get_parent_port();
}

/* A client that is opened again keeps its entry. */
static void join_wait_table(struct pmi_job *job, int fd)
{
    if (job->wait_table || !job->is_under_muster)
        return;
    int local_rank = 0, local_count = 0;
    for (int rank = 0; rank < job->size; rank++) {
        local_rank = rank == job->rank ? local_count : local_rank;
        local_count += job->host_of[rank] == job->host_of[job->rank];
    }
    job->wait_table = wait_table_join(fd, local_rank);
    job->profile = profile_table_join(fd, local_rank, local_count);
    job->crash_record = crash_record_map(fd, local_rank);
}

/* The agent gives each rank this permission for Yama, but a wrapper's child does not inherit it. */
static void let_agent_trace(void)
{
    struct ucred agent;
    if (client.job.is_under_muster && setting_is_on(SETTING_STACK_TRACES) &&
        getsockopt(launcher.fd, SOL_SOCKET, SO_PEERCRED, &agent, &(socklen_t){ sizeof agent }) == 0)
        (void)prctl(PR_SET_PTRACER, agent.pid, 0, 0, 0); /* fails without Yama, which is as good */
}

/* Slurm names a job by two numbers, as JOB.STEP. */
static void watch_under_slurm(void)
{
    bool is_slurm =
        getenv("SLURM_STEP_ID") && !client.job_name[strspn(client.job_name, "0123456789.")];
    int rc = is_slurm && client.job.size > 1 ? watchdog_start(launcher.fd) : 0;
    if (rc < 0)
        message("cannot run /bin/sh (%s), so a crash will not end the job unless srun has -K",
                strerror(-rc));
}

static int open_client(const char *abi, struct pmi_job *out, struct cause *cause)
{
    struct pmi_job *job = &client.job;
    int fd;
    if (!text_to_int(getenv("PMI_FD"), 0, INT_MAX, &fd) ||
        !text_to_int(getenv("PMI_SIZE"), 1, INT_MAX / 2, &job->size) ||
        !text_to_int(getenv("PMI_RANK"), 0, job->size - 1, &job->rank))
        return cause_set(cause, -EINVAL, "PMI_FD, PMI_RANK and PMI_SIZE do not describe a job");
    struct rejoin_result found;
    int rc = rejoin_find(fd, job->rank, !job->wait_table, &found, cause);
    if (rc < 0)
        return rc;
    launcher.fd = found.socket;
    client.has_rejoined = found.is_new;
    job->host_of = alloc_zeroed((size_t)job->size, sizeof(int));
    rc = fcntl(launcher.fd, F_SETFD, FD_CLOEXEC) < 0 ? -errno : handshake(abi);
    if (rc == 0) {
        watch_under_slurm();
        let_agent_trace();
    }
    if (found.wait_table >= 0) {
        if (rc == 0)
            join_wait_table(job, found.wait_table);
        close(found.wait_table);
    }
    *out = *job;
    return rc < 0 ? cause_set(cause, rc, "cannot talk to the launcher: %s", strerror(-rc)) : 0;
}

static int close_client(void)
{
    watchdog_stop();
    int rc = pmi1_connection_finalize(&launcher);
    /* The inherited socket stays open, for an MPI session that may follow. The agent keeps one
     * other for each rank, which must be free for the next program even if this one has forked. */
    if (client.has_rejoined) {
        (void)shutdown(launcher.fd, SHUT_RDWR); /* it fails only if the agent has gone */
        close(launcher.fd);
    }
    launcher.fd = -1;
    free(client.job_name);
    free(client.job.parent_port);
    client.job.parent_port = NULL;
    return rc;
}

static void abort_job(int code)
{
    pmi1_connection_abort(&launcher, code);
}

/* As an abort may, this may interrupt another request. */
static int report_error(enum error_report error_report, int peer_rank, const char *detail)
{
    char line[64 + sizeof(struct cause)];
    snprintf(line, sizeof line, "cmd=muster_complaint kind=%d peer=%d value=%.*s\n", error_report,
             peer_rank, (int)min_size(strcspn(detail, "\n"), sizeof(struct cause)), detail);
    return pmi1_connection_send_text(&launcher, line);
}

static int get_number(enum pmi_number which)
{
    const char *name = which == PMI_PROGRAM_NUMBER ? "appnum" : "universe_size";
    buffer_printf(&launcher.request, "cmd=get_%s\n", name);
    int rc = call(name), number;
    if (rc < 0)
        return rc;
    const char *text = pmi1_line_get(&launcher.answer, which == PMI_PROGRAM_NUMBER ? name : "size");
    return text_to_int(text, 0, INT_MAX, &number) ? number : -ENOENT;
}

static int put_as(int rank, const char *name, enum pmi_scope scope, const void *blob, size_t length)
{
    ASSERT(length <= PMI_PROTOCOL_MAX_VALUE);
    char hex[2 * PMI_PROTOCOL_MAX_VALUE + 1];
    text_to_hex(blob, length, hex);
    buffer_printf(&launcher.request, "cmd=put kvsname=%s key=muster-%s-%d%s value=%s\n",
                  client.job_name, name, rank,
                  scope == PMI_SCOPE_HOST && client.job.is_under_muster ? " scope=host" : "", hex);
    return call("put_result");
}

static int put(const char *name, enum pmi_scope scope, const void *blob, size_t length)
{
    return put_as(client.job.rank, name, scope, blob, length);
}

static int put_flag(const char *name, bool is_raised)
{
    if (!text_starts_with(client.job_name, PMI_OWN_JOB_PREFIX))
        return -ENOTSUP;
    return is_raised ? put_as(0, name, PMI_SCOPE_JOB, &(char){ 1 }, 1) : 0;
}

static int get(const char *name, int rank, void *blob, size_t capacity, bool wait)
{
    buffer_printf(&launcher.request, "cmd=get kvsname=%s key=muster-%s-%d%s\n", client.job_name,
                  name, rank, !wait && client.job.is_under_muster ? " wait=no" : "");
    int rc = call("get_result");
    if (rc == -ENOENT && strcmp(pmi1_line_get(&launcher.answer, "msg"), "pending") == 0)
        return -EAGAIN;
    if (rc < 0)
        return rc;
    int length = text_from_hex(pmi1_line_get(&launcher.answer, "value"), blob, capacity);
    return length < 0 ? -EPROTO : length;
}

/* Any line or error counts, since the caller may be about to sleep, and a get will tell. */
static bool has_fetched(void)
{
    bool has_news = launcher.has_fetched || pmi1_connection_read(&launcher, false) != -EAGAIN;
    launcher.has_fetched = false;
    return has_news;
}

static int fence_begin(void)
{
    launcher.fence_released = false;
    buffer_printf(&launcher.request, "cmd=barrier_in\n");
    return pmi1_connection_send(&launcher);
}

static int fence_end(bool wait)
{
    return pmi1_connection_await(&launcher, &launcher.fence_released, wait);
}

static int socket_fd(void)
{
    return launcher.fd;
}

const struct pmi_protocol pmi_protocol_pmi1 = {
    .open = open_client,
    .close = close_client,
    .abort = abort_job,
    .put = put,
    .put_flag = put_flag,
    .get = get,
    .has_fetched = has_fetched,
    .fence_begin = fence_begin,
    .fence_end = fence_end,
    .fd = socket_fd,
    .number = get_number,
    .report_error = report_error,
};
