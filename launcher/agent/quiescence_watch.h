/* quiescence_watch.h - the agent's part in detecting a deadlock (head/report/deadlock.h).
 * It tells the head when all of the host's ranks have become quiescent, and when that has ended. */
#pragma once

#include "launcher/control/channel.h"

/* `wait_table` is the descriptor of common/wait_table.h. */
struct quiescence_watch *quiescence_watch_create(struct channel *head, int wait_table,
                                                 int rank_count);
void quiescence_watch_destroy(struct quiescence_watch *watch);
/* Takes a CONTROL_ASK_QUIESCENT. */
void quiescence_watch_take(struct quiescence_watch *watch, struct wire_reader *body);
