#include "launcher/head/report/summary.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/json.h"
#include "launcher/os/process.h"

/* Raise it only when a field goes, or changes its meaning. */
enum { SUMMARY_FORMAT = 1 };

int summary_own_descriptor(const char *path)
{
    struct stat file, own;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (stat(path, &file) == 0 && fstat(fd, &own) == 0 && file.st_dev == own.st_dev &&
            file.st_ino == own.st_ino)
            return fd;
    return -1;
}

int summary_prepare(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    /* A new file is removed again, so that a killed mpirun leaves no summary rather than an empty
     * one. */
    if (fd >= 0)
        return close(fd) < 0 || unlink(path) < 0 ? -errno : 0;
    if (errno != EEXIST || access(path, W_OK) < 0)
        return -errno;
    return summary_own_descriptor(path) >= 0 || truncate(path, 0) == 0 || errno == EINVAL ? 0
                                                                                          : -errno;
}

static void put_number(struct buffer *out, const char *name, bool is_known, double number)
{
    buffer_printf(out, is_known ? ", \"%s\": %.15g" : ", \"%s\": null", name, number);
}

static double seconds(int64_t nanoseconds)
{
    int64_t microseconds = nanoseconds / 1000;
    return (double)microseconds / 1e6;
}

static void put_rank(struct buffer *out, const struct job *job, const struct job_result *result,
                     int rank)
{
    const struct placed_rank *placed = &result->placement.ranks[rank];
    struct ending end = result->exits ? result->exits[rank] : (struct ending){ 0 };
    buffer_printf(out, "%s\n    {\"rank\": %d", rank ? "," : "", rank);
    json_put_text(out, ", \"host\": ", job->hosts.items[placed->host]->name);
    put_number(out, "local_rank", true, placed->local_rank);
    put_number(out, "pid", end.at, end.pid);
    json_put_text(out, ", \"cpus\": ", placed->cpus);
    json_put_text(out, ", \"program\": ", job->sections[placed->section].program.argv.items[0]);
    put_number(out, "exit_code", end.at && end.kind != ENDING_SIGNAL,
               end.kind == ENDING_STATUS ? end.number : 0);
    json_put_text(
        out, ", \"signal\": ", end.kind == ENDING_SIGNAL ? process_signal_name(end.number) : NULL);
    put_number(out, "seconds", end.at, seconds(end.wall_ns));
    put_number(out, "cpu_seconds", end.at, seconds(end.cpu_ns));
    put_number(out, "peak_memory_bytes", end.at, (double)end.peak_bytes);
    profile_report_put_rank(result->profile, rank, out);
    buffer_printf(out, "}");
}

static void put_failure(struct buffer *out, const struct failure *failure)
{
    json_put_text(out, failure->cause ? "{\"cause\": " : "", failure->cause);
    if (!failure->cause)
        return;
    if (failure->job_number)
        put_number(out, "job", true, failure->job_number + 1);
    put_number(out, "rank", failure->rank >= 0, failure->rank);
    json_put_text(out, ", \"host\": ", failure->host);
    json_put_text(out, ", \"message\": ", failure->report);
    buffer_printf(out, "}");
}

void summary_add_attempt(struct buffer *attempts, const struct job_result *result,
                         int64_t started_at)
{
    buffer_printf(attempts, "%s\n    {\"size\": %d", buffer_length(attempts) ? "," : "",
                  result->has_launched ? result->placement.size : 0);
    put_number(attempts, "status", true, result->outcome.failure.status);
    put_number(attempts, "seconds", true, seconds(now_ns() - started_at));
    buffer_printf(attempts, ", \"first_failure\": ");
    put_failure(attempts, &result->outcome.failure);
    buffer_printf(attempts, "}");
}

void summary_add_spawned(struct job_result *first, const struct job *job, int parent_number,
                         const struct job_result *result)
{
    struct buffer *out = &first->spawned;
    buffer_printf(out, "%s\n   {\"job\": %d", buffer_length(out) ? "," : "", job->number + 1);
    put_number(out, "parent_job", true, parent_number + 1);
    put_number(out, "parent_rank", true, job->parent_rank);
    buffer_printf(out, ", \"ranks\": [");
    for (int rank = 0; rank < result->placement.size; rank++)
        put_rank(out, job, result, rank);
    buffer_printf(out, "]}");
}

int summary_write(const struct job *job, const struct job_result *result, int64_t started_at,
                  const struct buffer *attempts)
{
    const struct outcome *outcome = &result->outcome;
    struct buffer json = { 0 };
    buffer_printf(&json, "{\n  \"format\": %d", SUMMARY_FORMAT);
    put_number(&json, "status", true, outcome->failure.status);
    put_number(&json, "seconds", true, seconds(now_ns() - started_at));
    buffer_printf(&json, ",\n  \"first_failure\": ");
    put_failure(&json, &outcome->failure);
    buffer_printf(&json, ",\n  \"attempts\": [%s\n  ],\n  \"ranks\": [", buffer_bytes(attempts));
    for (int rank = 0; rank < result->placement.size; rank++)
        put_rank(&json, job, result, rank);
    buffer_printf(&json, "\n  ],\n  \"spawned\": [%s]\n}\n", buffer_bytes(&result->spawned));
    int own = summary_own_descriptor(job->summary);
    int fd = own >= 0
                 ? dup(own)
                 : open(job->summary, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);
    ssize_t rc = fd < 0 ? -errno : 0;
    while (rc >= 0 && buffer_length(&json))
        rc = buffer_write(&json, fd);
    if (fd >= 0 && close(fd) < 0 && rc >= 0)
        rc = -errno;
    buffer_free(&json);
    return rc < 0 ? (int)rc : 0;
}
