#include "common/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/text.h"

enum { MOST_CPUS = 8192, MOST_FILE_BYTES = 65536 };

/* Reads up to two numbers. What is absent, or is "max", reads as 0. */
static void read_numbers(const char *folder, const char *file, long numbers[2])
{
    struct buffer text = { 0 };
    char *path = alloc_format("%s/%s", folder, file);
    numbers[0] = numbers[1] = 0;
    if (buffer_read_file(&text, path, MOST_FILE_BYTES) == 0) {
        char *rest;
        numbers[0] = strtol(buffer_bytes(&text), &rest, 10);
        numbers[1] = strtol(rest, NULL, 10);
    }
    free(path);
    buffer_free(&text);
}

static int folder_quota(const char *folder, bool v2)
{
    long quota[2];
    read_numbers(folder, v2 ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (quota[0] <= 0)
        return INT_MAX;
    long period[2] = { quota[1] };
    if (!v2)
        read_numbers(folder, "cpu.cfs_period_us", period);
    if (period[0] <= 0 || quota[0] / period[0] >= MOST_CPUS)
        return INT_MAX;
    return (int)((quota[0] - 1) / period[0] + 1);
}

/* Walking up also finds a container's own cgroup, which is mounted as the root. */
static int lineage_quota(const char *cgroup_root, const char *group, bool v2)
{
    int tightest = INT_MAX;
    char *folder = alloc_format("%s%s%s/", cgroup_root, v2 ? "" : "/cpu", group);
    for (char *slash; (slash = strrchr(folder + strlen(cgroup_root), '/'));) {
        *slash = '\0';
        int quota = folder_quota(folder, v2);
        tightest = quota < tightest ? quota : tightest;
    }
    free(folder);
    return tightest;
}

int cpus_quota(const char *membership, const char *cgroup_root)
{
    int tightest = INT_MAX;
    struct strings lines = { 0 };
    strings_add_words(&lines, membership, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *group = lines.items[i]; /* ID:CONTROLLERS:GROUP */
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (!group || (*controllers && !text_has_word(controllers, "cpu")))
            continue;
        int quota = lineage_quota(cgroup_root, group, !*controllers);
        tightest = quota < tightest ? quota : tightest;
    }
    strings_free(&lines);
    return tightest;
}

int cpus_own_quota(void)
{
    struct buffer membership = { 0 };
    int quota = INT_MAX;
    if (buffer_read_file(&membership, "/proc/self/cgroup", MOST_FILE_BYTES) == 0)
        quota = cpus_quota(buffer_bytes(&membership), "/sys/fs/cgroup");
    buffer_free(&membership);
    return quota;
}

int cpus_usable(void)
{
    cpu_set_t mask[MOST_CPUS / CPU_SETSIZE];
    int cpus = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask)
                                                            : (int)sysconf(_SC_NPROCESSORS_ONLN);
    int quota = cpus_own_quota();
    cpus = quota < cpus ? quota : cpus;
    return cpus > 0 ? cpus : 1;
}
