/* rendezvous.h - tells frameworks where rank 0 will listen for the other ranks. They connect by
 * themselves, without MPI or PMI, and learn the address and port from variables. */
#pragma once

#include "launcher/os/host_network.h"
#include "launcher/plan/placement.h"

/* Adds JAX's variable, and with --torch-env those of PyTorch's that all ranks share. `networks` has
 * an entry for each host. Only those of hosts with ranks are read. */
void rendezvous_add_variables(const struct job *job, const struct placement *placement,
                              const struct host_network *networks, struct strings *variables);
