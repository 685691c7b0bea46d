/* oversubscription.h - finds out whether this host has more ranks than usable CPUs.
 * The answer decides how a rank waits, and which algorithm some collectives use. */
#pragma once

#include "mpi/engine/engine.h"

/* Sets engine->is_oversubscribed. The host's first rank also publishes it, so call this before the
 * job's first fence. Returns 0 or -errno. */
int oversubscription_measure(struct engine *engine, struct cause *cause);
/* After that fence, sets engine->is_oversubscribed_for_all. Returns 0 or -errno. */
int oversubscription_agree(struct engine *engine, struct cause *cause);
/* Sets engine->idle_cpus, before this process first meets another job. */
void oversubscription_expect_others(struct engine *engine);
