/* efa.c - loads the real library, reports violations, and keeps the rule about fork. */
#include "efa.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct real_library real;

void violation(const char *rule, const char *format, ...)
{
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&reported))
        pause();
    char detail[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    fprintf(stderr, "efa double: %s: %s\n", rule, detail);
    signal(SIGABRT, SIG_DFL); /* PSM, which Debian's libfabric loads, would exit with 1 */
    abort();
}

unsigned long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoul(text, NULL, 10) : 0;
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        violation("setup", "out of memory");
    return memory;
}

static void refuse_call(void)
{
    violation("unsupported", "this call is not modelled; a backtrace will name it");
}

/* Every table is its size followed by function pointers. */
void refuse_the_rest(void *table, size_t size)
{
    memcpy(table, &size, sizeof size);
    for (size_t at = sizeof size; at < size; at += sizeof(void (*)(void))) {
        void (*slot)(void);
        memcpy(&slot, (char *)table + at, sizeof slot);
        if (!slot)
            slot = refuse_call;
        memcpy((char *)table + at, &slot, sizeof slot);
    }
}

static void *find_symbol(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        violation("setup", "the real library lacks %s", name);
    return symbol;
}

/* This runs at load time, so that the real library's side effects come when they are expected. */
__attribute__((constructor)) static void load_real_library(void)
{
    setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 0); /* the default costs thousands of buffers each */
    const char *path = getenv("EFA_DOUBLE_REAL");
    void *library = dlopen(path && *path ? path : "libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        violation("setup", "%s", dlerror());
    real.version = find_symbol(library, "fi_version");
    real.getinfo = find_symbol(library, "fi_getinfo");
    real.dupinfo = find_symbol(library, "fi_dupinfo");
    real.freeinfo = find_symbol(library, "fi_freeinfo");
    real.fabric = find_symbol(library, "fi_fabric");
    real.strerror = find_symbol(library, "fi_strerror");
    if (real.getinfo == fi_getinfo)
        violation("setup", "the double found itself; give EFA_DOUBLE_REAL a full path");
}

static void refuse_fork(void)
{
    violation("fork", "FI_EFA_FORK_SAFE=1 was not set before the first call");
}

static void decide_on_fork(void)
{
    if (setting("FI_EFA_FORK_SAFE") != 1)
        pthread_atfork(refuse_fork, NULL, NULL);
}

void note_call(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, decide_on_fork);
}

uint32_t fi_version(void)
{
    note_call();
    return real.version();
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    note_call();
    return real.dupinfo(info);
}

void fi_freeinfo(struct fi_info *info)
{
    note_call();
    real.freeinfo(info);
}

const char *fi_strerror(int errnum)
{
    note_call();
    return real.strerror(errnum);
}
