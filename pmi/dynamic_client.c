/* dynamic_client.c - the part of client.h that spawns jobs and publishes names. All texts travel in
 * hexadecimal, since PMI-1 has no way to quote them. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "pmi/protocol.h"
#include "pmi/singleton.h"

enum { MAX_TEXT = 1024 }; /* of a service's name or a port */

static struct pmi1_connection *spawning; /* while a spawn is under way; or NULL */
static int program_count;                /* of that spawn */

static void put_hex(struct buffer *out, const char *lead, const char *text, const char *end)
{
    size_t length = strlen(text);
    buffer_printf(out, "%s", lead);
    text_to_hex(text, length, buffer_reserve(out, 2 * length + 1));
    buffer_commit(out, 2 * length);
    buffer_printf(out, "%s", end);
}

/* Returns the connection on which to ask, or NULL. `is_offered` says that the launcher will do. */
static struct pmi1_connection *connect_to_mpirun(bool is_offered, struct cause *cause)
{
    if (is_offered)
        return pmi1_client_connection();
    return singleton_start(cause) == 0 ? singleton_connection() : NULL;
}

static int explain(int rc, struct cause *cause)
{
    return rc < 0 ? cause_set(cause, rc, "cannot talk to the launcher: %s", strerror(-rc)) : 0;
}

/* Returns false if an argument is too long. */
static bool put_program(struct buffer *out, const struct pmi_program *program)
{
    buffer_printf(out, "nprocs=%d\n", program->rank_count);
    for (size_t i = 0; i < program->argv.count; i++) {
        if (2 * strlen(program->argv.items[i]) + sizeof "execname=" > SPAWN_MAX_LINE)
            return false;
        put_hex(out, i ? "arg=" : "execname=", program->argv.items[i], "\n");
    }
    for (size_t i = 0; i < program->hints.count; i++)
        put_hex(out, i % 2 ? "info_val=" : "info_key=", program->hints.items[i], "\n");
    return true;
}

int pmi_client_spawn_begin(const struct pmi_program *programs, int count, const char *port,
                           struct cause *cause)
{
    ASSERT(!spawning && count > 0);
    struct pmi1_connection *connection =
        connect_to_mpirun(pmi_client_job()->is_under_muster, cause);
    if (!connection)
        return -EIO;
    struct buffer *out = &connection->request;
    bool fits = true;
    for (int i = 0; i < count && fits; i++) {
        buffer_printf(out, "mcmd=spawn\nlibrary=muster\ntotspawns=%d\n", count);
        if (i == 0) {
            char *directory = getcwd(NULL, 0);
            put_hex(out, "directory=", directory ? directory : "", "\n");
            free(directory);
            put_hex(out, "preput_key=", SPAWN_PORT_KEY, "\n");
            put_hex(out, "preput_val=", port, "\n");
        }
        fits = put_program(out, &programs[i]);
        buffer_printf(out, "endcmd\n");
    }
    if (!fits || buffer_length(out) > SPAWN_MAX_BYTES) {
        buffer_free(out);
        return cause_set(cause, -E2BIG, "the arguments take over %d KiB, or one over %d KiB",
                         SPAWN_MAX_BYTES >> 11, SPAWN_MAX_LINE >> 11);
    }
    connection->has_spawned = false;
    int rc = pmi1_connection_send(connection);
    spawning = rc == 0 ? connection : NULL;
    program_count = count;
    return explain(rc, cause);
}

int pmi_client_spawn_end(int started[], struct cause *cause)
{
    struct pmi1_connection *connection = spawning;
    int rc = pmi1_connection_await(connection, &connection->has_spawned, false);
    if (rc == -EAGAIN)
        return rc;
    spawning = NULL;
    if (rc == 0 && connection->spawn_has_failed)
        return cause_set(cause, -ECHILD, "%s", connection->spawn_value);
    char *counts = connection->spawn_value;
    for (int i = 0; i < program_count && rc == 0; i++)
        rc = text_to_int(strsep(&counts, ","), 0, INT_MAX, &started[i]) ? 0 : -EPROTO;
    return explain(rc, cause);
}

int pmi_client_fd(void)
{
    return spawning ? spawning->fd : pmi_client_protocol()->fd();
}

/* Makes the request VERB_name. Returns the connection's answer, or NULL with `*rc` set. */
static const struct pmi1_line *ask(const char *verb, const char *name, const char *port, int *rc,
                                   struct cause *cause)
{
    const struct pmi_protocol *protocol = pmi_client_protocol();
    struct pmi1_connection *connection = NULL;
    *rc = -EIO;
    if (protocol && protocol != &pmi_protocol_pmi1)
        cause_set(cause, 0, "names cannot be published under this launcher; use Muster's mpirun");
    else if (strlen(name) > MAX_TEXT || (port && strlen(port) > MAX_TEXT))
        cause_set(cause, 0, "a name has more than %d characters", MAX_TEXT);
    else
        connection = connect_to_mpirun(protocol, cause);
    if (!connection)
        return NULL;
    buffer_printf(&connection->request, "cmd=%s_name", verb);
    put_hex(&connection->request, " service=", name, port ? "" : "\n");
    if (port)
        put_hex(&connection->request, " port=", port, "\n");
    char *expected = alloc_format("%s_result", verb);
    if ((*rc = explain(pmi1_connection_call(connection, expected), cause)) == -ENOENT)
        *rc = cause_set(cause, port ? -EEXIST : -ENOENT, "the service '%.200s' is %s", name,
                        port           ? "published already"
                        : *verb == 'u' ? "not one that this process has published"
                                       : "not published");
    free(expected);
    return *rc < 0 ? NULL : &connection->answer;
}

int pmi_client_publish(const char *name, const char *port, struct cause *cause)
{
    int rc;
    ask("publish", name, port, &rc, cause);
    return rc;
}

int pmi_client_look_up(const char *name, char *port, size_t capacity, struct cause *cause)
{
    int rc;
    const struct pmi1_line *answer = ask("lookup", name, NULL, &rc, cause);
    if (!answer)
        return rc;
    int length = text_from_hex(pmi1_line_get(answer, "port"), port, capacity - 1);
    if (length < 0)
        return cause_set(cause, -ENOENT, "the port of the service '%.200s' is too long", name);
    port[length] = '\0';
    return 0;
}

int pmi_client_unpublish(const char *name, struct cause *cause)
{
    int rc;
    ask("unpublish", name, NULL, &rc, cause);
    return rc;
}
