#include "gpu_calls.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Thread_local const char *present_call;

static struct call *calls; /* by name */
static pid_t loader;
static long rank;
static unsigned seed;

void misuse(const char *rule, const char *format, ...)
{
    char detail[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s: %s\n", double_name, rule, detail);
    signal(SIGABRT, SIG_DFL);
    abort();
}

const char *variable(const char *name)
{
    char whole[64];
    snprintf(whole, sizeof whole, "%s%s", variable_prefix, name);
    const char *text = getenv(whole);
    return text && *text ? text : NULL;
}

long variable_number(const char *name, long otherwise)
{
    const char *text = variable(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        misuse("setup", "out of memory");
    return memory;
}

unsigned random_below(unsigned limit)
{
    return (unsigned)rand_r(&seed) / 8 % limit;
}

static bool is_to_fail(const struct call *call)
{
    size_t length = strcspn(call->function, "_");
    for (const char *at = variable("FAIL"); at && *at; at += strcspn(at, ",")) {
        at += strspn(at, ",");
        if (strcspn(at, ",:") == length && memcmp(at, call->function, length) == 0 &&
            (at[length] != ':' || strtoul(at + length + 1, NULL, 10) == call->count))
            return variable_number("FAIL_RANK", rank) == rank;
    }
    return false;
}

bool call_count(struct call *call)
{
    static bool may_fail;
    if (call->count++ == 0) {
        memcpy(call->name, call->function, strcspn(call->function, "_"));
        struct call **link = &calls;
        while (*link && strcmp((*link)->name, call->name) < 0)
            link = &(*link)->next;
        call->next = *link;
        *link = call;
        may_fail = variable("FAIL");
    }
    present_call = call->name;
    return may_fail && is_to_fail(call);
}

bool event_count(struct call *event)
{
    event->count++;
    return is_to_fail(event);
}

void calls_report(const char *ending)
{
    if (!variable_number("COUNTS", 0) || getpid() != loader)
        return;
    char line[4096] = "";
    size_t length = 0;
    for (const struct call *call = calls; call; call = call->next)
        length += (size_t)sprintf(line + length, " %s=%lu", call->name, call->count);
    dprintf(STDERR_FILENO, "%s: calls:%s%s\n", double_name, line, ending);
}

__attribute__((constructor)) static void start(void)
{
    const char *own = getenv("OMPI_COMM_WORLD_RANK"), *chosen = getenv("SEED");
    loader = getpid();
    rank = own ? strtol(own, NULL, 10) : 0;
    seed = (unsigned)((chosen ? strtoul(chosen, NULL, 10) : 0) * 7919 + rank + 1) * 2654435761U;
}
