#include "tests/sim/scheduler.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "common/alloc.h"
#include "common/message.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#define ASAN_START_SWITCH __sanitizer_start_switch_fiber
#define ASAN_FINISH_SWITCH __sanitizer_finish_switch_fiber
#else
#define ASAN_START_SWITCH(saved, bottom, size) ((void)(saved))
#define ASAN_FINISH_SWITCH(saved, bottom, size) ((void)(saved))
#endif

enum { STACK_SIZE = 128 << 10, GUARD_SIZE = 64 << 10 };

struct coroutine {
    struct sim_event resumption; /* posted while it is ready to run; it has no `happen` */
    bool is_asleep;
    const void *stack;
    size_t stack_size;
    ucontext_t context;
};

/* The wrapped system calls have no argument to find it by, so there is one scheduler at a time. */
static struct {
    const struct scheduler_hooks *hooks;
    struct coroutine *coroutines, *running, *previous, main;
    int unfinished;
    struct sim_event **events;
    size_t event_count, event_capacity;
    uint64_t random;
    unsigned random_one_in;
} scheduler;

/* SplitMix64 */
unsigned scheduler_random(unsigned limit)
{
    uint64_t bits = scheduler.random += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (unsigned)((bits >> 32) * limit >> 32);
}

void scheduler_post(struct sim_event *event)
{
    if (scheduler.event_count == scheduler.event_capacity) {
        scheduler.event_capacity = 2 * scheduler.event_capacity + 64;
        scheduler.events = alloc_resize(scheduler.events, scheduler.event_capacity, sizeof(void *));
    }
    scheduler.events[scheduler.event_count++] = event;
}

/* At least half of the time it takes the latest event. A chain of causes then runs far ahead of
 * older events, which a uniform choice would almost never allow. */
static struct sim_event *take_event(void)
{
    size_t last = --scheduler.event_count;
    size_t chosen =
        scheduler_random(scheduler.random_one_in) ? last : scheduler_random((unsigned)last + 1);
    struct sim_event *event = scheduler.events[chosen];
    scheduler.events[chosen] = scheduler.events[last];
    return event;
}

static struct coroutine *next_to_run(void)
{
    while (scheduler.unfinished > 0) {
        if (scheduler.event_count == 0)
            scheduler.hooks->stalled();
        struct sim_event *event = take_event();
        if (!event->happen)
            return CONTAINER_OF(event, struct coroutine, resumption);
        event->happen(event);
    }
    return &scheduler.main;
}

/* AddressSanitizer must be told of each change of stack. It is also how main's becomes known. */
static void finish_switch(void *fake_stack)
{
    ASAN_FINISH_SWITCH(fake_stack, &scheduler.previous->stack, &scheduler.previous->stack_size);
}

static void switch_away(bool for_good)
{
    struct coroutine *from = scheduler.running, *to = next_to_run();
    if (to != &scheduler.main)
        scheduler.hooks->resume((int)(to - scheduler.coroutines));
    if (to == from)
        return;
    void *fake_stack = NULL;
    scheduler.previous = from;
    scheduler.running = to;
    ASAN_START_SWITCH(for_good ? NULL : &fake_stack, to->stack, to->stack_size);
    if (swapcontext(&from->context, &to->context) < 0)
        message_fatal("swapcontext: %s", strerror(errno));
    finish_switch(fake_stack);
}

void scheduler_sleep(void)
{
    scheduler.running->is_asleep = true;
    switch_away(false);
}

void scheduler_wake(int index)
{
    struct coroutine *coroutine = &scheduler.coroutines[index];
    if (coroutine->is_asleep)
        scheduler_post(&coroutine->resumption);
    coroutine->is_asleep = false;
}

void scheduler_yield(void)
{
    scheduler_post(&scheduler.running->resumption);
    switch_away(false);
}

static void enter(void)
{
    finish_switch(NULL);
    scheduler.hooks->run((int)(scheduler.running - scheduler.coroutines));
    scheduler.unfinished--;
    switch_away(true);
}

/* Stacks are kept from one run to the next, since mapping them would take most of a short run. */
static void *stack_for(int index)
{
    static char **stacks;
    static int count;
    for (; count <= index; count++) {
        char *memory = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        if (memory == MAP_FAILED || mprotect(memory, GUARD_SIZE, PROT_NONE) < 0)
            message_fatal("cannot map a stack: %s", strerror(errno));
        stacks = alloc_resize(stacks, (size_t)count + 1, sizeof *stacks);
        stacks[count] = memory + GUARD_SIZE;
    }
    return stacks[index];
}

static void start_coroutine(struct coroutine *coroutine, void *stack)
{
    if (getcontext(&coroutine->context) < 0)
        message_fatal("getcontext: %s", strerror(errno));
    coroutine->stack = coroutine->context.uc_stack.ss_sp = stack;
    coroutine->stack_size = coroutine->context.uc_stack.ss_size = STACK_SIZE;
    makecontext(&coroutine->context, enter, 0);
    scheduler_post(&coroutine->resumption);
}

void scheduler_run(int count, uint64_t seed, unsigned random_one_in,
                   const struct scheduler_hooks *hooks)
{
    scheduler.hooks = hooks;
    scheduler.random = seed;
    scheduler.random_one_in = random_one_in;
    scheduler.unfinished = count;
    scheduler.running = &scheduler.main;
    scheduler.coroutines = alloc_zeroed((size_t)count, sizeof *scheduler.coroutines);
    for (int i = 0; i < count; i++)
        start_coroutine(&scheduler.coroutines[i], stack_for(i));
    switch_away(false);
    free(scheduler.coroutines);
    free(scheduler.events);
    memset(&scheduler, 0, sizeof scheduler);
}
