/* display.h - prints a placement, for --dry-run, --display-map, --report-bindings and the like. */
#pragma once

#include "launcher/plan/placement.h"

/* Prints what the job's options ask for, and any warning. Returns 0, or -errno if stdout fails. */
int display_placement(const struct job *job, const struct placement *placement);
