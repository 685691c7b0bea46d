/* pmi1_client.c - the PMI-1 client, for Muster's mpirun, Hydra, Slurm and Flux.
 * It sends a line on the socket in PMI_FD and, except in a fence, waits for the answer. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/hash.h"
#include "common/text.h"
#include "pmi/mapping.h"
#include "pmi/pmi1_line.h"
#include "pmi/protocol.h"
#include "pmi/rejoin.h"
#include "pmi/watchdog.h"

enum { MAX_ANSWER = 16 << 20 };

/* A process has one launcher, and so one client. */
static struct {
    int fd;
    bool has_rejoined; /* `fd` is a connection of its own, and not the inherited one */
    struct pmi_job job;
    char *job_name; /* the kvsname */
    struct buffer input, request;
    struct pmi1_line answer; /* points into `input` */
    bool fence_released;     /* barrier_out has arrived since the last barrier_in */
    bool has_fetched;        /* the same for muster_fetched, since has_fetched last returned */
} client = { .fd = -1 };

static int await(short events, bool wait)
{
    struct pollfd watched = { .fd = client.fd, .events = events };
    int ready = (int)TEMP_FAILURE_RETRY(poll(&watched, 1, wait ? -1 : 0));
    if (ready < 0)
        return -errno;
    return ready ? 0 : -EAGAIN;
}

static int send_text(const char *text)
{
    int rc = 0;
    while (rc == 0 && *text) {
        ssize_t sent = send(client.fd, text, strlen(text), MSG_NOSIGNAL);
        if (sent >= 0)
            text += sent;
        else
            rc = errno == EINTR || errno == EAGAIN ? await(POLLOUT, true) : -errno;
    }
    return rc;
}

static int send_request(void)
{
    int rc = send_text(buffer_bytes(&client.request));
    buffer_clear(&client.request);
    return rc;
}

static bool answer_is(const char *command)
{
    return strcmp(pmi1_line_get(&client.answer, "cmd"), command) == 0;
}

static int read_answer(bool wait)
{
    char *line;
    while (!(line = buffer_take_line(&client.input))) {
        if (buffer_length(&client.input) > MAX_ANSWER)
            return -EPROTO;
        int rc = await(POLLIN, wait);
        if (rc < 0)
            return rc;
        ssize_t count = buffer_read(&client.input, client.fd, 4096);
        if (count <= 0)
            return count ? (int)count : -ECONNRESET;
    }
    pmi1_line_parse(line, &client.answer);
    client.fence_released |= answer_is("barrier_out");
    client.has_fetched |= answer_is("muster_fetched");
    return 0;
}

/* Sends client.request and reads its answer. Returns -ENOENT if the launcher refuses it. */
static int call(const char *expected)
{
    int rc = send_request();
    if (rc < 0)
        return rc;
    do
        rc = read_answer(true);
    while (rc == 0 && (answer_is("barrier_out") || answer_is("muster_fetched"))); /* come unasked */
    if (rc < 0)
        return rc;
    if (!answer_is(expected))
        return -EPROTO;
    const char *result = pmi1_line_get(&client.answer, "rc");
    return !*result || strcmp(result, "0") == 0 ? 0 : -ENOENT;
}

/* With an `abi`, the request also tells Muster's agent which library this is. */
static int get_key(const char *key, const char *abi)
{
    buffer_printf(&client.request, "cmd=get kvsname=%s key=%s%s%s\n", client.job_name, key,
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
    const char *mapping = rc == 0 ? pmi1_line_get(&client.answer, "value") : "";
    if (*mapping)
        return mapping_decode(mapping, client.job.size, client.job.host_of);
    for (int rank = 0; rank < client.job.size; rank++)
        client.job.host_of[rank] = rank; /* without a mapping, assume that no host is shared */
    return 0;
}

static int handshake(const char *abi)
{
    buffer_printf(&client.request, "cmd=init pmi_version=1 pmi_subversion=1\n");
    int rc = call("response_to_init");
    if (rc < 0)
        return rc;
    buffer_printf(&client.request, "cmd=get_my_kvsname\n");
    if ((rc = call("my_kvsname")) < 0)
        return rc;
    client.job_name = alloc_format("%s", pmi1_line_get(&client.answer, "kvsname"));
    client.job.id = hash_fnv1a(client.job_name);
    client.job.is_under_muster = text_starts_with(client.job_name, PMI_OWN_JOB_PREFIX);
    return get_host_map(abi);
}

/* A client that is opened again keeps its entry. */
static void join_wait_table(struct pmi_job *job, int fd)
{
    int local_rank = 0;
    for (int rank = 0; rank < job->rank; rank++)
        local_rank += job->host_of[rank] == job->host_of[job->rank];
    if (!job->wait_table && job->is_under_muster)
        job->wait_table = wait_table_join(fd, local_rank);
}

/* Slurm names a job by two numbers, as JOB.STEP. */
static void watch_under_slurm(void)
{
    bool is_slurm =
        getenv("SLURM_STEP_ID") && !client.job_name[strspn(client.job_name, "0123456789.")];
    int rc = is_slurm && client.job.size > 1 ? watchdog_start(client.fd) : 0;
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
    client.fd = found.socket;
    client.has_rejoined = found.is_new;
    job->host_of = alloc_zeroed((size_t)job->size, sizeof(int));
    rc = fcntl(client.fd, F_SETFD, FD_CLOEXEC) < 0 ? -errno : handshake(abi);
    if (rc == 0)
        watch_under_slurm();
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
    buffer_printf(&client.request, "cmd=finalize\n");
    int rc = call("finalize_ack");
    /* The inherited socket stays open, for an MPI session that may follow. The agent keeps one
     * other for each rank, which must be free for the next program even if this one has forked. */
    if (client.has_rejoined) {
        (void)shutdown(client.fd, SHUT_RDWR); /* it fails only if the agent has gone */
        close(client.fd);
    }
    client.fd = -1;
    free(client.job_name);
    buffer_free(&client.input);
    buffer_free(&client.request);
    return rc;
}

/* These two leave client.request alone, since they may have interrupted its user. They cannot land
 * inside that request, because the kernel takes so short a line in one piece. */

static void abort_job(int code)
{
    char line[64];
    snprintf(line, sizeof line, "cmd=abort exitcode=%d\n", code);
    (void)send_text(line); /* if the launcher is gone, so is the job */
}

static int report_error(enum error_report error_report, int peer_rank, const char *detail)
{
    char line[64 + sizeof(struct cause)];
    snprintf(line, sizeof line, "cmd=muster_complaint kind=%d peer=%d value=%.*s\n", error_report,
             peer_rank, (int)min_size(strcspn(detail, "\n"), sizeof(struct cause)), detail);
    return send_text(line);
}

static int get_number(enum pmi_number which)
{
    const char *name = which == PMI_PROGRAM_NUMBER ? "appnum" : "universe_size";
    buffer_printf(&client.request, "cmd=get_%s\n", name);
    int rc = call(name), number;
    if (rc < 0)
        return rc;
    const char *text = pmi1_line_get(&client.answer, which == PMI_PROGRAM_NUMBER ? name : "size");
    return text_to_int(text, 0, INT_MAX, &number) ? number : -ENOENT;
}

static int put_as(int rank, const char *name, enum pmi_scope scope, const void *blob, size_t length)
{
    ASSERT(length <= PMI_PROTOCOL_MAX_VALUE);
    char hex[2 * PMI_PROTOCOL_MAX_VALUE + 1];
    text_to_hex(blob, length, hex);
    buffer_printf(&client.request, "cmd=put kvsname=%s key=muster-%s-%d%s value=%s\n",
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
    buffer_printf(&client.request, "cmd=get kvsname=%s key=muster-%s-%d%s\n", client.job_name, name,
                  rank, !wait && client.job.is_under_muster ? " wait=no" : "");
    int rc = call("get_result");
    if (rc == -ENOENT && strcmp(pmi1_line_get(&client.answer, "msg"), "pending") == 0)
        return -EAGAIN;
    if (rc < 0)
        return rc;
    int length = text_from_hex(pmi1_line_get(&client.answer, "value"), blob, capacity);
    return length < 0 ? -EPROTO : length;
}

/* Any line or error counts, since the caller may be about to sleep, and a get will tell. */
static bool has_fetched(void)
{
    bool has_news = client.has_fetched || read_answer(false) != -EAGAIN;
    client.has_fetched = false;
    return has_news;
}

static int fence_begin(void)
{
    client.fence_released = false;
    buffer_printf(&client.request, "cmd=barrier_in\n");
    return send_request();
}

static int fence_end(bool wait)
{
    int rc = 0;
    while (!client.fence_released && (rc = read_answer(wait)) == 0 && answer_is("muster_fetched"))
        continue;
    return rc == 0 && !client.fence_released ? -EPROTO : rc;
}

static int socket_fd(void)
{
    return client.fd;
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
