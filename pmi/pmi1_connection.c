#include "pmi/pmi1_connection.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/text.h"

enum { MAX_ANSWER = 16 << 20 };

static int await(int fd, short events, bool wait)
{
    struct pollfd watched = { .fd = fd, .events = events };
    int ready = (int)TEMP_FAILURE_RETRY(poll(&watched, 1, wait ? -1 : 0));
    if (ready < 0)
        return -errno;
    return ready ? 0 : -EAGAIN;
}

int pmi1_connection_send_text(const struct pmi1_connection *connection, const char *text)
{
    int rc = 0;
    while (rc == 0 && *text) {
        ssize_t sent = send(connection->fd, text, strlen(text), MSG_NOSIGNAL);
        if (sent >= 0)
            text += sent;
        else
            rc = errno == EINTR || errno == EAGAIN ? await(connection->fd, POLLOUT, true) : -errno;
    }
    return rc;
}

int pmi1_connection_send(struct pmi1_connection *connection)
{
    int rc = pmi1_connection_send_text(connection, buffer_bytes(&connection->request));
    buffer_clear(&connection->request);
    return rc;
}

static bool answer_is(const struct pmi1_connection *connection, const char *commands)
{
    return text_has_word(commands, pmi1_line_get(&connection->answer, "cmd"));
}

static bool came_unasked(const struct pmi1_connection *connection)
{
    return answer_is(connection, "barrier_out muster_fetched spawn_result");
}

static bool is_refusal(const struct pmi1_line *answer)
{
    const char *result = pmi1_line_get(answer, "rc");
    return *result && strcmp(result, "0") != 0;
}

int pmi1_connection_read(struct pmi1_connection *connection, bool wait)
{
    char *line;
    while (!(line = buffer_take_line(&connection->input))) {
        if (buffer_length(&connection->input) > MAX_ANSWER)
            return -EPROTO;
        int rc = await(connection->fd, POLLIN, wait);
        if (rc < 0)
            return rc;
        ssize_t count = buffer_read(&connection->input, connection->fd, 4096);
        if (count <= 0)
            return count ? (int)count : -ECONNRESET;
    }
    pmi1_line_parse(line, &connection->answer);
    connection->fence_released |= answer_is(connection, "barrier_out");
    connection->has_fetched |= answer_is(connection, "muster_fetched");
    if (answer_is(connection, "spawn_result")) {
        connection->has_spawned = true;
        connection->spawn_has_failed = is_refusal(&connection->answer);
        free(connection->spawn_value);
        connection->spawn_value = alloc_format("%s", pmi1_line_get(&connection->answer, "value"));
    }
    return 0;
}

int pmi1_connection_await(struct pmi1_connection *connection, const bool *flag, bool wait)
{
    int rc = 0;
    while (!*flag && (rc = pmi1_connection_read(connection, wait)) == 0)
        if (!came_unasked(connection))
            return -EPROTO;
    return rc;
}

int pmi1_connection_call(struct pmi1_connection *connection, const char *expected)
{
    int rc = pmi1_connection_send(connection);
    while (rc == 0 && (rc = pmi1_connection_read(connection, true)) == 0 &&
           came_unasked(connection))
        continue;
    if (rc < 0)
        return rc;
    if (!answer_is(connection, expected))
        return -EPROTO;
    return is_refusal(&connection->answer) ? -ENOENT : 0;
}

int pmi1_connection_init(struct pmi1_connection *connection)
{
    buffer_printf(&connection->request, "cmd=init pmi_version=1 pmi_subversion=1\n");
    return pmi1_connection_call(connection, "response_to_init");
}

int pmi1_connection_finalize(struct pmi1_connection *connection)
{
    buffer_printf(&connection->request, "cmd=finalize\n");
    int rc = pmi1_connection_call(connection, "finalize_ack");
    buffer_free(&connection->input);
    buffer_free(&connection->request);
    free(connection->spawn_value);
    connection->spawn_value = NULL;
    return rc;
}

/* The line cannot land inside another, because the kernel takes a short one in one piece. */
void pmi1_connection_abort(const struct pmi1_connection *connection, int code)
{
    char line[64];
    snprintf(line, sizeof line, "cmd=abort exitcode=%d\n", code);
    (void)pmi1_connection_send_text(connection, line); /* if the launcher is gone, so is the job */
}
