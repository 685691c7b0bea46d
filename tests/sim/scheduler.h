/* scheduler.h - the simulator's coroutines and events, which run one at a time in a random order.
 */
#pragma once

#include "common/util.h"

/* Something that can happen next. It must stay in place until it has. */
struct sim_event {
    void (*happen)(struct sim_event *event);
};

struct coroutine;

struct scheduler_hooks {
    void (*run)(int index);    /* the body of each coroutine */
    void (*resume)(int index); /* called whenever one is about to run */
    void (*stalled)(void);     /* nothing can happen, so this must wake a coroutine, or fail */
};

/* Returns when all `count` coroutines have. One step in `random_one_in` takes an event at random,
 * and the rest take the latest. */
void scheduler_run(int count, uint64_t seed, unsigned random_one_in,
                   const struct scheduler_hooks *hooks);
void scheduler_post(struct sim_event *event);
/* Suspends the running coroutine until it is woken. A wake-up of one that is awake is lost. */
void scheduler_sleep(void);
void scheduler_wake(int index);
/* Suspends the running coroutine, but leaves it ready to run. */
void scheduler_yield(void);
unsigned scheduler_random(unsigned limit);
