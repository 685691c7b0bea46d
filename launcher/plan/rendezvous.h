/* rendezvous.h - chooses the address at which PyTorch's ranks find rank 0, for --torch-env. */
#pragma once

#include "launcher/plan/placement.h"

/* Adds MASTER_ADDR and MASTER_PORT. `host_infos` must have the interfaces of each host in use. */
void torch_add_master_address(const struct job *job, const struct placement *placement,
                              const struct host_info *host_infos, struct strings *variables);
