/* trace_file.h - the file of --trace, in the trace-event JSON that Perfetto opens.
 *
 * The agents write the events (agent/trace_relay.h). Each piece goes over the end of the JSON and
 * brings a new end, so the file is whole even if mpirun is killed. All attempts and spawned jobs
 * share one timeline, so a process has only one such file. */
#pragma once

#include "common/cause.h"
#include "launcher/control/channel.h"
#include "launcher/plan/placement.h"

/* Starts an empty trace, whose time 0 is now. Returns 0, or -errno with the cause. */
int trace_file_open(const char *path, struct cause *cause);
/* Gives each rank a process in the trace. Returns the id of the first, which the others' follow. */
int trace_file_add_job(const struct job *job, const struct placement *placement);
/* Takes a CONTROL_TRACE, and answers it. */
void trace_file_take(struct channel *agent, struct wire_reader *body);
/* Returns 0, or the -errno of the first write that failed, before which the trace ends. Sets
 * `*dropped` to the number of calls that the ranks had no room for. */
int trace_file_close(double *dropped);
