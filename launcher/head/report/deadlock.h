/* deadlock.h - detects that every rank is blocked, and that no message is on its way.
 *
 * This is termination detection by counting, in two waves. Each rank records whether it is
 * quiescent, and how many frames it has sent and received (mpi/engine/quiescence.h).
 *
 * 1. An agent sends CONTROL_QUIESCENT when all its ranks are so, with the balance of their counts.
 * 2. Once every host has, and the balances add up to 0, the head sends CONTROL_ASK_QUIESCENT.
 * 3. An agent answers once each of its ranks has renewed the same record after that question came.
 *
 * So at the moment of the question, every rank was quiescent and every frame had arrived. That
 * holds however slow a network is, and needs no common clock. */
#pragma once

#include "launcher/head/report/hang_report.h"
#include "launcher/head/report/outcome.h"

/* What the detector works with, all of which outlasts it. */
struct deadlock_config {
    const struct job *job;
    const struct placement *placement;
    struct agent_link *links;
    struct output *output;
    struct hang_report *hang_report;
    struct outcome *outcome;
};

struct deadlock *deadlock_create(struct deadlock_config config);
/* Accepts NULL. */
void deadlock_destroy(struct deadlock *deadlock);
/* Takes a CONTROL_QUIESCENT or a CONTROL_STILL_QUIESCENT. */
void deadlock_take(struct deadlock *deadlock, int host, enum control_type type,
                   struct wire_reader *body);
/* Whether it has found a deadlock for which the job is to be ended. Accepts NULL. */
bool deadlock_is_certain(const struct deadlock *deadlock);
/* Acts on such a deadlock. It only warns while other jobs are at work, which would be ended too. */
void deadlock_act(struct deadlock *deadlock, bool others_are_at_work);
