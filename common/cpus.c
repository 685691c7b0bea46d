#include "common/cpus.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/cgroup.h"

enum { MAX_LIST_BYTES = 65536 };

bool cpus_parse(const char *list, struct cpus *out)
{
    CPU_ZERO_S(sizeof out->mask, out->mask);
    for (char *end; isdigit((unsigned char)*list); list = end + (*end == ',')) {
        long first = strtol(list, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (last < first || last >= MAX_CPUS)
            return false;
        for (long cpu = first; cpu <= last; cpu++)
            CPU_SET_S((size_t)cpu, sizeof out->mask, out->mask);
    }
    return !*list;
}

bool cpus_has(const struct cpus *cpus, int cpu)
{
    return CPU_ISSET_S((size_t)cpu, sizeof cpus->mask, cpus->mask);
}

int cpus_count(const struct cpus *cpus)
{
    return CPU_COUNT_S(sizeof cpus->mask, cpus->mask);
}

int cpus_count_shared(const struct cpus *a, const struct cpus *b)
{
    struct cpus both;
    CPU_AND_S(sizeof both.mask, both.mask, a->mask, b->mask);
    return cpus_count(&both);
}

bool cpus_have_topology(void)
{
    return access("/sys/devices/system/cpu/cpu0/topology", X_OK) == 0;
}

char *cpus_local_to(const char *pci_address)
{
    char *path = alloc_format("/sys/bus/pci/devices/%s/local_cpulist", pci_address);
    for (char *at = path; *at; at++) /* CUDA writes addresses in capitals */
        *at = (char)tolower((unsigned char)*at);
    struct buffer file = { 0 };
    const char *text =
        buffer_read_file(&file, path, MAX_LIST_BYTES) == 0 ? buffer_bytes(&file) : "";
    char *list = alloc_format("%.*s", (int)strcspn(text, "\n"), text);
    buffer_free(&file);
    free(path);
    return list;
}

static int count_usable(pid_t process, bool counts_cores)
{
    struct cpus allowed, core;
    bool is_known = sched_getaffinity(process, sizeof allowed.mask, allowed.mask) == 0;
    int cpus = is_known ? cpus_count(&allowed) : (int)sysconf(_SC_NPROCESSORS_ONLN);
    if (is_known && counts_cores) {
        char *path = alloc_format("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
                                  sched_getcpu());
        struct buffer file = { 0 };
        if (buffer_read_file(&file, path, MAX_LIST_BYTES) == 0 &&
            cpus_parse(strsep(&(char *){ buffer_bytes(&file) }, "\n"), &core))
            cpus /= max_int(cpus_count_shared(&allowed, &core), 1);
        buffer_free(&file);
        free(path);
    }
    int quota = cgroup_cpu_quota(NULL);
    return max_int(quota < cpus ? quota : cpus, 1);
}

int cpus_usable(void)
{
    return count_usable(0, false);
}

int cpus_usable_cores(void)
{
    return count_usable(0, true);
}

int cpus_usable_by(pid_t process)
{
    return count_usable(process, false);
}
