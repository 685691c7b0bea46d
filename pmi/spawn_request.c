#include "pmi/spawn_request.h"

#include <limits.h>
#include <stdlib.h>

#include "common/alloc.h"

struct pmi_program *spawn_request_add_program(struct spawn_request *request)
{
    size_t count = (size_t)request->program_count++;
    if (!(count & (count - 1))) /* The array doubles at each power of two. */
        request->programs =
            alloc_resize(request->programs, 2 * count + 1, sizeof *request->programs);
    request->programs[count] = (struct pmi_program){ 0 };
    return &request->programs[count];
}

bool spawn_request_is_whole(const struct spawn_request *request)
{
    for (int i = 0; i < request->program_count; i++)
        if (!request->programs[i].argv.count || request->programs[i].hints.count % 2)
            return false;
    return request->program_count > 0 && request->keys.count % 2 == 0;
}

void spawn_request_encode(const struct spawn_request *request, struct buffer *out)
{
    wire_put_u32(out, (uint32_t)request->rank);
    wire_put_u32(out, request->client);
    wire_put_text(out, request->directory ? request->directory : "");
    wire_put_strings(out, &request->keys);
    for (int i = 0; i < request->program_count; i++) {
        wire_put_u32(out, (uint32_t)request->programs[i].rank_count);
        wire_put_strings(out, &request->programs[i].argv);
        wire_put_strings(out, &request->programs[i].hints);
        wire_put_strings(out, &request->programs[i].variables);
    }
}

void spawn_request_decode(struct wire_reader *in, struct spawn_request *out)
{
    *out = (struct spawn_request){ .rank = wire_get_below(in, INT_MAX) };
    out->client = (enum spawn_client)wire_get_below(in, SPAWN_CLIENTS);
    out->directory = wire_get_copy(in);
    wire_get_strings(in, &out->keys);
    while (in->left && !in->failed) {
        struct pmi_program *program = spawn_request_add_program(out);
        program->rank_count = (int)wire_get_u32(in);
        wire_get_strings(in, &program->argv);
        wire_get_strings(in, &program->hints);
        wire_get_strings(in, &program->variables);
    }
    in->failed |= !spawn_request_is_whole(out);
}

void spawn_request_free(struct spawn_request *request)
{
    for (int i = 0; i < request->program_count; i++) {
        strings_free(&request->programs[i].argv);
        strings_free(&request->programs[i].hints);
        strings_free(&request->programs[i].variables);
    }
    free(request->programs);
    free(request->directory);
    strings_free(&request->keys);
    *request = (struct spawn_request){ 0 };
}
