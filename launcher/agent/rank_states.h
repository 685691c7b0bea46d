/* rank_states.h - says what each of this host's ranks is doing. */
#pragma once

#include "launcher/control/channel.h"

/* Sends CONTROL_STATES. `board` is the descriptor of common/wait_table.h, or is negative. */
void rank_states_report(struct channel *head, int rank_count, int wait_table);
