/* universe.h - the jobs of one run: the one that the user has started, and those that its ranks
 * spawn. Each is an attempt (attempt.h) with agents of its own, even where another job has one.
 *
 * A spawn is answered once all the new ranks have entered MPI_Init. A failure before then is the
 * spawn's, and is for the rank that asked to handle. A later one ends every job, and competes with
 * the first job's own failures for the report. The jobs share the time limit, the signals, the
 * output files, the published names and the hosts' slots. */
#pragma once

#include "launcher/head/attempt.h"

/* Creates the first job's attempt, and so needs no event loop. */
struct universe *universe_create(struct job *job, struct restart *restart);
void universe_destroy(struct universe *universe);

/* Each of these does for all the jobs what attempt.h's function of the same name does for one. The
 * result is the first job's, with the others' failures and their part of the summary. */
bool universe_needs_start(const struct universe *universe);
void universe_start(struct universe *universe, struct writer *writer);
bool universe_advance(struct universe *universe);
bool universe_has_given_up(const struct universe *universe);
struct job_result *universe_close(struct universe *universe);
void universe_take_signal(struct universe *universe, int signal);
void universe_suspend(struct universe *universe);
void universe_resume(struct universe *universe);
void universe_note_written(struct universe *universe, int error);
