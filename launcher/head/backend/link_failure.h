/* link_failure.h - says what the failure of a link's command means, for agent_link.c. */
#pragma once

#include "launcher/head/backend/agent_link.h"

/* For a command that has ended unasked, with this as its last line. */
struct diagnosis link_failure_diagnose(const struct agent_link *link, const char *last_line);

/* These return the sentence for the user. The caller frees it. */
char *link_failure_explain(const struct agent_link *link, const char *last_line,
                           struct diagnosis diagnosis);
char *link_failure_explain_timeout(const struct agent_link *link);
