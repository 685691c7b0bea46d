/* pods.h - finds the hosts of --pods: it waits until enough matching pods are running. */
#pragma once

#include "launcher/head/report/outcome.h"
#include "launcher/job/job.h"

/* Adds them to the job's hosts, in natural order, and calls `on_found`; or else fails the outcome.
 */
void pods_find(struct job *job, struct outcome *outcome, void (*on_found)(void));
/* What it is waiting for; or "". */
const char *pods_missing(void);
/* Stops looking, if it still is. */
void pods_close(void);
