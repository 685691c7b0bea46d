#include "launcher/head/service/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/json.h"

/* Each later event starts with a comma, so the start has an event of its own. */
#define START "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"mpirun\"}"
#define END "\n]}\n"

static struct trace_file {
    bool is_open;
    int fd;
    int error;  /* -errno, once a write has failed */
    off_t size; /* without END */
    int64_t started_at;
    int last_pid;
    double dropped;
    struct buffer piece; /* which is to be appended */
} trace;

static int write_at_end(const char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(trace.fd, bytes + done, length - done, trace.size + (off_t)done));
        if (count <= 0)
            return count ? -errno : -EIO;
        done += (size_t)count;
    }
    return 0;
}

/* After a failure the old end goes back, into space that it had before. */
static void append_piece(void)
{
    size_t length = buffer_length(&trace.piece);
    if (length && !trace.error) {
        buffer_printf(&trace.piece, END);
        trace.error = write_at_end(buffer_bytes(&trace.piece), buffer_length(&trace.piece));
        if (!trace.error)
            trace.size += (off_t)length;
        else if (trace.size && ftruncate(trace.fd, trace.size + (off_t)strlen(END)) == 0)
            (void)write_at_end(END, strlen(END)); /* The first failure is the one to report. */
    }
    buffer_clear(&trace.piece);
}

int trace_file_open(const char *path, struct cause *cause)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    int rc = fd < 0 ? -errno : 0;
    if (rc == 0) {
        trace = (struct trace_file){ true, fd, .started_at = now_ns() };
        buffer_printf(&trace.piece, START);
        append_piece();
        rc = trace.error ? trace_file_close(&(double){ 0 }) : 0;
    }
    if (rc == -ESPIPE || rc == -ENXIO)
        return cause_set(cause, rc, "it must be a file, and not a pipe or a terminal");
    return rc < 0 ? cause_set(cause, rc, "%s", strerror(-rc)) : 0;
}

int trace_file_add_job(const struct job *job, const struct placement *placement)
{
    struct buffer name = { 0 };
    int first_pid = trace.last_pid + 1;
    for (int rank = 0; rank < placement->size; rank++) {
        buffer_clear(&name);
        buffer_printf(&name, "rank %d", rank);
        if (job->number)
            buffer_printf(&name, " of job %d", job->number + 1);
        buffer_printf(&name, " on %s", job->hosts.items[placement->ranks[rank].host]->name);
        if (job->restart_count)
            buffer_printf(&name, ", restart %d", job->restart_count);
        buffer_printf(&trace.piece, ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d",
                      ++trace.last_pid);
        json_put_text(&trace.piece, ",\"args\":{\"name\":", buffer_bytes(&name));
        buffer_printf(&trace.piece, "}}");
    }
    buffer_free(&name);
    append_piece();
    return first_pid;
}

/* The answer comes first, so that the round trip does not include the disk. */
void trace_file_take(struct channel *agent, struct wire_reader *body)
{
    int64_t dropped = wire_get_i64(body);
    if ((body->failed |= !trace.is_open || dropped < 0))
        return;
    trace.dropped += (double)dropped;
    wire_put_i64(channel_begin(agent, CONTROL_TRACE_TAKEN), now_ns() - trace.started_at);
    channel_end(agent);
    buffer_append(&trace.piece, body->next, body->left);
    append_piece();
}

int trace_file_close(double *dropped)
{
    int rc = close(trace.fd) < 0 && !trace.error ? -errno : trace.error;
    *dropped = trace.dropped;
    buffer_free(&trace.piece);
    trace.is_open = false;
    return rc;
}
