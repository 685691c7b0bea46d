#include "launcher/control/launch_message.h"

#include <limits.h>
#include <stdlib.h>

#include "common/alloc.h"

/* NULL travels as the empty text. */
static void put_optional(struct buffer *out, const char *text)
{
    wire_put_text(out, text ? text : "");
}

static char *get_optional(struct wire_reader *in)
{
    const char *text = wire_get_text(in);
    return *text ? alloc_format("%s", text) : NULL;
}

static void put_program(struct buffer *out, const struct program *program)
{
    wire_put_strings(out, &program->argv);
    wire_put_strings(out, &program->variables);
    put_optional(out, program->directory);
    put_optional(out, program->search_path);
    wire_put_u32(out, program->skips_defaults);
    wire_put_strings(out, &program->fork_agent);
}

static struct program *get_program(struct wire_reader *in)
{
    struct program *program = alloc_zeroed(1, sizeof *program);
    wire_get_strings(in, &program->argv);
    wire_get_strings(in, &program->variables);
    program->directory = get_optional(in);
    program->search_path = get_optional(in);
    program->skips_defaults = wire_get_u32(in);
    wire_get_strings(in, &program->fork_agent);
    in->failed |= !program->argv.count;
    return program;
}

/* A program is sent once, with the first of its ranks, and the rest share it. */
static bool starts_program(const struct launch_message *launch, int i)
{
    return i == 0 || launch->ranks[i].program_number != launch->ranks[i - 1].program_number;
}

void launch_message_encode(const struct launch_message *launch, struct buffer *out)
{
    wire_put_text(out, launch->job_name);
    wire_put_text(out, launch->host_name);
    wire_put_text(out, launch->mapping);
    wire_put_u32(out, (uint32_t)launch->job_size);
    wire_put_u32(out, (uint32_t)launch->universe_size);
    wire_put_u32(out, (uint32_t)launch->host_number);
    wire_put_u32(out, (uint32_t)launch->host_count);
    wire_put_text(out, launch->directory);
    wire_put_strings(out, &launch->forced);
    wire_put_strings(out, &launch->defaults);
    wire_put_u32(out, (uint32_t)launch->stdin_rank);
    wire_put_u32(out, (uint32_t)launch->grace);
    wire_put_u32(out, launch->merges_stderr);
    wire_put_u32(out, launch->sets_torch_ranks);
    wire_put_u32(out, launch->swaps_library);
    wire_put_u32(out, launch->reports_library);
    wire_put_u32(out, launch->profiles);
    wire_put_u32(out, (uint32_t)launch->trace_pid);
    wire_put_u32(out, launch->gets_stacks);
    put_optional(out, launch->parent_job);
    wire_put_u32(out, (uint32_t)launch->parent_rank);
    wire_put_strings(out, &launch->keys);
    wire_put_u32(out, (uint32_t)launch->rank_count);
    for (int i = 0; i < launch->rank_count; i++) {
        wire_put_u32(out, (uint32_t)launch->ranks[i].rank);
        wire_put_u32(out, (uint32_t)launch->ranks[i].program_number);
        put_optional(out, launch->ranks[i].cpus);
        put_optional(out, launch->ranks[i].gpus);
        if (starts_program(launch, i))
            put_program(out, launch->ranks[i].program);
    }
}

void launch_message_decode(struct wire_reader *in, struct launch_message *out)
{
    *out = (struct launch_message){ .job_name = wire_get_copy(in) };
    out->host_name = wire_get_copy(in);
    out->mapping = wire_get_copy(in);
    out->job_size = wire_get_below(in, MAX_RANKS + 1);
    out->universe_size = (int)wire_get_u32(in);
    out->host_number = wire_get_below(in, out->job_size);
    out->host_count = wire_get_below(in, out->job_size + 1);
    out->directory = wire_get_copy(in);
    wire_get_strings(in, &out->forced);
    wire_get_strings(in, &out->defaults);
    out->stdin_rank = (int)wire_get_u32(in);
    out->grace = wire_get_below(in, INT_MAX);
    out->merges_stderr = wire_get_u32(in);
    out->sets_torch_ranks = wire_get_u32(in);
    out->swaps_library = wire_get_u32(in);
    out->reports_library = wire_get_u32(in);
    out->profiles = wire_get_u32(in);
    out->trace_pid = wire_get_below(in, INT_MAX - MAX_RANKS);
    out->gets_stacks = wire_get_u32(in);
    out->parent_job = wire_get_copy(in);
    out->parent_rank = wire_get_below(in, MAX_RANKS);
    wire_get_strings(in, &out->keys);
    in->failed |= out->keys.count % 2;
    out->rank_count = wire_get_count(in, out->job_size + 1);
    out->ranks = alloc_zeroed((size_t)out->rank_count, sizeof *out->ranks);
    for (int i = 0; i < out->rank_count; i++) {
        struct launch_rank *rank = &out->ranks[i];
        rank->rank = wire_get_below(in, out->job_size);
        in->failed |= i > 0 && rank->rank <= rank[-1].rank;
        rank->program_number = wire_get_below(in, INT_MAX);
        rank->cpus = get_optional(in);
        rank->gpus = get_optional(in);
        rank->program = starts_program(out, i) ? get_program(in) : rank[-1].program;
    }
    in->failed |= !out->rank_count;
}

static int compare_ranks(const void *rank, const void *entry)
{
    return *(const int *)rank - ((const struct launch_rank *)entry)->rank;
}

int launch_message_local_rank(const struct launch_message *launch, int rank)
{
    const struct launch_rank *found =
        rank < 0 ? NULL
                 : bsearch(&rank, launch->ranks, (size_t)launch->rank_count, sizeof *found,
                           compare_ranks);
    return found ? (int)(found - launch->ranks) : -1;
}

void launch_message_free(struct launch_message *launch)
{
    free(launch->job_name);
    free(launch->host_name);
    free(launch->mapping);
    free(launch->directory);
    free(launch->parent_job);
    strings_free(&launch->keys);
    strings_free(&launch->forced);
    strings_free(&launch->defaults);
    for (int i = 0; i < launch->rank_count; i++) {
        free(launch->ranks[i].cpus);
        free(launch->ranks[i].gpus);
        if (!starts_program(launch, i))
            continue;
        program_free(launch->ranks[i].program);
        free(launch->ranks[i].program);
    }
    free(launch->ranks);
}
