/* stopping.h - signals, from the user to the ranks, and the steps by which a job is ended. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/head/report/outcome.h"

/* `on_quit` is called for SIGQUIT. */
void stopping_open(struct outcome *outcome, void (*on_quit)(void));
void stopping_note_links(struct agent_link *links, int count);
/* From now on there are ranks to signal. */
void stopping_note_launch(void);
/* Starts to end the job, unless that has begun. */
void stopping_begin(void);
/* Whether even SIGKILL has had its time. */
bool stopping_has_given_up(void);
