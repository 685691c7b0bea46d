/* rank_states.h - says what each of a job's ranks on this host is doing, for the head's hang
 * report. It samples the wait table and reads /proc, so it needs nothing from the ranks themselves.
 */
#pragma once

#include "launcher/agent/local_job.h"

struct rank_states *rank_states_create(struct channel *head, const struct local_job *job);
void rank_states_destroy(struct rank_states *states);
/* Sends CONTROL_STATES once it has sampled the ranks for a moment. */
void rank_states_begin(struct rank_states *states);
