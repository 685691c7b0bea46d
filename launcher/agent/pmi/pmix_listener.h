/* pmix_listener.h - the loopback port that ranks are told is their PMIx server's.
 * Listening costs a job next to nothing, so libpmix need not be loaded until a rank connects. The
 * listener also keeps strangers from libpmix, which would believe the uid that a client states. */
#pragma once

#include "launcher/control/channel.h"
#include "launcher/control/launch_message.h"

struct pmix_listener;

/* Gets, and then owns, each connection of the job's own user whose first message names the job.
 * That message is still unread. `rank` is what it claims to be, and may be out of range. */
typedef void pmix_listener_on_client(void *context, int fd, int rank);

/* The head is warned, once, if another user names the job. Returns the port, or -errno. */
int pmix_listener_create(struct channel *head, const struct launch_message *launch,
                         pmix_listener_on_client *on_client, void *context,
                         struct pmix_listener **out);
void pmix_listener_destroy(struct pmix_listener *listener);

/* libpmix's listener uses select(), which takes only descriptors below 1024, and in a large job the
 * ranks' pipes would use all of those. So some are reserved before the ranks start. Call this to
 * free them just before libpmix starts. */
void pmix_listener_release_low_fds(struct pmix_listener *listener);
