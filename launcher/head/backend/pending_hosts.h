/* pending_hosts.h - tells the user which hosts the job is waiting for, and why. */
#pragma once

#include "launcher/head/backend/agent_link.h"

void latecomers_watch(const struct link *links, int count);
/* Such as "a, b (no route); c (no answer yet)", or "" if none is missing. The caller frees it. */
char *latecomers_list(const struct link *links, int count);
