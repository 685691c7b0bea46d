/* rank_list.h - lists of ranks, as in "0,4-7". */
#pragma once

#include <stdbool.h>

/* Sets `marks[rank]` for each rank of the list that is below `size`. Returns the list's lowest
 * rank, or -1 if it is malformed. */
int rank_list_mark(const char *list, bool *marks, int size);
