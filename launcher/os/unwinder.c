#include "launcher/os/unwinder.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/procfs.h"
#include "common/text.h"
#include "config.h"

#if HAVE_LIBDW
#include "launcher/os/lazy_libdw.h"

enum { MAX_ADDRESSES = 3 * STACK_MAX_FRAMES, STOP_LIMIT_MS = 1000 };

struct addresses {
    int count;
    Dwarf_Addr items[MAX_ADDRESSES];
};

/* Leads to the process's own files, which may be a container's. libdw's callback has no context. */
static char root[32];

static int find_elf(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                    char **file_name, Elf **elf)
{
    char *path = alloc_format("%s%s", *name == '/' ? root : "", name);
    int fd = libdw.dwfl_linux_proc_find_elf(module, data, path, base, file_name, elf);
    free(path);
    return fd;
}

/* The search would keep a thread stopped for long, and unwinding rarely needs it. */
static int find_no_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                             const char *file, const char *link, GElf_Word crc, char **found)
{
    return -1;
}

/* The kernel repeats most calls that a stop has interrupted, but fails some, such as epoll_wait.
 * Its own code ERESTARTNOHAND has it repeat those too, unless a signal's handler runs. */
static void repeat_interrupted_call(pid_t thread)
{
#ifdef __x86_64__
    enum { ERESTARTNOHAND = 514 };
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, thread, NULL, &registers) < 0 || (long)registers.rax != -EINTR ||
        (long)registers.orig_rax < 0 || registers.orig_rax == SYS_close)
        return;
    registers.rax = (unsigned long)-ERESTARTNOHAND;
    (void)ptrace(PTRACE_SETREGS, thread, NULL, &registers); /* fails only if it has been killed */
#endif
}

/* A stop would make these calls return a short count, which few programs allow for. */
static bool is_in_transfer(pid_t thread)
{
    static const long calls[] = { SYS_write,    SYS_writev,   SYS_sendto, SYS_sendmsg,
                                  SYS_sendmmsg, SYS_sendfile, SYS_splice };
    struct procfs_syscall call = procfs_thread_syscall(thread);
    bool is = (call.number == SYS_recvfrom && call.arguments[3] & MSG_WAITALL) ||
              (call.number == SYS_recvmsg && call.arguments[2] & MSG_WAITALL);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        is |= call.number == calls[i];
    return is;
}

/* Returns the signal that the thread was about to take, which may be 0, or -errno. */
static int stop(pid_t thread, struct cause *cause)
{
    if (is_in_transfer(thread))
        return cause_set(cause, -EBUSY,
                         "it is in the middle of a transfer to or from a pipe, a socket or a file, "
                         "which a stop could cut short");
    if (ptrace(PTRACE_SEIZE, thread, NULL, NULL) < 0 ||
        ptrace(PTRACE_INTERRUPT, thread, NULL, NULL) < 0)
        return cause_from_errno(cause, errno == EPERM ? "it has a debugger, or a policy such as "
                                                        "kernel.yama.ptrace_scope forbids ptrace"
                                                      : "ptrace");
    int status = 0;
    for (int64_t end = now_ns() + STOP_LIMIT_MS * NS_PER_MS;
         waitpid(thread, &status, __WALL | WNOHANG) == 0; usleep(50))
        if (now_ns() > end)
            return cause_set(cause, -ETIMEDOUT, "it is stuck in the kernel, as in a file system");
    if (!WIFSTOPPED(status))
        return cause_set(cause, -ESRCH, "it has exited");
    repeat_interrupted_call(thread);
    return status >> 16 ? 0 : WSTOPSIG(status);
}

static int add_address(Dwfl_Frame *frame, void *context)
{
    struct addresses *addresses = context;
    Dwarf_Addr address;
    bool was_interrupted;
    if (!libdw.dwfl_frame_pc(frame, &address, &was_interrupted))
        return DWARF_CB_ABORT;
    addresses->items[addresses->count++] = address - !was_interrupted;
    return addresses->count < MAX_ADDRESSES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static const char *file_of(Dwfl_Module *module)
{
    return module ? libdw.dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL) : "";
}

static const char *name_of(Dwfl_Module *module, Dwarf_Addr address)
{
    const char *name = libdw.dwfl_module_addrname(module, address);
    return !name ? "" : name + (strncasecmp(name, "PMPI_", 5) == 0);
}

static bool is_mpi_call(Dwfl_Module *module, Dwarf_Addr address)
{
    const char *file = strrchr(file_of(module), '/');
    return file && (text_starts_with(file, "/libmpi") || text_starts_with(file, "/libmuster")) &&
           strncasecmp(name_of(module, address), "MPI_", 4) == 0;
}

/* Returns the index of the program's call of MPI, or -1 if there is none. A call that is running a
 * callback of the program's does not count. */
static int find_mpi_call(Dwfl_Module *const *modules, const struct addresses *addresses)
{
    int call = addresses->count - 2;
    while (call >= 0 && !is_mpi_call(modules[call], addresses->items[call]))
        call--;
    for (int i = 0; i < call; i++)
        if (modules[i] == modules[call + 1])
            return -1;
    return call;
}

static void fill_stack(Dwfl *session, const struct addresses *addresses, struct stack *stack)
{
    Dwfl_Module *modules[MAX_ADDRESSES] = { NULL };
    for (int i = 0; i < addresses->count; i++)
        modules[i] = libdw.dwfl_addrmodule(session, addresses->items[i]);
    int call = find_mpi_call(modules, addresses);
    memset(stack, 0, sizeof *stack);
    for (int i = max_int(call, 0); i < addresses->count && stack->count < STACK_MAX_FRAMES; i++) {
        struct stack_frame *frame = &stack->frames[stack->count++];
        const char *file = file_of(modules[i]), *deleted = strstr(file, " (deleted)");
        Dwarf_Addr bias;
        if (!modules[i] || !libdw.dwfl_module_getelf(modules[i], &bias))
            continue;
        frame->address = addresses->items[i] - bias;
        char *path = alloc_format("%s%.*s", root, deleted ? (int)(deleted - file) : PATH_MAX,
                                  *file == '/' ? file : "/vdso");
        strncat(frame->path, path, sizeof frame->path - 1);
        free(path);
        /* These get only a name. An MPI call's line would differ among ranks that wait alike. */
        if (i == call || deleted || *file != '/') {
            frame->inode = UINT64_MAX;
            snprintf(frame->name, sizeof frame->name, "%s",
                     name_of(modules[i], addresses->items[i]));
        }
    }
}

static int read_thread(Dwfl *session, pid_t thread, struct stack *stack, struct cause *cause)
{
    struct addresses addresses = { 0 };
    long signal = stop(thread, cause);
    if (signal < 0)
        return (int)signal;
    /* It fails at the outermost frame on some systems, so what it has found counts. */
    (void)libdw.dwfl_getthread_frames(session, thread, add_address, &addresses);
    (void)ptrace(PTRACE_DETACH, thread, NULL, signal); /* fails only if it has been killed */
    fill_stack(session, &addresses, stack);
    return addresses.count ? 0 : cause_set(cause, -EIO, "libdw cannot unwind it");
}

static bool is_progress_thread(pid_t thread)
{
    struct buffer name = { 0 };
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", thread);
    bool is_it = buffer_read_file(&name, path, 64) == 0 &&
                 strcmp(buffer_bytes(&name), "muster-progress\n") == 0;
    buffer_free(&name);
    return is_it;
}

/* Returns the count of stacks, with the main thread's. A thread that cannot be read is left out. */
static int read_other_threads(Dwfl *session, pid_t pid, struct stack *stacks, int capacity)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    int count = 1, thread;
    for (const struct dirent *entry; threads && count < capacity && (entry = readdir(threads));) {
        if (!text_to_int(entry->d_name, 1, INT_MAX, &thread) || thread == pid ||
            is_progress_thread(thread) ||
            read_thread(session, thread, &stacks[count], &(struct cause){ "" }) < 0)
            continue;
        int same = 1;
        while (memcmp(&stacks[same], &stacks[count], sizeof *stacks) != 0)
            same++;
        count += same == count;
    }
    if (threads)
        closedir(threads);
    return count;
}

int unwinder_read(pid_t pid, struct stack *stacks, int capacity, struct cause *cause)
{
    static const Dwfl_Callbacks callbacks = { .find_elf = find_elf,
                                              .find_debuginfo = find_no_debuginfo };
    struct cause why;
    if (lazy_libdw_load(&why) < 0)
        return cause_set(cause, -ENOENT, "the host needs elfutils' libdw (%s)", why.text);
    snprintf(root, sizeof root, "/proc/%d/root", pid);
    Dwfl *session = libdw.dwfl_begin(&callbacks);
    int rc = session ? libdw.dwfl_linux_proc_report(session, pid) : ENOMEM;
    if (rc || (rc = libdw.dwfl_report_end(session, NULL, NULL)) ||
        (rc = libdw.dwfl_linux_proc_attach(session, pid, true)))
        rc = cause_set(cause, -EIO, "its memory cannot be read: %s", strerror(rc > 0 ? rc : EIO));
    else if ((rc = read_thread(session, pid, stacks, cause)) == 0)
        rc = read_other_threads(session, pid, stacks, capacity);
    libdw.dwfl_end(session);
    return rc;
}
#else
int unwinder_read(pid_t pid, struct stack *stacks, int capacity, struct cause *cause)
{
    return cause_set(cause, -ENOSYS, "Muster was built without the headers of elfutils' libdw");
}
#endif
