#include "pmi/pmi1_server.h"

#include <limits.h>
#include <string.h>

#include "common/text.h"
#include "pmi/pmi1_line.h"

enum { MAX_REQUEST = PMI1_MAX_NAME + PMI1_MAX_KEY + PMI1_MAX_VALUE + 1024 };

struct exchange {
    const struct pmi1_server *server;
    struct pmi1_line request;
    struct buffer *output;
};

static void answer_init(struct exchange *x)
{
    bool known = strcmp(pmi1_line_get(&x->request, "pmi_version"), "1") == 0;
    buffer_printf(x->output, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d\n",
                  known ? 0 : -1);
}

static void answer_maxes(struct exchange *x)
{
    buffer_printf(x->output, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d\n",
                  PMI1_MAX_NAME, PMI1_MAX_KEY, PMI1_MAX_VALUE);
}

static void answer_name(struct exchange *x)
{
    buffer_printf(x->output, "cmd=my_kvsname kvsname=%s\n", x->server->job_name);
}

static void answer_universe(struct exchange *x)
{
    buffer_printf(x->output, "cmd=universe_size size=%d\n", x->server->universe_size);
}

static void answer_program(struct exchange *x)
{
    buffer_printf(x->output, "cmd=appnum appnum=%d\n", x->server->program_number);
}

static void answer_put(struct exchange *x)
{
    const char *key = pmi1_line_get(&x->request, "key");
    const char *value = pmi1_line_get(&x->request, "value");
    if (!*key || strlen(key) > PMI1_MAX_KEY || strlen(value) > PMI1_MAX_VALUE) {
        buffer_printf(x->output, "cmd=put_result rc=-1 msg=bad_key_or_value\n");
        return;
    }
    store_put(x->server->store, key, value);
    buffer_printf(x->output, "cmd=put_result rc=0 msg=success\n");
}

static void answer_get(struct exchange *x)
{
    const char *value = store_get(x->server->store, pmi1_line_get(&x->request, "key"));
    if (value)
        buffer_printf(x->output, "cmd=get_result rc=0 msg=success value=%s\n", value);
    else
        buffer_printf(x->output, "cmd=get_result rc=-1 msg=key_not_found\n");
}

static const struct {
    const char *name;
    enum pmi1_event event;
    void (*answer)(struct exchange *x);
    const char *fixed_answer;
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
    { "abort", PMI1_ABORT, NULL, NULL },
    { "publish_name", PMI1_ANSWERED, NULL, "publish_result rc=-1 msg=not_supported" },
    { "unpublish_name", PMI1_ANSWERED, NULL, "unpublish_result rc=-1 msg=not_supported" },
    { "lookup_name", PMI1_ANSWERED, NULL, "lookup_result rc=-1 msg=not_supported" },
};

enum pmi1_event pmi1_server_step(const struct pmi1_server *server, struct buffer *input,
                                 struct buffer *output, int *abort_code)
{
    char *text = buffer_take_line(input);
    if (!text)
        return buffer_length(input) > MAX_REQUEST ? PMI1_MALFORMED : PMI1_IDLE;
    struct exchange x = { .server = server, .output = output };
    pmi1_line_parse(text, &x.request);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i].name, pmi1_line_get(&x.request, "cmd")) != 0)
            continue;
        if (commands[i].answer)
            commands[i].answer(&x);
        if (commands[i].fixed_answer)
            buffer_printf(output, "cmd=%s\n", commands[i].fixed_answer);
        if (commands[i].event == PMI1_ABORT &&
            !text_to_int(pmi1_line_get(&x.request, "exitcode"), INT_MIN, INT_MAX, abort_code))
            *abort_code = 1;
        return commands[i].event;
    }
    return PMI1_MALFORMED;
}

void pmi1_server_release(struct buffer *output)
{
    buffer_printf(output, "cmd=barrier_out\n");
}
