#include "common/procfs.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/text.h"

void procfs_each_process(void (*visit)(pid_t pid, void *context), void *context)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        int pid;
        if (text_to_int(entry->d_name, 1, INT_MAX, &pid))
            visit(pid, context);
    }
    closedir(processes);
}

static bool read_about(pid_t pid, const char *name, struct buffer *out)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return buffer_read_file(out, path, 64 << 20) == 0;
}

pid_t procfs_parent(pid_t pid)
{
    struct buffer stat = { 0 };
    long parent = 0;
    /* "PID (NAME) STATE PARENT ...", where the name may hold anything */
    if (read_about(pid, "stat", &stat)) {
        const char *name_end = strrchr(buffer_bytes(&stat), ')');
        if (name_end && strlen(name_end) > 4)
            parent = strtol(name_end + 4, NULL, 10);
    }
    buffer_free(&stat);
    return (pid_t)parent;
}

bool procfs_descends_from(pid_t pid, pid_t ancestor)
{
    do
        pid = procfs_parent(pid);
    while (pid && pid != ancestor);
    return pid != 0;
}

char *procfs_mapped_file(pid_t pid, const char *prefix)
{
    struct buffer maps = { 0 };
    char *found = NULL;
    if (read_about(pid, "maps", &maps))
        for (const char *line; !found && (line = buffer_take_line(&maps));)
            if (strchr(line, '/') && text_starts_with(strrchr(line, '/') + 1, prefix))
                found = alloc_format("%s", strchr(line, '/'));
    buffer_free(&maps);
    return found;
}
