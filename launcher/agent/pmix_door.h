/* pmix_door.h - the loopback port that ranks are told is their PMIx server's.
 * Listening costs a job next to nothing, and the server need not exist until someone comes. */
#pragma once

#include "launcher/channel.h"

/* `on_guest` gets each connection of the job's own user, and owns it. The head is warned of others.
 * Returns the port, or -errno. */
int pmix_door_open(struct channel *head, void (*on_guest)(int fd));
/* Frees some descriptors that select() can take, which libpmix's listener needs. */
void pmix_door_make_room(void);
void pmix_door_close(void);
