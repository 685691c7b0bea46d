/* gpu_list.h - lists the GPUs that this host's ranks will see, in answer to CONTROL_LIST_GPUS.
 * A child process with the first rank's environment asks CUDA's driver. So the agent never loads
 * the driver, and survives if that hangs or crashes. */
#pragma once

#include "launcher/control/channel.h"

/* The option that makes mpirun that child. */
#define GPU_LIST_OPTION "--agent-list-gpus"

struct gpu_list;

/* Starts the child, given the request's body. CONTROL_GPUS is sent once it has ended or its time is
 * up. If the body is malformed, the reader is left failed and nothing is started. */
struct gpu_list *gpu_list_create(struct channel *head, struct wire_reader *body, bool is_fork);
void gpu_list_destroy(struct gpu_list *query);

/* The child's main function. It writes the answer to descriptor 0, where no library prints. */
_Noreturn void gpu_list_answer(void);
