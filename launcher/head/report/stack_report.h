/* stack_report.h - prints the stacks of ranks that have crashed, and with --get-stack-traces those
 * of running ranks. Ranks whose stacks read the same share one, on whichever hosts they are. */
#pragma once

#include "launcher/head/stdio/output.h"

/* `links` has an entry for each of the job's hosts. Stacks are printed through `output`. */
struct stack_report *stack_report_create(const struct job *job, const struct placement *placement,
                                         struct agent_link *links, struct output *output);
/* Drops what has not been printed. Accepts NULL. */
void stack_report_destroy(struct stack_report *report);

/* Asks the agents for the running ranks' stacks, if the job wants them and that is not under way.
 * They are printed once all agents have answered, or after seven seconds. Each rank is stopped for
 * a moment, so ask for the ranks' states first. */
void stack_report_begin(struct stack_report *report);
/* Whether they have yet to be printed. */
bool stack_report_is_pending(const struct stack_report *report);
/* Takes a CONTROL_STACKS or a CONTROL_CRASHES. */
void stack_report_take(struct stack_report *report, int host, enum control_type type,
                       struct wire_reader *body);
/* Call it when the job has ended. Prints any stacks that are pending, and then the first few
 * crashes, which include that of `blamed_rank`. It may be called again. */
void stack_report_finish(struct stack_report *report, int blamed_rank);
