/* cpu_choice.h - parses the lists of CPUs that a user writes, in --cpu-set or a rankfile.
 * Their numbers are logical: they count usable objects in the machine's order. cpulist.h has the
 * kernel's numbers. */
#pragma once

#include "launcher/os/topology.h"

/* Marks the CPUs that a user's list means, such as "0-2,5", "1:0-1" or "0:*;1:3". The numbers count
 * objects of level `unit`, within the package last named before a colon. With no topology, only
 * the syntax is checked. Returns 0 or -EINVAL. */
int cpu_choice_mark(const char *list, const struct topology *topology, enum level unit,
                    bool *chosen, struct cause *cause);
/* Marks only the `nth` of the objects in a list that cpu_choice_mark has accepted, in the order in
 * which they are written. After the last comes the first again. */
void cpu_choice_mark_nth(const char *list, const struct topology *topology, enum level unit,
                         int nth, bool *chosen);
/* Reads "3" or "3-5", in place. */
bool cpu_choice_parse_range(char *text, int *first, int *last);
