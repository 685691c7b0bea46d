/* gpu_list.h - answers CONTROL_LIST_GPUS. A child that has the first rank's environment asks CUDA's
 * driver, so the agent never loads it and never waits for it. */
#pragma once

#include "launcher/control/channel.h"

/* The option that makes mpirun that child. */
#define GPU_LIST_OPTION "--agent-list-gpus"

/* Sends CONTROL_GPUS once the child has ended or its time is up. */
void gpu_list_begin(struct channel *head, struct wire_reader *body, bool is_fork);
/* In the child. It writes the frame's body to descriptor 0, where no library prints. */
_Noreturn void gpu_list_answer(void);
