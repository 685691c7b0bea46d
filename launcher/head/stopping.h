/* stopping.h - passes signals to an attempt's ranks, and ends them by steps.
 *
 *     RUNNING --failure or signal--> TERMINATING --grace--> KILLING --3 s--> GIVEN_UP
 *
 * In TERMINATING the ranks get SIGTERM, or the signal that mpirun got, and in KILLING they get
 * SIGKILL. In GIVEN_UP every link is released, whatever its ranks are doing. Another Ctrl-C takes
 * the next step at once. */
#pragma once

#include "launcher/head/backend/heartbeat_monitor.h"
#include "launcher/head/report/outcome.h"

struct stopping *stopping_create(struct outcome *outcome);
/* Accepts NULL. */
void stopping_destroy(struct stopping *stopping);

/* Call it once the hosts are known. From then on, stopping releases their links. */
void stopping_note_links(struct stopping *stopping, struct agent_link *links, int count,
                         const struct heartbeat_monitor *monitor);
/* Call it at the launch. From then on there are ranks to signal. */
void stopping_note_launch(struct stopping *stopping);

/* Starts to end the ranks, unless that has begun. */
void stopping_begin(struct stopping *stopping);
/* Acts on a SIGINT, SIGTERM or SIGHUP that mpirun has got. */
void stopping_interrupt(struct stopping *stopping, int signal);
/* Sends the ranks a signal that does not end the job. */
void stopping_forward(struct stopping *stopping, int signal);
/* Whether even SIGKILL has had its time. */
bool stopping_has_given_up(const struct stopping *stopping);
