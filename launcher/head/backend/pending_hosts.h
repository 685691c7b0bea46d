/* pending_hosts.h - tells the user which hosts the job is waiting for, and why. */
#pragma once

#include "launcher/head/backend/agent_link.h"

void pending_hosts_watch(const struct agent_link *links, int count);
/* Such as "a, b (no route); c (no answer yet)", or "" if none is missing. The caller frees it. */
char *pending_hosts_list(const struct agent_link *links, int count);
