#include "launcher/os/cpulist.h"

#include <errno.h>
#include <sched.h>

char *cpulist_format(const struct topology *topology, const bool *chosen)
{
    bool by_number[MAX_CPUS + 1] = { false };
    int end = 0;
    for (int cpu = 0; cpu < topology->count; cpu++) {
        int number = topology->cpus[cpu].number;
        by_number[number] = chosen[cpu];
        end = number < end ? end : number + 1;
    }
    struct buffer text = { 0 };
    for (int first = 0; first < end; first++) {
        if (!by_number[first])
            continue;
        buffer_printf(&text, "%s%d", text.memory ? "," : "", first);
        if (!by_number[first + 1])
            continue;
        while (by_number[first + 1])
            first++;
        buffer_printf(&text, "-%d", first);
    }
    return text.memory;
}

int cpulist_bind(const char *list)
{
    struct cpus cpus;
    if (!cpus_parse(list, &cpus))
        return -EINVAL;
    return sched_setaffinity(0, sizeof cpus.mask, cpus.mask) < 0 ? -errno : 0;
}
