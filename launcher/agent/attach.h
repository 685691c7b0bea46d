/* attach.h - lets the head reach a running agent again, when its stream has broken or stalled.
 *
 * The head starts a second agent on the host (head/backend/reattach.h), and gives it the contact
 * from the first one's hello. The second connects to the first one's Unix socket, and from then on
 * only relays frames. The first resumes its channel on that connection. */
#pragma once

#include "launcher/agent/ranks.h"

/* In the first agent */

/* Listens for second agents, and appends the contact to `hello`. If it cannot listen, the contact
 * is empty and it returns NULL. */
struct attach_listener *attach_listener_create(struct channel *head, struct buffer *hello);

/* These accept NULL. */
void attach_listener_destroy(struct attach_listener *listener);
/* Takes the port of head/backend/warning_listener.h. The address is that of ssh's client. */
void attach_listener_note_port(struct attach_listener *listener, uint16_t port);
/* From now on, warns the head at that port if the channel has no stream. `ranks` may be NULL. */
void attach_listener_warn_head(struct attach_listener *listener, const struct ranks *ranks);

/* In the second agent */

/* Acts on CONTROL_ATTACH. Returns true if it has taken over the callbacks of `head`. It then ends
 * the event loop when either side has gone. */
bool attach_relay(struct channel *head, struct wire_reader *body);
