/* connect.h - finds the way to the head, for an agent that a remote command has started.
 *
 * The channel is normally the agent's stdin and stdout. But some stand-ins for ssh pass on no
 * stdin, so the head may also put its addresses on the command line (head/backend/connect_back.h).
 * The agent then waits briefly for the head's first byte on stdin, and if that does not come,
 * connects back. Whichever works first becomes the channel. */
#pragma once

#include "common/message.h"

/* `words` follow AGENT_OPTION and end with NULL. There are none, or else the token to send, the
 * token to expect, the head's port, and its addresses. Returns 0 or -errno. */
int connect_to_head(char **words, int *in, int *out, struct cause *cause);
