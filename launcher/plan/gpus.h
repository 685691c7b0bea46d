/* gpus.h - divides a host's GPUs among its ranks, for --gpus-per-rank.
 * Each rank gets GPUs of its own, and a bound rank gets those nearest to its CPUs. */
#pragma once

#include "launcher/plan/placement.h"

/* Sets `gpus` for that host's ranks, from the list that its agent sent in CONTROL_GPUS. Returns 0;
 * -ENODEV if the host could not list its GPUs; or -EINVAL if they cannot be divided, or if the list
 * is malformed, in which case the reader is left failed. If only Slurm has asked for the GPUs, a
 * failure to list or divide them is just the placement's warning. */
int gpus_place(const struct job *job, struct placement *placement, int host,
               struct wire_reader *body, struct cause *cause);
