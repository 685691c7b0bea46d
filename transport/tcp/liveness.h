/* liveness.h - notices that the host at the other end of a connection no longer acknowledges.
 * The kernel would take a quarter of an hour. TCP_USER_TIMEOUT would also end a connection whose
 * reader is only busy, so the kernel's counters are looked at now and then instead. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

/* How many seconds apart to look. 0 if there is no limit. */
int liveness_period(void);
/* Call it at most every `period` seconds. It keeps count in `*seconds`, which starts at 0. */
bool liveness_has_timed_out(int fd, int period, int *seconds);
void liveness_explain(int fd, int seconds, struct cause *cause);
