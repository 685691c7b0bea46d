#include "launcher/control/ending.h"

void ending_encode(const struct ending *ending, struct buffer *out)
{
    wire_put_u32(out, (uint32_t)ending->rank);
    wire_put_u32(out, ending->kind);
    wire_put_u32(out, (uint32_t)ending->number);
    wire_put_text(out, ending->detail ? ending->detail : "");
    wire_put_i64(out, ending->at);
    wire_put_u32(out, ending->was_told);
    wire_put_u32(out, ending->out_of_memory);
    wire_put_u32(out, (uint32_t)ending->pid);
    wire_put_i64(out, ending->wall_ns);
    wire_put_i64(out, ending->cpu_ns);
    wire_put_i64(out, ending->peak_bytes);
}

struct ending ending_decode(struct wire_reader *in, int job_size)
{
    struct ending ending = { .rank = wire_get_below(in, job_size) };
    ending.kind = (enum rank_ending)wire_get_below(in, ENDING_COUNT);
    ending.number = ending.kind >= ENDING_PEER_UNREACHABLE ? wire_get_below(in, job_size)
                                                           : (int)wire_get_u32(in);
    ending.detail = wire_get_text(in);
    ending.at = wire_get_i64(in);
    ending.was_told = wire_get_u32(in);
    ending.out_of_memory = wire_get_u32(in);
    ending.pid = (int)wire_get_u32(in);
    ending.wall_ns = wire_get_i64(in);
    ending.cpu_ns = wire_get_i64(in);
    ending.peak_bytes = wire_get_i64(in);
    return ending;
}
