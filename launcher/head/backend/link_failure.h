/* link_failure.h - says what the failure of a link's command means, for agent_link.c. */
#pragma once

#include "launcher/head/backend/agent_link.h"

/* For a command that has ended unasked, with this as its last line. */
struct diagnosis link_failure_diagnose(const struct agent_link *link, const char *last_line);

enum agent_fate {
    FATE_UNKNOWN,
    FATE_EXITED, /* kubectl says so, but that may be true of the agent's reaper alone. */
    FATE_ENDED,  /* The agent or its reaper has said so. */
};

/* For a link whose stream and command have ended after the hello. */
enum agent_fate link_failure_find_fate(const struct agent_link *link);

/* These return the sentence for the user. The caller frees it. */
char *link_failure_explain(const struct agent_link *link, const char *last_line,
                           struct diagnosis diagnosis);
char *link_failure_explain_timeout(const struct agent_link *link);
/* `silent_seconds` is 0 if the agent is known to have gone. */
char *link_failure_explain_loss(const struct agent_link *link, int silent_seconds);
