#include "common/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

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

static bool read_proc_file(pid_t pid, const char *name, struct buffer *out)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return buffer_read_file(out, path, 64 << 20) == 0;
}

struct procfs_status procfs_status(pid_t pid)
{
    /* The fields count from STATE, and the flags are the kernel's own. */
    enum { PARENT_FIELD = 1, FLAGS_FIELD = 6, PF_EXITING = 0x4, PF_SIGNALED = 0x400 };
    struct procfs_status status = { 0 };
    struct buffer stat = { 0 };
    struct strings fields = { 0 };
    /* The file reads "PID (NAME) STATE PARENT ...", and the name may hold spaces and brackets. */
    const char *name_end =
        read_proc_file(pid, "stat", &stat) ? strrchr(buffer_bytes(&stat), ')') : NULL;
    if (name_end)
        strings_add_words(&fields, name_end + 1, " ");
    if (fields.count > FLAGS_FIELD) {
        status.parent = (pid_t)strtol(fields.items[PARENT_FIELD], NULL, 10);
        status.is_stopped = strchr("Tt", *fields.items[0]);
        status.is_ending = strtol(fields.items[FLAGS_FIELD], NULL, 10) & (PF_EXITING | PF_SIGNALED);
    }
    strings_free(&fields);
    buffer_free(&stat);
    return status;
}

bool procfs_has_first_argument(pid_t pid, const char *argument)
{
    struct buffer words = { 0 };
    size_t start =
        read_proc_file(pid, "cmdline", &words) ? strlen(buffer_bytes(&words)) + 1 : SIZE_MAX;
    bool has = start < buffer_length(&words) && strcmp(buffer_bytes(&words) + start, argument) == 0;
    buffer_free(&words);
    return has;
}

bool procfs_descends_from(pid_t pid, pid_t ancestor)
{
    do
        pid = procfs_status(pid).parent;
    while (pid && pid != ancestor);
    return pid != 0;
}

long procfs_mount_id(pid_t pid)
{
    struct buffer mounts = { 0 };
    long id =
        read_proc_file(pid, "mountinfo", &mounts) ? strtol(buffer_bytes(&mounts), NULL, 10) : 0;
    buffer_free(&mounts);
    return id;
}

bool procfs_runs_own_program(pid_t pid)
{
    char path[32];
    struct stat own, other;
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return stat("/proc/self/exe", &own) == 0 && stat(path, &other) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

bool procfs_is_own(pid_t pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d", pid);
    return stat(path, &status) == 0 && status.st_uid == geteuid();
}

void procfs_list_code(pid_t pid, struct strings *out)
{
    struct buffer maps = { 0 };
    if (read_proc_file(pid, "maps", &maps))
        for (const char *line; (line = buffer_take_line(&maps));)
            if (strchr(line, '/') && text_starts_with(line + strcspn(line, " "), " r-x"))
                strings_add(out, strchr(line, '/'));
    buffer_free(&maps);
}

int procfs_own_thread_count(void)
{
    struct stat tasks; /* the folder has a link for each thread, and two more */
    return stat("/proc/self/task", &tasks) < 0 ? 0 : (int)tasks.st_nlink - 2;
}

bool procfs_all_other_threads(bool (*holds)(pid_t thread, void *context), void *context)
{
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return false;
    bool all = true;
    int id, own = (int)syscall(SYS_gettid);
    for (const struct dirent *entry; all && (entry = readdir(threads));)
        all = !text_to_int(entry->d_name, 1, INT_MAX, &id) || id == own || holds(id, context);
    closedir(threads);
    return all;
}

struct procfs_syscall procfs_thread_syscall(pid_t thread)
{
    struct procfs_syscall call = { .number = -1 };
    struct buffer text = { 0 };
    char *at = read_proc_file(thread, "syscall", &text) ? buffer_bytes(&text) : NULL;
    if (at && isdigit((unsigned char)*at)) {
        call.number = strtol(at, &at, 0);
        for (size_t i = 0; i < sizeof call.arguments / sizeof *call.arguments; i++)
            call.arguments[i] = strtoul(at, &at, 0);
    }
    buffer_free(&text);
    return call;
}

bool procfs_thread_awaits_thread(pid_t thread)
{
    enum { OPERATION = 1, VALUE, TIMEOUT };
    struct procfs_syscall call = procfs_thread_syscall(thread);
    int operation = (int)call.arguments[OPERATION] & ~FUTEX_CLOCK_REALTIME;
    int command = operation & ~FUTEX_PRIVATE_FLAG;
    if (call.number != SYS_futex || call.arguments[TIMEOUT] ||
        (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET))
        return false;
    /* pthread_join waits on a shared futex, which holds the id of the thread to be joined. */
    return operation & FUTEX_PRIVATE_FLAG ||
           ((pid_t)call.arguments[VALUE] > 2 &&
            syscall(SYS_tgkill, getpid(), call.arguments[VALUE], 0) == 0);
}

bool procfs_has_own_timers(void)
{
    struct buffer timers = { 0 };
    bool has = read_proc_file(getpid(), "timers", &timers) && buffer_length(&timers);
    buffer_free(&timers);
    return has;
}

bool procfs_is_own_traced(void)
{
    struct buffer status = { 0 };
    bool is = !read_proc_file((pid_t)syscall(SYS_gettid), "status", &status) ||
              !strstr(buffer_bytes(&status), "\nTracerPid:\t0\n");
    buffer_free(&status);
    return is;
}
