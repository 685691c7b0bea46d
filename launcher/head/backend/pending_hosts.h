/* pending_hosts.h - tells the user which hosts the job is waiting for, and why. */
#pragma once

#include "launcher/head/backend/agent_link.h"

/* Reports from time to time, as BACKEND_PROGRESS of `backend`, until no link is starting. */
struct pending_hosts *pending_hosts_create(const struct agent_link *links, int count,
                                           struct backend *backend);
/* Accepts NULL. */
void pending_hosts_destroy(struct pending_hosts *pending);
/* Returns text such as "a, b (no route); c (no answer yet)", or "" if no link is starting. The
 * caller frees it. */
char *pending_hosts_list(const struct agent_link *links, int count);
