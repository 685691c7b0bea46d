/* hang_report.h - prints what every rank is doing, on SIGQUIT, in a deadlock or at the job's time
 * limit. Ranks in the same state share a line, so the report stays short for a large job. */
#pragma once

#include "launcher/head/report/stack_report.h"
#include "launcher/head/stdio/output.h"

/* `links` has an entry for each of the job's hosts. Reports are printed through `output`. */
struct hang_report *hang_report_create(const struct job *job, const struct placement *placement,
                                       struct agent_link *links, struct output *output,
                                       struct stack_report *stacks);
/* Drops a report that is under way. Accepts NULL. */
void hang_report_destroy(struct hang_report *report);

/* Asks the agents, unless that is under way. The report is printed once they have all answered, or
 * after two seconds. */
void hang_report_begin(struct hang_report *report);
/* Whether a report is under way. Accepts NULL. */
bool hang_report_is_pending(const struct hang_report *report);
/* Takes a CONTROL_STATES. */
void hang_report_take(struct hang_report *report, int host, struct wire_reader *body);
/* Prints the report now, if one is under way. */
void hang_report_finish(struct hang_report *report);
