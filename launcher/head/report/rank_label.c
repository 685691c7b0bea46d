#include "launcher/head/report/rank_label.h"

enum { MAX_LENGTH = 400 }; /* of the list, in characters */

static int rank_at(const int *first, size_t stride, int index)
{
    return *(const int *)((const char *)first + (size_t)index * stride);
}

bool rank_label_print(const struct job *job, const struct placement *placement, const int *first,
                      size_t stride, int count, struct buffer *out)
{
    buffer_printf(out, *first == rank_at(first, stride, count - 1) ? "rank " : "ranks ");
    int i = 0, host = placement->ranks[*first].host;
    while (i < count && buffer_length(out) < MAX_LENGTH) {
        int from = rank_at(first, stride, i), to = from;
        buffer_printf(out, "%s%d", i ? "," : "", from);
        while (i < count && rank_at(first, stride, i) <= to + 1)
            to = rank_at(first, stride, i++);
        if (to > from)
            buffer_printf(out, "-%d", to);
    }
    if (i < count)
        buffer_printf(out, " and %d more", count - i);
    for (i = 0; i < count && placement->ranks[rank_at(first, stride, i)].host == host;)
        i++;
    if (i == count)
        buffer_printf(out, " on %s", job->hosts.items[host]->name);
    return i == count;
}
