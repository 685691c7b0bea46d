#include "launcher/os/cpu_choice.h"

#include <errno.h>
#include <string.h>

bool cpu_choice_parse_range(char *text, int *first, int *last)
{
    const char *start = strsep(&text, "-");
    return text_to_int(start, 0, MAX_CPUS - 1, first) &&
           text_to_int(text ? text : start, *first, MAX_CPUS - 1, last);
}

/* Narrows `span` to the objects in it that a range names. A range that starts at -1 is "*", and
 * leaves it whole. Returns false if there are too few objects. */
static bool find_range(const struct topology *topology, enum level level, const int range[2],
                       struct span *span)
{
    if (range[0] < 0)
        return true;
    struct span last = topology_object(topology, level, *span, range[1]);
    *span = (struct span){ topology_object(topology, level, *span, range[0]).first, last.end };
    return last.end > 0;
}

static bool parse_range_or_all(char *text, int range[2])
{
    range[0] = -1;
    return strcmp(text, "*") == 0 || cpu_choice_parse_range(text, &range[0], &range[1]);
}

/* Marks all the objects or, if there is an `nth`, counts that down and marks the one at 0. */
static int mark(const char *list, const struct topology *topology, enum level unit, int *nth,
                bool *chosen, struct cause *cause)
{
    struct strings items = { 0 };
    strings_add_words(&items, list, ",; ");
    bool well_formed = items.count > 0, exists = true;
    int packages[2] = { -1 }, units[2];
    for (size_t i = 0; i < items.count && well_formed && exists; i++) {
        char *item = items.items[i];
        well_formed = (!strchr(item, ':') || parse_range_or_all(strsep(&item, ":"), packages)) &&
                      parse_range_or_all(item, units);
        if (!well_formed || !topology)
            continue;
        struct span span = topology_all(topology);
        exists = find_range(topology, LEVEL_PACKAGE, packages, &span) &&
                 find_range(topology, unit, units, &span);
        if (nth) {
            int count = topology_count(topology, unit, span);
            span = *nth < 0 ? (struct span){ 0, 0 } : topology_object(topology, unit, span, *nth);
            *nth -= count;
        }
        for (int cpu = span.first; exists && cpu < span.end; cpu++)
            chosen[cpu] = true;
    }
    strings_free(&items);
    if (!well_formed)
        return cause_set(cause, -EINVAL, "'%.80s' is not a list of CPUs, such as 0-3,6 or 1:0-1",
                         list);
    if (!exists)
        return cause_set(cause, -EINVAL, "'%.80s' goes beyond the %d usable %s in %d packages",
                         list, topology_count(topology, unit, topology_all(topology)),
                         unit == LEVEL_CORE ? "cores" : "hardware threads",
                         topology_count(topology, LEVEL_PACKAGE, topology_all(topology)));
    return 0;
}

int cpu_choice_mark(const char *list, const struct topology *topology, enum level unit,
                    bool *chosen, struct cause *cause)
{
    return mark(list, topology, unit, NULL, chosen, cause);
}

void cpu_choice_mark_nth(const char *list, const struct topology *topology, enum level unit,
                         int nth, bool *chosen)
{
    struct cause unused;
    int left = nth;
    if (mark(list, topology, unit, &left, chosen, &unused) < 0 || left < 0 || left == nth)
        return;
    left = nth % (nth - left); /* The list has run out, and this is its length. */
    (void)mark(list, topology, unit, &left, chosen, &unused);
}
