/* rank_input.h - the stdin of this host's ranks. The head sends a piece when every rank that reads
 * has taken the last, so nothing piles up. */
#pragma once

#include "launcher/control/channel.h"

void rank_input_open(struct channel *head);
/* Returns the rank's stdin, which is empty unless it `reads`; or -errno. The caller closes it. */
int rank_input_add(bool reads);
/* No bytes means the end. */
void rank_input_give(const char *bytes, size_t length);
void rank_input_close(void);
