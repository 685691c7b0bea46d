/* rank_states.h - says what each of a job's ranks on this host is doing, for the head's hang
 * report. It reads the wait table and /proc, so it needs nothing from the ranks themselves. */
#pragma once

#include "launcher/agent/local_job.h"

/* Sends CONTROL_STATES. */
void rank_states_report(struct channel *head, const struct local_job *job);
