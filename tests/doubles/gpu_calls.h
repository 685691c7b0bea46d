/* gpu_calls.h - what the doubles of CUDA and NCCL each have a copy of: counting calls, failing them
 * on request, and reporting misuse. */
#pragma once

#include <stdbool.h>

#include "common/util.h"

#pragma GCC visibility push(hidden)

struct call {
    const char *function;
    char name[40]; /* without _v2 */
    unsigned long count;
    struct call *next;
};

/* Each double defines these: "cuda double", and "CUDA_DOUBLE_". */
extern const char double_name[], variable_prefix[];
/* The call that this thread is in. */
extern _Thread_local const char *present_call;

/* Prints "NAME: RULE: detail", and aborts. */
_Noreturn void misuse(const char *rule, const char *format, ...) PRINTF_LIKE(2);
/* Returns the environment variable with the double's prefix and that name, or NULL if empty. */
const char *variable(const char *name);
long variable_number(const char *name, long otherwise);
void *allocate(size_t size);
/* The caller holds the lock for these. The first two return true if it is to fail this time;
 * the second is for an event that is not a call, and is left out of the report. */
bool call_count(struct call *call);
bool event_count(struct call *event);
unsigned random_below(unsigned limit);
void calls_report(const char *ending);

#pragma GCC visibility pop
