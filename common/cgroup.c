#include "common/cgroup.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/text.h"

enum { MAX_FILE_BYTES = 65536 };

typedef void group_visitor(const char *directory, bool v2, void *result);

/* Reads the two numbers that follow `label` in a file. One that is absent, or is "max", reads as 0.
 * Returns false if the file or the label is missing. */
static bool read_numbers(const char *directory, const char *file, const char *label,
                         long numbers[2])
{
    struct buffer text = { 0 };
    char *path = alloc_format("%s/%s", directory, file);
    char *at =
        buffer_read_file(&text, path, MAX_FILE_BYTES) ? NULL : strstr(buffer_bytes(&text), label);
    numbers[0] = at ? strtol(at + strlen(label), &at, 10) : 0;
    numbers[1] = at ? strtol(at, NULL, 10) : 0;
    free(path);
    buffer_free(&text);
    return at;
}

/* Visits the directory of each group that has the controller, and then those of its ancestors. In a
 * container the group's path may not exist, but its files are then at the root, which comes last.
 */
static void visit_groups(const struct cgroups *cgroups, const char *controller,
                         group_visitor *visit, void *result)
{
    struct buffer own = { 0 };
    const char *root = cgroups ? cgroups->root : "/sys/fs/cgroup";
    struct strings lines = { 0 };
    if (cgroups || buffer_read_file(&own, "/proc/self/cgroup", MAX_FILE_BYTES) == 0)
        strings_add_words(&lines, cgroups ? cgroups->membership : buffer_bytes(&own), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *group = lines.items[i]; /* ID:CONTROLLERS:GROUP */
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (!group || (*controllers && !text_has_word(controllers, controller)))
            continue;
        bool v2 = !*controllers;
        char *directory =
            alloc_format("%s%s%s%s/", root, v2 ? "" : "/", v2 ? "" : controller, group);
        for (char *slash; (slash = strrchr(directory + strlen(root), '/'));) {
            *slash = '\0';
            visit(directory, v2, result);
        }
        free(directory);
    }
    strings_free(&lines);
    buffer_free(&own);
}

static void tighten_quota(const char *directory, bool v2, void *result)
{
    long quota[2], *tightest = result;
    read_numbers(directory, v2 ? "cpu.max" : "cpu.cfs_quota_us", "", quota);
    if (quota[0] <= 0)
        return;
    long period[2] = { quota[1] };
    if (!v2)
        read_numbers(directory, "cpu.cfs_period_us", "", period);
    if (period[0] > 0 && (quota[0] - 1) / period[0] < *tightest)
        *tightest = (quota[0] - 1) / period[0] + 1;
}

int cgroup_cpu_quota(const struct cgroups *cgroups)
{
    long tightest = INT_MAX;
    visit_groups(cgroups, "cpu", tighten_quota, &tightest);
    return (int)tightest;
}

static void find_oom_kills(const char *directory, bool v2, void *result)
{
    long numbers[2], *kills = result;
    if (*kills < 0 && read_numbers(directory, v2 ? "memory.events" : "memory.oom_control",
                                   "\noom_kill ", numbers))
        *kills = numbers[0];
}

long cgroup_oom_kills(const struct cgroups *cgroups)
{
    long kills[2] = { -1 };
    visit_groups(cgroups, "memory", find_oom_kills, kills);
    if (kills[0] < 0) /* the root group of v2 has no memory.events */
        read_numbers("/proc", "vmstat", "\noom_kill ", kills);
    return kills[0];
}

/* Linux before 5.17 counts only the processes that it kills, and not the groups. */
static bool read_group_kills(const char *directory, long kills[2])
{
    return read_numbers(directory, "memory.events", "\noom_group_kill ", kills) ||
           read_numbers(directory, "memory.events", "\noom_kill ", kills);
}

/* A mark has a line "INODE KILLS DIRECTORY" for the outermost group that is killed as a whole, and
 * one for each of its ancestors. The inode tells a group from a later one of the same name. */
static void add_to_mark(const char *directory, bool v2, void *mark)
{
    long is_whole[2] = { 0 }, kills[2];
    struct stat status;
    if (v2 && read_numbers(directory, "memory.oom.group", "", is_whole) && is_whole[0])
        buffer_clear(mark);
    if (v2 && (is_whole[0] || buffer_length(mark)) && read_group_kills(directory, kills) &&
        stat(directory, &status) == 0)
        buffer_printf(mark, "%llu %ld %s\n", (unsigned long long)status.st_ino, kills[0],
                      directory);
}

char *cgroup_mark_kills(const struct cgroups *cgroups)
{
    struct buffer mark = { 0 };
    visit_groups(cgroups, "memory", add_to_mark, &mark);
    char *text = alloc_format("%s", buffer_length(&mark) ? buffer_bytes(&mark) : "");
    buffer_free(&mark);
    return text;
}

bool cgroup_was_killed(const char *mark)
{
    struct strings lines = { 0 };
    strings_add_words(&lines, mark, "\n");
    long before = 0, now[2] = { 0 };
    bool found = false;
    for (size_t i = 0; !found && i < lines.count; i++) {
        char *at;
        struct stat status;
        unsigned long long inode = strtoull(lines.items[i], &at, 10);
        before = strtol(at, &at, 10);
        found = *at++ == ' ' && stat(at, &status) == 0 && status.st_ino == inode &&
                read_group_kills(at, now);
    }
    strings_free(&lines);
    return found && before >= 0 && now[0] > before;
}
