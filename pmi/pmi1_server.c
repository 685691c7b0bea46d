#include "pmi/pmi1_server.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/text.h"

enum { MAX_REQUEST = PMI1_MAX_NAME + PMI1_MAX_KEY + PMI1_MAX_VALUE + 1024 };

/* What the handler of one command works on. */
struct command_context {
    struct pmi1_server *server;
    struct pmi1_line request;
    struct buffer *output;
};

static void answer_init(struct command_context *command)
{
    bool known = strcmp(pmi1_line_get(&command->request, "pmi_version"), "1") == 0;
    buffer_printf(command->output, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d\n",
                  known ? 0 : -1);
}

static void answer_maxes(struct command_context *command)
{
    buffer_printf(command->output, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d\n",
                  PMI1_MAX_NAME, PMI1_MAX_KEY, PMI1_MAX_VALUE);
}

static void answer_name(struct command_context *command)
{
    buffer_printf(command->output, "cmd=my_kvsname kvsname=%s\n", command->server->config.job_name);
}

static void answer_universe(struct command_context *command)
{
    buffer_printf(command->output, "cmd=universe_size size=%d\n",
                  command->server->config.universe_size);
}

static void answer_program(struct command_context *command)
{
    buffer_printf(command->output, "cmd=appnum appnum=%d\n",
                  command->server->config.program_number);
}

static void answer_put(struct command_context *command)
{
    const char *key = pmi1_line_get(&command->request, "key");
    const char *value = pmi1_line_get(&command->request, "value");
    if (!*key || strlen(key) > PMI1_MAX_KEY || strlen(value) > PMI1_MAX_VALUE) {
        buffer_printf(command->output, "cmd=put_result rc=-1 msg=bad_key_or_value\n");
        return;
    }
    bool is_for_host = strcmp(pmi1_line_get(&command->request, "scope"), "host") == 0;
    (is_for_host ? store_preset : store_put)(command->server->config.store, key, value);
    buffer_printf(command->output, "cmd=put_result rc=0 msg=success\n");
}

/* Returns false if the answer must wait. */
static bool answer_key(struct pmi1_server *server, bool waits)
{
    const char *value = store_get(server->config.store, server->key);
    server->lacks_key = store_lacks(server->config.store, server->key);
    server->awaits_key = server->lacks_key && waits;
    server->was_pending |= server->lacks_key && !waits;
    if (value)
        buffer_printf(&server->output, "cmd=get_result rc=0 msg=success value=%s\n", value);
    else if (!server->awaits_key)
        buffer_printf(&server->output, "cmd=get_result rc=-1 msg=%s\n",
                      server->lacks_key ? "pending" : "key_not_found");
    return !server->awaits_key;
}

static void answer_get(struct command_context *command)
{
    struct pmi1_server *server = command->server;
    snprintf(server->key, sizeof server->key, "%s", pmi1_line_get(&command->request, "key"));
    answer_key(server, strcmp(pmi1_line_get(&command->request, "wait"), "no") != 0);
}

static struct buffer *begin_request(struct command_context *command, enum request_kind kind)
{
    command->server->request_kind = kind;
    buffer_clear(&command->server->request);
    return &command->server->request;
}

static void put_service(struct command_context *command)
{
    char *name = (char *)pmi1_line_get(&command->request, "service");
    wire_put_strings(&command->server->request, &(struct strings){ &name, 1 });
}

static void forward_publish(struct command_context *command)
{
    struct buffer *body = begin_request(command, REQUEST_PUBLISH);
    char *value = alloc_format(PUBLISHED_STRING "%s", pmi1_line_get(&command->request, "port"));
    wire_put_u32(body, (uint32_t)command->server->config.rank);
    wire_put_u32(body, false); /* a look-up does not remove the name */
    wire_put_text(body, pmi1_line_get(&command->request, "service"));
    wire_put_text(body, value);
    free(value);
}

static void forward_look_up(struct command_context *command)
{
    struct buffer *body = begin_request(command, REQUEST_LOOK_UP);
    wire_put_u32(body, 0); /* wait for no name */
    wire_put_u32(body, 0); /* no timeout */
    put_service(command);
}

static void forward_unpublish(struct command_context *command)
{
    wire_put_u32(begin_request(command, REQUEST_UNPUBLISH), (uint32_t)command->server->config.rank);
    put_service(command);
}

static void parse_abort(struct command_context *command)
{
    if (!text_to_int(pmi1_line_get(&command->request, "exitcode"), INT_MIN, INT_MAX,
                     &command->server->abort_code))
        command->server->abort_code = 1;
}

static void parse_error_report(struct command_context *command)
{
    int kind = ERROR_REPORT_UNREACHABLE;
    command->server->peer_rank = command->server->config.rank;
    text_to_int(pmi1_line_get(&command->request, "kind"), 0, ERROR_REPORT_KINDS - 1, &kind);
    text_to_int(pmi1_line_get(&command->request, "peer"), 0, INT_MAX, &command->server->peer_rank);
    command->server->error_report = (enum error_report)kind;
    command->server->detail = pmi1_line_get(&command->request, "value");
}

static const struct {
    const char *name;
    enum pmi1_event event;
    void (*handle)(struct command_context *command); /* or NULL */
    const char *fixed_answer;                        /* an answer that has no fields; or NULL */
} commands[] = {
    { "get", PMI1_ANSWERED, answer_get, NULL },
    { "put", PMI1_ANSWERED, answer_put, NULL },
    { "barrier_in", PMI1_FENCE, NULL, NULL },
    { "init", PMI1_INIT, answer_init, NULL },
    { "get_maxes", PMI1_ANSWERED, answer_maxes, NULL },
    { "get_my_kvsname", PMI1_ANSWERED, answer_name, NULL },
    { "get_universe_size", PMI1_ANSWERED, answer_universe, NULL },
    { "get_appnum", PMI1_ANSWERED, answer_program, NULL },
    { "finalize", PMI1_FINALIZE, NULL, "finalize_ack" },
    { "abort", PMI1_ABORT, parse_abort, NULL },
    { "muster_complaint", PMI1_ERROR_REPORT, parse_error_report, NULL },
    { "publish_name", PMI1_REQUEST, forward_publish, NULL },
    { "unpublish_name", PMI1_REQUEST, forward_unpublish, NULL },
    { "lookup_name", PMI1_REQUEST, forward_look_up, NULL },
};

/* Returns false if the value is malformed. A key may have a number at its end, which only repeats
 * the order of the lines. Those that count other lines are not needed either. */
static bool take_spawn_field(struct pmi1_server *server, const char *key, char *value)
{
    struct spawn_request *spawn = &server->spawn;
    struct pmi_program *program = &spawn->programs[spawn->program_count - 1];
    if (strcmp(key, "nprocs") == 0)
        return text_to_int(value, INT_MIN, INT_MAX, &program->rank_count);
    if (strcmp(key, "totspawns") == 0)
        return text_to_int(value, 1, INT_MAX, &server->spawn_blocks);
    if (strcmp(key, "library") == 0) {
        spawn->client = SPAWN_BY_MUSTER;
        return true;
    }
    if (spawn->client == SPAWN_BY_MUSTER) {
        int length = text_from_hex(value, value, strlen(value));
        if (length < 0)
            return false;
        value[length] = '\0';
    }
    if (strcmp(key, "directory") == 0 && !spawn->directory)
        spawn->directory = alloc_format("%s", value);
    else if (strcmp(key, "execname") == 0 || (text_starts_with(key, "arg") && key[3] != 'c'))
        strings_add(&program->argv, value);
    else if (text_starts_with(key, "info_key") || text_starts_with(key, "info_val"))
        strings_add(&program->hints, value);
    else if (text_starts_with(key, "preput_key") || text_starts_with(key, "preput_val"))
        strings_add(&spawn->keys, value);
    return true;
}

static enum pmi1_event take_spawn_line(struct pmi1_server *server, char *line)
{
    struct spawn_request *spawn = &server->spawn;
    if ((server->spawn_bytes += strlen(line) + 1) > SPAWN_MAX_BYTES)
        return PMI1_MALFORMED;
    if (!server->in_spawn_block) {
        server->in_spawn_block = true;
        spawn_request_add_program(spawn);
        return PMI1_ANSWERED;
    }
    if (strcmp(line, "endcmd") != 0) {
        const char *key = strsep(&line, "=");
        return line && take_spawn_field(server, key, line) ? PMI1_ANSWERED : PMI1_MALFORMED;
    }
    server->in_spawn_block = false;
    if (spawn->program_count < server->spawn_blocks)
        return PMI1_ANSWERED;
    bool is_whole = spawn_request_is_whole(spawn);
    spawn->rank = server->config.rank;
    buffer_clear(&server->request);
    spawn_request_encode(spawn, &server->request);
    spawn_request_free(spawn);
    server->spawn_bytes = server->spawn_blocks = 0;
    return is_whole ? PMI1_SPAWN : PMI1_MALFORMED;
}

/* Muster's library learns from the job's name who its launcher is, and then introduces itself in
 * its next request. So any other request after `init` shows that the client is something else. */
static void note_library(struct pmi1_server *server, const struct pmi1_line *request)
{
    const char *name = pmi1_line_get(request, "cmd");
    if (strcmp(name, "init") == 0) {
        server->awaits_library = true;
    } else if (server->awaits_library && strcmp(name, "get_my_kvsname") != 0) {
        bool is_ours = strcmp(pmi1_line_get(request, "library"), "muster") == 0;
        server->awaits_library = false;
        server->shows_library = true;
        server->abi = is_ours ? pmi1_line_get(request, "value") : NULL;
    }
}

enum pmi1_event pmi1_server_step(struct pmi1_server *server)
{
    server->shows_library = false;
    if (server->awaits_key && answer_key(server, true))
        return PMI1_ANSWERED;
    char *text = server->awaits_key ? NULL : buffer_take_line(&server->input);
    if (!text)
        return buffer_length(&server->input) >
                       (server->in_spawn_block ? SPAWN_MAX_LINE : MAX_REQUEST)
                   ? PMI1_MALFORMED
                   : PMI1_IDLE;
    if (server->in_spawn_block || strcmp(text, "mcmd=spawn") == 0)
        return take_spawn_line(server, text);
    struct command_context command = { .server = server, .output = &server->output };
    pmi1_line_parse(text, &command.request);
    note_library(server, &command.request);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i].name, pmi1_line_get(&command.request, "cmd")) != 0)
            continue;
        if (commands[i].handle)
            commands[i].handle(&command);
        if (commands[i].event == PMI1_FINALIZE) /* The rank's next program expects no such line. */
            server->was_pending = false;
        if (commands[i].fixed_answer)
            buffer_printf(command.output, "cmd=%s\n", commands[i].fixed_answer);
        return commands[i].event;
    }
    return PMI1_MALFORMED;
}

void pmi1_server_note_fetched(struct pmi1_server *server)
{
    if (server->was_pending)
        buffer_printf(&server->output, "cmd=muster_fetched\n");
    server->was_pending = false;
}

void pmi1_server_release(struct pmi1_server *server)
{
    buffer_printf(&server->output, "cmd=barrier_out\n");
}

void pmi1_server_complete(struct pmi1_server *server, int error, struct wire_reader *answer)
{
    static const char *const names[REQUEST_KINDS] = {
        [REQUEST_PUBLISH] = "publish",
        [REQUEST_LOOK_UP] = "lookup",
        [REQUEST_UNPUBLISH] = "unpublish",
    };
    ASSERT(names[server->request_kind]);
    buffer_printf(&server->output, "cmd=%s_result", names[server->request_kind]);
    if (!error && server->request_kind == REQUEST_LOOK_UP) {
        wire_get_text(answer); /* the name */
        wire_get_u32(answer);  /* its owner */
        const char *value = wire_get_text(answer);
        if (text_starts_with(value, PUBLISHED_STRING) && !strpbrk(value, " \n"))
            buffer_printf(&server->output, " port=%s", value + 1);
        else
            error = ENOENT; /* it came through PMIx, and this protocol cannot carry it */
    }
    const char *why = error == EEXIST ? "already_published" : "service_not_found";
    buffer_printf(&server->output, " rc=%d msg=%s\n", error != 0, error ? why : "success");
}

void pmi1_server_complete_spawn(struct pmi1_server *server, int error, struct wire_reader *answer)
{
    const char *text = answer->left ? wire_get_text(answer) : "the job is ending";
    buffer_printf(&server->output, "cmd=spawn_result rc=%d value=", error ? -1 : 0);
    if (error) /* Other libraries have a short buffer for this line. */
        buffer_printf(&server->output, "%.*s", (int)min_size(strcspn(text, "\n"), 500), text);
    for (int i = 0; !error && answer->left && !answer->failed; i++)
        buffer_printf(&server->output, "%s%u", i ? "," : "", wire_get_u32(answer));
    buffer_printf(&server->output, "\n");
}

struct pmi1_server *pmi1_server_create(struct pmi1_config config)
{
    struct pmi1_server *server = alloc_zeroed(1, sizeof *server);
    server->config = config;
    return server;
}

void pmi1_server_destroy(struct pmi1_server *server)
{
    buffer_free(&server->input);
    buffer_free(&server->output);
    buffer_free(&server->request);
    spawn_request_free(&server->spawn);
    free(server);
}
