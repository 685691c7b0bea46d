/* bindings.h - the one header that the generated bindings.c includes.
 * It must declare every function that api.txt names. */
#pragma once

#include "mpi/api/arguments.h"
#include "mpi/api/direct.h"
#include "mpi/api/profiled.h"
#include "mpi/api/raise.h"
#include "mpi/coll/collectives.h"
#include "mpi/comm/cart.h"
#include "mpi/comm/create.h"
#include "mpi/comm/create_group.h"
#include "mpi/comm/graph.h"
#include "mpi/comm/hardware.h"
#include "mpi/core/abi.h"
#include "mpi/core/attribute.h"
#include "mpi/core/hints.h"
#include "mpi/core/inquiry.h"
#include "mpi/core/lock.h"
#include "mpi/core/memory.h"
#include "mpi/core/runtime.h"
#include "mpi/datatype/derived.h"
#include "mpi/datatype/pack.h"
#include "mpi/datatype/type_match.h"
#include "mpi/dynamic/port.h"
#include "mpi/dynamic/spawn.h"
#include "mpi/engine/status.h"
#include "mpi/io/file_hints.h"
#include "mpi/io/io.h"
#include "mpi/p2p/buffered.h"
#include "mpi/p2p/completion.h"
#include "mpi/p2p/generalized.h"
#include "mpi/p2p/partitioned.h"
#include "mpi/p2p/persistent.h"
#include "mpi/p2p/probe.h"
#include "mpi/rma/epoch.h"
#include "mpi/rma/rma.h"
#include "mpi/start/lifecycle.h"
#include "mpi/start/session.h"
#include "mpi/tool/cvar.h"
#include "mpi/tool/pvar.h"

#define EXPORTED __attribute__((visibility("default")))
/* Defines MPI_name as a weak alias of PMPI_name. A profiler can then define the MPI_ name itself,
 * and reach the library through the PMPI_ one. */
#define PROFILING_ALIAS(name)                                                                      \
    EXPORTED __attribute__((weak, alias("P" #name))) extern __typeof__(name) name
