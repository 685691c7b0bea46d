/* warning_listener.h - hears of a preemption from an agent whose stream has broken.
 *
 * When a host shuts down, sshd's session gets SIGTERM together with the agent, and usually dies
 * before CONTROL_PREEMPTED has passed. The agent then connects to a port that was agreed in
 * advance. It sends the token of its contact, and a byte that says whether its ranks have ended, so
 * it connects again when they have. The port is open only while some stream is broken. This is a
 * best effort: a firewall may block the port, or another process may have taken it meanwhile. */
#pragma once

#include "launcher/head/backend/agent_link.h"

struct warning_listener *warning_listener_create(struct agent_link *links, int count);
void warning_listener_destroy(struct warning_listener *listener);

/* Chooses the port at the first call. Returns 0 if none is free. */
uint16_t warning_listener_port(struct warning_listener *listener);
/* Listens, if a port has been chosen. A warning becomes BACKEND_PREEMPTED. */
void warning_listener_open(struct warning_listener *listener);
/* Call it when a link that was broken has been attached again. */
void warning_listener_close_if_idle(struct warning_listener *listener);
