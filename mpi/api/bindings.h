/* bindings.h - everything that the generated entry points use. */
#pragma once

#include "mpi/api/arguments.h"
#include "mpi/api/raise.h"
#include "mpi/coll/collectives.h"
#include "mpi/core/comm_create.h"
#include "mpi/core/inquiry.h"
#include "mpi/core/runtime.h"
#include "mpi/datatype/derived.h"
#include "mpi/p2p/p2p.h"
#include "mpi/p2p/status.h"
#include "mpi/p2p/wait.h"

#define EXPORTED __attribute__((visibility("default")))
/* A profiler can define the MPI_ name and reach ours through the PMPI_ one. */
#define PROFILED(name) EXPORTED __attribute__((weak, alias("P" #name))) extern __typeof__(name) name
