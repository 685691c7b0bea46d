#include "launcher/head/backend/pod_query.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/os/fd.h"

enum { READ_SIZE = 64 << 10 };

static void stop_reading(struct pod_query *query)
{
    if (!ev_is_active(&query->reader))
        return;
    ev_io_stop(EV_DEFAULT, &query->reader);
    close(query->reader.fd);
}

/* Returns false if there is nothing more to read for now. */
static bool read_more(struct pod_query *query)
{
    ssize_t count = buffer_read(&query->output, query->reader.fd, READ_SIZE);
    if (count <= 0 && count != -EAGAIN)
        stop_reading(query);
    for (char *line; query->on_line && (line = buffer_take_line(&query->output));)
        query->on_line(query, line);
    return count > 0;
}

static void on_output(struct ev_loop *loop, ev_io *io, int events)
{
    read_more(CONTAINER_OF(io, struct pod_query, reader));
}

static void on_kubectl_exit(struct ev_loop *loop, ev_child *child, int events)
{
    struct pod_query *query = CONTAINER_OF(child, struct pod_query, command.child);
    ev_child_stop(loop, child);
    while (ev_is_active(&query->reader) && read_more(query))
        continue;
    stop_reading(query);
    command_close_stderr(&query->command);
    char *output =
        alloc_format("%.*s", (int)buffer_length(&query->output), buffer_bytes(&query->output));
    char *problem = backend_last_line(query->backend, &query->command);
    query->answered(query, child->rstatus ? NULL : output, problem);
    free(output);
    free(problem);
}

void pod_query_start(struct pod_query *query, const char *which, const char *fields)
{
    struct strings words = { 0 };
    struct buffer format = { 0 };
    buffer_printf(&format, "--output=go-template={{$container := \"");
    for (const char *c = query->backend->job->kubernetes.container; c && *c; c++)
        buffer_printf(&format, "\\x%02x", (unsigned char)*c);
    buffer_printf(&format, "\"}}%s", fields);
    strings_add_all(&words, &query->backend->program);
    strings_add_words(&words,
                      query->watches ? "get pods --watch --output-watch-events" : "get pods", " ");
    strings_add_all(&words, &query->backend->arguments);
    strings_add(&words, which);
    strings_add(&words, buffer_bytes(&format));
    buffer_clear(&query->output);
    ev_init(&query->command.child, on_kubectl_exit);
    int fd = command_start(&query->command, &words), rc = fd < 0 ? fd : fd_set_nonblocking(fd);
    strings_free(&words);
    buffer_free(&format);
    if (fd >= 0) {
        ev_io_init(&query->reader, on_output, fd, EV_READ);
        ev_io_start(EV_DEFAULT, &query->reader);
    }
    if (rc < 0) {
        struct cause problem;
        cause_set(&problem, rc, "cannot run %s: %s", query->backend->name, strerror(-rc));
        pod_query_free(query);
        query->answered(query, NULL, problem.text);
    }
}

void pod_query_free(struct pod_query *query)
{
    command_kill(&query->command);
    command_free(&query->command);
    stop_reading(query);
    buffer_free(&query->output);
}
