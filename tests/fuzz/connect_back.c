/* connect_back.c - what the head reads while agents connect back. Each part of an input is a byte
 * that chooses a step, and then that step's bytes. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/head/backend/slurm_gpus.h"
#include "launcher/head/backend/slurm_step.h"
#include "tests/fuzz/fuzz.h"

enum step { SRUN_WRITES, SCONTROL_WRITES, AGENT_SENDS, STRANGER_SENDS, STEPS };

static struct {
    struct key_pair head_keys, agent_keys;
    int wire[2];
} fixture;

static void ignore_event(void *owner, enum backend_event event, const struct host *host,
                         const char *text)
{
}

/* Returns false once the head has noticed a forgery. */
static bool receive(struct cipher *head, struct buffer *plain)
{
    ssize_t count;
    while ((count = cipher_read(head, plain, fixture.wire[0])) > 0)
        continue;
    return count == -EAGAIN;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    if (!fixture.wire[1] &&
        (pipe2(fixture.wire, O_NONBLOCK) < 0 || !ev_default_loop(0) ||
         cipher_create_keys(&fixture.head_keys) < 0 || cipher_create_keys(&fixture.agent_keys) < 0))
        abort();
    struct token reply, expected;
    struct cipher *head =
        cipher_create(&fixture.head_keys, &fixture.agent_keys.public, true, &reply);
    struct cipher *agent =
        cipher_create(&fixture.agent_keys, &fixture.head_keys.public, false, &expected);
    assert(token_equal(&reply, &expected));

    /* The link's channel stays open, so that the end of its task has no further effect. */
    struct backend backend = { .job = &(struct job){ .hosts.count = 1 }, .on_event = ignore_event };
    struct agent_link link = { .host = &(struct host){ .name = "n1" },
                               .is_task = true,
                               .connected_back = true,
                               .channel.is_open = true };
    struct slurm_step *step = slurm_step_create(&backend, NULL);
    slurm_step_add(step, &link);

    struct slurm_gpus gpus = { 0 };
    struct buffer sent = { 0 }, pending = { 0 }, received = { 0 };
    bool is_open = true, was_altered = false;
    for (struct wire_reader input = { data, size, false }, part; fuzz_take_part(&input, &part);) {
        enum step kind = fuzz_take_choice(&part, STEPS);
        if (kind == SRUN_WRITES || kind == SCONTROL_WRITES) {
            char *line = fuzz_copy_text(part);
            if (kind == SRUN_WRITES)
                slurm_step_take_line(step, line);
            else
                slurm_gpus_take_line(&gpus, &(struct hosts){ 0 }, line);
            free(line);
        } else if (is_open && kind == AGENT_SENDS) {
            buffer_append(&sent, part.next, part.left);
            buffer_append(&pending, part.next, part.left);
            while (is_open && (buffer_length(&pending) || cipher_has_unwritten(agent))) {
                cipher_write(agent, &pending, fixture.wire[1]);
                is_open = receive(head, &received);
            }
        } else if (is_open) {
            was_altered |= write(fixture.wire[1], part.next, part.left) > 0;
            is_open = receive(head, &received);
        }
    }
    /* Whatever a stranger adds, the head gets only the start of what the agent has sent. */
    assert(was_altered ? buffer_length(&received) <= buffer_length(&sent)
                       : is_open && buffer_length(&received) == buffer_length(&sent));
    assert(memcmp(buffer_bytes(&received), buffer_bytes(&sent), buffer_length(&received)) == 0);

    while (buffer_read(&pending, fixture.wire[0], BUFSIZ) > 0)
        continue;
    struct buffer *buffers[] = { &sent, &pending, &received, &link.command.stderr_tail };
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    slurm_step_destroy(step);
    cipher_destroy(head);
    cipher_destroy(agent);
    return 0;
}
