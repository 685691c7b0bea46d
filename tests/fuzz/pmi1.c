/* pmi1.c - each part of an input is a byte that chooses a step, and then that step's bytes. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "pmi/mapping.h"
#include "pmi/pmi1_server.h"
#include "tests/fuzz/fuzz.h"

enum step {
    RANK_WRITES,
    HEAD_ANSWERS,
    FENCE_ENDS,
    FENCE_LEAVES_KEYS,
    KEY_ARRIVES,
    MAPPING_ARRIVES,
    STEPS
};

struct client {
    struct pmi1_server *server;
    bool in_request, is_dropped;
};

/* Anything more than one line would be taken for the answer to the next request. */
static void take_answer(struct pmi1_server *server)
{
    const char *line = buffer_take_line(&server->output);
    assert(!line || text_starts_with(line, "cmd="));
    assert(buffer_length(&server->output) == 0);
}

static void serve(struct client *client, struct wire_reader bytes)
{
    struct pmi1_server *server = client->server;
    buffer_append(&server->input, bytes.next, bytes.left);
    for (enum pmi1_event event; !client->is_dropped && (event = pmi1_server_step(server));) {
        client->is_dropped = event == PMI1_MALFORMED;
        client->in_request |= event == PMI1_REQUEST;
        if (event == PMI1_SPAWN) {
            struct wire_reader body = wire_reader_of(&server->request);
            struct spawn_request request;
            spawn_request_decode(&body, &request);
            assert(!body.failed); /* or a rank could make the head drop its agent */
            spawn_request_free(&request);
            pmi1_server_complete_spawn(server, ECHILD,
                                       &(struct wire_reader){ bytes.next, bytes.left, false });
        } else if (event == PMI1_FENCE) {
            struct buffer journal = { 0 };
            store_take_journal(server->config.store, &journal);
            int rc = store_merge(server->config.store, wire_reader_of(&journal));
            assert(rc == 0);
            buffer_free(&journal);
            pmi1_server_release(server);
        }
        take_answer(server);
    }
}

static void complete(struct client *client, struct wire_reader answer)
{
    static const int errors[] = { 0, EEXIST, ENOENT };
    int error = errors[fuzz_take_choice(&answer, COUNT_OF(errors))];
    if (client->in_request)
        pmi1_server_complete(client->server, error, &answer);
    client->in_request = false;
    take_answer(client->server);
}

static void take_key(struct client *client, struct wire_reader answer)
{
    struct pmi1_server *server = client->server;
    bool has_all = fuzz_take_choice(&answer, 2);
    store_merge(server->config.store, answer);
    store_note_fetched(server->config.store, server->key, has_all);
    assert(!store_lacks(server->config.store, server->key));
    pmi1_server_note_fetched(server);
    take_answer(server);
    serve(client, (struct wire_reader){ 0 });
}

static void check_mapping(struct wire_reader part)
{
    int size = 1 + fuzz_take_choice(&part, 64);
    int *host_of = alloc_zeroed((size_t)size, sizeof(int));
    int *again = alloc_zeroed((size_t)size, sizeof(int));
    char *text = fuzz_copy_text(part);
    for (int in_full = 0; in_full < 2 && mapping_decode(text, size, host_of) == 0; in_full++) {
        char *encoded = (in_full ? mapping_encode_in_full : mapping_encode)(host_of, size);
        int rc = mapping_decode(encoded, size, again);
        assert(rc == 0 && memcmp(host_of, again, (size_t)size * sizeof(int)) == 0);
        free(encoded);
    }
    free(text);
    free(again);
    free(host_of);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct store *store = store_create();
    struct client client = { .server = pmi1_server_create(
                                 (struct pmi1_config){ .store = store, .job_name = "job" }) };
    for (struct wire_reader input = { data, size, false }, part; fuzz_take_part(&input, &part);) {
        char *copy = fuzz_copy(part.next, part.left);
        part.next = copy;
        enum step step = fuzz_take_choice(&part, STEPS);
        if (step == RANK_WRITES)
            serve(&client, part);
        else if (step == HEAD_ANSWERS)
            complete(&client, part);
        else if (step == FENCE_ENDS)
            store_merge(store, part);
        else if (step == FENCE_LEAVES_KEYS)
            store_forget(store);
        else if (step == KEY_ARRIVES)
            take_key(&client, part);
        else
            check_mapping(part);
        free(copy);
    }
    pmi1_server_destroy(client.server);
    store_destroy(store);
    return 0;
}
