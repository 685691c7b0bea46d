/* gpus.h - shares out a host's GPUs among its ranks, for --gpus-per-rank. */
#pragma once

#include "launcher/plan/placement.h"

/* Sets the `gpus` of that host's ranks from the body of its CONTROL_GPUS. Returns 0; or -ENODEV if
 * the host could not list them; or -EINVAL, which includes leaving the reader failed. */
int gpus_place(const struct job *job, struct placement *placement, int host,
               struct wire_reader *body, struct cause *cause);
