/* connect.h - finds the way to the head, for an agent that a remote command has started.
 *
 * The channel is normally the agent's stdin and stdout. But some commands pass on only one of them,
 * or neither, so the head may also put its addresses on the command line. The agent then connects
 * back unless the head answers on stdin; head/backend/connect_back.h has the cases. */
#pragma once

#include "common/message.h"

struct head_connection {
    int in, out;
    struct cipher *cipher; /* or NULL */
};

/* `words` follow AGENT_OPTION and end with NULL. There are none, or else the ticket, and the head's
 * public key, port and addresses. Returns 0 or -errno. */
int connect_to_head(char **words, struct head_connection *out, struct cause *cause);
