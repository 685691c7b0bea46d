/* rsh.h - the command that starts an agent on another host: ssh, or the user's stand-in for it. */
#pragma once

#include "common/text.h"
#include "launcher/job/hosts.h"

/* The places where the agent is looked for, in order. */
enum agent_place { AGENT_AT_OWN_PATH, AGENT_ON_PATH, AGENT_PLACES };

/* Returns false, and builds nothing, if that place cannot be named safely. */
bool rsh_command(const struct host *host, enum agent_place place, struct strings *out);
/* Where this program is, or "" if that is unknown. */
const char *rsh_own_path(void);
