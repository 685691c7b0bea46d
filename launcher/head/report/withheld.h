/* withheld.h - tells the user which variables a failed job's ranks were not sent. */
#pragma once

#include "launcher/head/report/outcome.h"
#include "launcher/plan/placement.h"

/* Adds a line to the outcome of a job that was launched, if a rank has failed or hung and may have
 * lacked a credential. The line has only names, and only those that -genvall would have sent. */
void withheld_remark(const struct job *job, const struct placement *placement,
                     struct outcome *outcome);
