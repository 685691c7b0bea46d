/* torch.h - where PyTorch's ranks are to meet, for --torch-env. */
#pragma once

#include "launcher/plan/placement.h"

/* Adds MASTER_ADDR and MASTER_PORT. The hosts with ranks must have had their networks whole. */
void torch_add_master_address(const struct job *job, const struct placement *placement,
                              const struct host_info *host_infos, struct strings *variables);
