#include "launcher/job/rank_list.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/text.h"

int rank_list_mark(const char *list, bool *marks, int size)
{
    char *copy = alloc_format("%s", list);
    int lowest = INT_MAX;
    for (char *rest = copy; rest && lowest >= 0;) {
        char *to = strsep(&rest, ","), *from = strsep(&to, "-");
        int first, last;
        bool is_valid = text_to_int(from, 0, INT_MAX, &first) &&
                        text_to_int(to ? to : from, first, INT_MAX, &last);
        lowest = is_valid ? min_int(lowest, first) : -1;
        while (is_valid && first <= last && first < size)
            marks[first++] = true;
    }
    free(copy);
    return lowest;
}
