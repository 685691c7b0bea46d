#include "launcher/launch.h"

#include <limits.h>
#include <stdlib.h>

#include "common/alloc.h"

static void put_strings(struct buffer *out, const struct strings *strings)
{
    wire_put_u32(out, (uint32_t)strings->count);
    for (size_t i = 0; i < strings->count; i++)
        wire_put_text(out, strings->items[i]);
}

static void get_strings(struct wire_reader *in, struct strings *out)
{
    for (int left = wire_get_below(in, INT_MAX); left > 0 && !in->failed; left--)
        strings_add(out, wire_get_text(in));
}

static char *get_copy(struct wire_reader *in)
{
    return alloc_format("%s", wire_get_text(in));
}

void launch_encode(const struct launch *launch, struct buffer *out)
{
    wire_put_text(out, launch->job_name);
    wire_put_text(out, launch->mapping);
    wire_put_u32(out, (uint32_t)launch->job_size);
    wire_put_text(out, launch->directory);
    put_strings(out, &launch->argv);
    put_strings(out, &launch->forced);
    put_strings(out, &launch->defaults);
    wire_put_u32(out, (uint32_t)launch->rank_count);
    for (int i = 0; i < launch->rank_count; i++)
        wire_put_u32(out, (uint32_t)launch->ranks[i]);
}

void launch_decode(struct wire_reader *in, struct launch *out)
{
    *out = (struct launch){ .job_name = get_copy(in) };
    out->mapping = get_copy(in);
    out->job_size = wire_get_below(in, MAX_RANKS + 1);
    out->directory = get_copy(in);
    get_strings(in, &out->argv);
    get_strings(in, &out->forced);
    get_strings(in, &out->defaults);
    out->rank_count = wire_get_below(in, out->job_size + 1);
    out->ranks = alloc_zeroed((size_t)out->rank_count, sizeof(int));
    for (int i = 0; i < out->rank_count; i++)
        out->ranks[i] = wire_get_below(in, out->job_size);
    in->failed |= !out->argv.count || !out->rank_count;
}

void launch_free(struct launch *launch)
{
    free(launch->job_name);
    free(launch->mapping);
    free(launch->directory);
    strings_free(&launch->argv);
    strings_free(&launch->forced);
    strings_free(&launch->defaults);
    free(launch->ranks);
}
