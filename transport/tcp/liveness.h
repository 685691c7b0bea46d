/* liveness.h - notices that the host at the other end of a connection has stopped acknowledging.
 * The kernel would take a quarter of an hour to give up. TCP_USER_TIMEOUT is faster, but it also
 * ends a connection whose reader is only busy computing. So we sample TCP_INFO periodically. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

/* Returns the seconds between checks: a tenth of host_timeout, or 0 if that sets no limit. */
int liveness_period(void);
/* Returns true once data has gone unacknowledged for too long. Call it at most once every `period`
 * seconds. It counts that time in `*seconds`, which the caller keeps and starts at 0. */
bool liveness_has_timed_out(int fd, int period, int *seconds);
/* Whether some of what was sent may not have reached the peer's host. It may be asked after the
 * connection has failed. */
bool liveness_has_undelivered(int fd);
/* Describes a timeout for the user, with the peer's address and the remedy. */
void liveness_explain(int fd, int seconds, struct cause *cause);
/* Has the kernel probe an idle connection, and break it after about twice host_timeout of silence.
 * Returns 0, or -1 with errno set. */
int liveness_keep_alive(int fd);
