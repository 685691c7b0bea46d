/* rank_label.h - names the ranks that share a line of a report, as in "ranks 0-3,8 on a". */
#pragma once

#include "launcher/plan/placement.h"

/* `first` is the rank in the first of `count` structs that are `stride` bytes apart. They are
 * sorted by rank, and may repeat one. Returns whether all are on one host, which the label then
 * names. */
bool rank_label_print(const struct job *job, const struct placement *placement, const int *first,
                      size_t stride, int count, struct buffer *out);
