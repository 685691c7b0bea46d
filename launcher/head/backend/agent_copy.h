/* agent_copy.h - starts an agent through a shell, on a host that may have no Muster.
 *
 * The remote command is just `sh`, and the script goes to its stdin. So it passes through any
 * stand-in for ssh, and exactly one shell reads it. The script runs an installed agent if it finds
 * one with this protocol. Otherwise it makes a private folder, and writes CONTROL_WANTS_AGENT. The
 * head answers with mpirun's own image, which the script checks and runs. Nothing else is sent
 * before the hello, so neither the shell nor its tools can read too far.
 *
 * The shell stays, and removes the folder even if the agent and its reaper are both killed. */
#pragma once

#include "launcher/control/channel.h"
#include "launcher/head/backend/backend.h"

#define AGENT_COPY_SHELL "sh"

/* The script's status on a terminal, which would damage the copy, and would hide its stderr. */
enum { AGENT_COPY_HAS_TERMINAL = 97 };

/* All zeros is a copy that has not begun. */
struct agent_copy {
    struct channel *channel;
    const struct image *image;
    bool was_wanted;
    size_t sent; /* bytes */
};

/* Sends the script on a channel that has just opened. Returns 0 or -errno. */
int agent_copy_begin(struct agent_copy *copy, struct backend *backend, struct channel *channel);
/* Answers CONTROL_WANTS_AGENT. Returns false if that was not expected. */
bool agent_copy_send(struct agent_copy *copy);
/* If a line on stderr is the script's reason for giving up, returns that. Otherwise NULL. */
const char *agent_copy_refusal(const char *line);
