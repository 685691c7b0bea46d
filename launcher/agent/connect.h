/* connect.h - finds the channel of an agent that a remote command started. */
#pragma once

#include "common/message.h"

/* `words` follow AGENT_OPTION and end with NULL: none, or KNOCK ANSWER PORT ADDRESS... as in
 * head/backend/connect_back.h. The channel is stdin and stdout if the head speaks there, and
 * otherwise a connection to one of the addresses. Returns 0 or -errno. */
int connect_to_head(char **words, int *in, int *out, struct cause *cause);
