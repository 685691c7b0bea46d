#include "mpi/start/crash_handler.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>
#include <unwind.h>

#include "common/message.h"
#include "common/settings.h"

enum {
    /* The program's own handlers may ask for this stack too. Only pages that are used count. */
    SIGNAL_STACK_SIZE = 1 << 20,
    TIME_LIMIT_MS = 500, /* for each step, which may find the loader locked or stderr full */
};

/* A process crashes only once. */
static struct {
    pid_t process;               /* A forked child is not the rank. */
    struct crash_record *record; /* or NULL */
    _Atomic pid_t thread;        /* the first to crash */
    int signal;
    int64_t at;
    sigjmp_buf escape;
    struct stack stack;
    uintptr_t addresses[STACK_MAX_FRAMES];
    int first_address; /* the index of the one that the signal interrupted */
} crash;

static pid_t this_thread(void)
{
    return (pid_t)syscall(SYS_gettid);
}

/* The frames before the one that the signal interrupted are the handler's own. */
static _Unwind_Reason_Code add_address(struct _Unwind_Context *context, void *unused)
{
    int was_interrupted;
    uintptr_t address = _Unwind_GetIPInfo(context, &was_interrupted);
    if (address && (was_interrupted || crash.stack.count > crash.first_address))
        crash.addresses[crash.stack.count++] = address - !was_interrupted;
    return crash.stack.count < STACK_MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void unwind(void)
{
    (void)_Unwind_Backtrace(add_address, NULL); /* what it has found counts, however it ends */
}

/* After a call through a bad pointer there is no code to unwind, so this moves to the caller. */
static void undo_bad_call(mcontext_t *registers, uintptr_t fault)
{
#if defined __x86_64__
    if ((uintptr_t)registers->gregs[REG_RIP] != fault)
        return;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    registers->gregs[REG_RIP] = *(greg_t *)registers->gregs[REG_RSP] - 1;
    registers->gregs[REG_RSP] += 8;
    crash.stack.count = crash.first_address = 1;
#elif defined __aarch64__
    if (registers->pc != fault)
        return;
    registers->pc = registers->regs[30] - 4;
    crash.stack.count = crash.first_address = 1;
#endif
}

/* The loader has no name for the program. /proc has, unless the loader was run as the program. The
 * file is opened because valgrind does not redirect a stat of that link. */
static void describe_file(const char *name, struct stack_frame *frame)
{
    static const char own_program[] = "/proc/self/exe";
    size_t room = sizeof frame->path - 1;
    if (!*name)
        name = getauxval(AT_BASE) ? own_program : program_invocation_name;
    if (strcmp(name, own_program) != 0 || readlink(name, frame->path, room) < 0) {
        size_t length = *name != '/' && getcwd(frame->path, room) ? strlen(frame->path) : 0;
        snprintf(frame->path + length, room - length, "%s%s", length ? "/" : "", name);
    }
    struct stat status;
    int fd = open(name, O_RDONLY | O_CLOEXEC);
    frame->inode = fd >= 0 && fstat(fd, &status) == 0 ? status.st_ino : 0;
    if (fd >= 0)
        close(fd);
}

static int find_frames_in(struct dl_phdr_info *file, size_t size, void *unused)
{
    for (int i = 0; i < crash.stack.count; i++) {
        uintptr_t address = crash.addresses[i] - file->dlpi_addr;
        for (int h = 0; h < file->dlpi_phnum; h++) {
            if (file->dlpi_phdr[h].p_type == PT_LOAD &&
                address - file->dlpi_phdr[h].p_vaddr < file->dlpi_phdr[h].p_memsz) {
                crash.stack.frames[i].address = address;
                describe_file(file->dlpi_name, &crash.stack.frames[i]);
            }
        }
    }
    return 0;
}

static void find_files(void)
{
    dl_iterate_phdr(find_frames_in, NULL);
    for (int i = 0; i < crash.stack.count; i++) {
        struct stack_frame *frame = &crash.stack.frames[i];
        Dl_info symbol;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        if (dladdr((void *)crash.addresses[i], &symbol) && symbol.dli_sname)
            snprintf(frame->name, sizeof frame->name, "%s", symbol.dli_sname);
    }
}

static void report(void)
{
    if (crash.record) {
        crash.record->signal = crash.signal;
        crash.record->stack = crash.stack;
        crash.record->at = crash.at;
        return;
    }
    message("crashed with signal %d; `addr2line -fipe FILE ADDRESS` gives each frame's line",
            crash.signal);
    for (const struct stack_frame *frame = crash.stack.frames;
         frame < crash.stack.frames + crash.stack.count; frame++)
        message("    %s in %s 0x%" PRIx64, *frame->name ? frame->name : "??",
                *frame->path ? frame->path : "no known file", frame->address);
}

/* Ends a step that has faulted, aborted or run out of time. Another thread that crashes is held up.
 */
static void on_trouble(int number)
{
    if (this_thread() == crash.thread)
        siglongjmp(crash.escape, 1);
    if (number == SIGALRM)
        (void)syscall(SYS_tgkill, crash.process, crash.thread, SIGALRM);
    else
        (void)poll(NULL, 0, TIME_LIMIT_MS);
}

/* These calls fail only for invalid arguments. */
static void set_handler(int number, void (*handler)(int))
{
    (void)sigaction(number, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART },
                    NULL);
}

static void start_timer(void)
{
    (void)setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = TIME_LIMIT_MS * 1000L },
                    NULL);
}

static void try_step(void (*step)(void))
{
    static const int troubles[] = { SIGSEGV, SIGBUS, SIGABRT, SIGALRM };
    sigset_t open, before;
    sigemptyset(&open);
    start_timer();
    for (size_t i = 0; i < COUNT_OF(troubles); i++) {
        set_handler(troubles[i], on_trouble);
        sigaddset(&open, troubles[i]);
    }
    if (sigsetjmp(crash.escape, true) == 0) {
        (void)pthread_sigmask(SIG_UNBLOCK, &open, &before);
        step();
        (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
}

static void raise_again(int unused)
{
    (void)raise(crash.signal);
}

/* A fault happens again once the handler returns, so the core file and the kernel's log describe
 * the real one. The timer is for one that does not. A signal that was sent is sent again. */
static void prepare_to_die(int number, siginfo_t *info, ucontext_t *context)
{
    crash.signal = number;
    set_handler(number, SIG_DFL);
    set_handler(SIGALRM, raise_again);
    start_timer();
    sigfillset(&context->uc_sigmask);
    sigdelset(&context->uc_sigmask, number);
    sigdelset(&context->uc_sigmask, SIGALRM);
    if (info->si_code <= 0 &&
        syscall(SYS_rt_tgsigqueueinfo, getpid(), this_thread(), number, info) < 0)
        (void)raise(number);
}

/* Returns false if another thread has crashed first, after giving it time to end the process. */
static bool claim_crash(int number)
{
    if (!atomic_compare_exchange_strong(&crash.thread, &(pid_t){ 0 }, this_thread())) {
        (void)poll(NULL, 0, 4 * TIME_LIMIT_MS);
        return false;
    }
    crash.signal = number;
    crash.at = now_ns();
    set_handler(SIGTERM, SIG_IGN); /* another rank's failure must not hide this one */
    return true;
}

static void on_crash(int number, siginfo_t *info, void *untyped_context)
{
    /* The other arguments may be missing if a later handler has passed the signal on, or if the
     * program has put this one back with signal(). */
    struct sigaction now;
    bool is_direct = sigaction(number, NULL, &now) == 0 && now.sa_sigaction == on_crash &&
                     now.sa_flags & SA_SIGINFO && getpid() == crash.process;
    ucontext_t spare = { 0 }, *context = is_direct ? untyped_context : &spare;
    if (getpid() == crash.process && claim_crash(number)) {
        mcontext_t registers = context->uc_mcontext;
        if (is_direct && number == SIGSEGV && info->si_code > 0)
            undo_bad_call(&context->uc_mcontext, (uintptr_t)info->si_addr);
        try_step(unwind);
        context->uc_mcontext = registers;
        try_step(find_files);
        try_step(report);
    }
    if (is_direct) {
        prepare_to_die(number, info, context);
    } else {
        set_handler(SIGALRM, SIG_IGN);
        set_handler(number, SIG_DFL);
        (void)raise(number);
    }
}

/* If this fails, only an overflow of the stack goes unreported. */
static void add_signal_stack(void)
{
    stack_t stack;
    if (sigaltstack(NULL, &stack) < 0 || !(stack.ss_flags & SS_DISABLE))
        return;
    stack = (stack_t){ .ss_size = SIGNAL_STACK_SIZE };
    stack.ss_sp = mmap(NULL, stack.ss_size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack.ss_sp != MAP_FAILED && mprotect(stack.ss_sp, 1, PROT_NONE) == 0)
        (void)sigaltstack(&stack, NULL);
}

void crash_handler_install(struct crash_record *record)
{
    static const int signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT };
    if (crash.process || !setting_is_on(SETTING_BACKTRACE))
        return;
    crash.process = getpid();
    crash.record = record;
    struct sigaction action = { .sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK };
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction before;
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL &&
            sigaction(signals[i], &action, NULL) == 0 && signals[i] == SIGSEGV)
            add_signal_stack();
    }
}
