/* pmix_listener.h - the loopback port that ranks are told is their PMIx server's.
 * Listening costs a job next to nothing, and the server need not exist until someone comes. */
#pragma once

#include "launcher/control/channel.h"
#include "launcher/control/launch_message.h"

/* `on_guest` gets, and owns, each connection of the job's own user whose first message names the
 * job. That message is still unread. The head is warned if another user names it.
 * Returns the port, or -errno. */
int pmix_listener_open(struct channel *head, const struct launch_message *launch,
                       void (*on_guest)(int fd));
/* Frees some descriptors that select() can take, which libpmix's listener needs. */
void pmix_listener_make_room(void);
void pmix_listener_close(void);
