/* ssh.h - the command that starts an agent on another host: ssh, kubectl, or a stand-in. */
#pragma once

#include "launcher/job/job.h"

/* The places where the agent is looked for, in order. */
enum agent_place { AGENT_AT_PREFIX, AGENT_AT_OWN_PATH, AGENT_ON_PATH, AGENT_PLACES };

/* Reads the settings. Returns 0 or -EINVAL. */
int rsh_open(const struct job *job, struct cause *cause);
void rsh_close(void);

const char *rsh_name(void);
bool rsh_is_kubectl(void);
/* Whether it is known to carry stdin and stdout, and to last as long as its command. */
bool rsh_carries_channel(void);
/* Returns NULL if there is no such place, or it cannot be named safely. */
const char *rsh_agent_at(enum agent_place place);
void rsh_command(const struct host *host, enum agent_place place, struct strings *out);
/* The start of any other kubectl command. `verb` may be several words. */
void rsh_kubectl(const char *verb, struct strings *out);
