/* hang_report.h - prints what every rank is doing, with ranks in the same state on one line. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/plan/placement.h"

/* Asks the agents, and prints once they have answered, or have had a second to. */
void hang_report_begin(const struct job *job, const struct placement *placement,
                       struct agent_link *links);
/* Takes a CONTROL_STATES. */
void hang_report_take(int host, struct wire_reader *body);
/* Prints now, if one is under way. */
void hang_report_finish(void);
