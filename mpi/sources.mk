libmpi_abi_la_SOURCES = \
	mpi/api/arguments.h \
	mpi/api/bindings.h \
	mpi/api/raise.c mpi/api/raise.h \
	mpi/coll/allgather.c \
	mpi/coll/allreduce.c \
	mpi/coll/alltoall.c \
	mpi/coll/barrier.c \
	mpi/coll/bcast.c \
	mpi/coll/choice.c mpi/coll/choice.h \
	mpi/coll/coll.c mpi/coll/coll.h \
	mpi/coll/collectives.h \
	mpi/coll/direct.c \
	mpi/coll/hosts.c mpi/coll/hosts.h \
	mpi/coll/neighbour.c \
	mpi/coll/reduce.c \
	mpi/coll/reduce_scatter.c \
	mpi/coll/rooted.c \
	mpi/coll/scan.c \
	mpi/coll/spread.c mpi/coll/spread.h \
	mpi/comm/cart.c \
	mpi/comm/comm.c mpi/comm/comm.h \
	mpi/comm/create.c mpi/comm/create.h \
	mpi/comm/graph.c \
	mpi/comm/group.c mpi/comm/group.h \
	mpi/comm/meeting.c mpi/comm/meeting.h \
	mpi/comm/topology.c mpi/comm/topology.h \
	mpi/core/abi.c mpi/core/abi.h \
	mpi/core/attribute.c mpi/core/attribute.h \
	mpi/core/attribute_fortran.h \
	mpi/core/errhandler.c mpi/core/errhandler.h \
	mpi/core/error.c mpi/core/error.h \
	mpi/core/handles.c mpi/core/handles.h \
	mpi/core/hints.c mpi/core/hints.h \
	mpi/core/info.c mpi/core/info.h \
	mpi/core/inquiry.c mpi/core/inquiry.h \
	mpi/core/lock.c mpi/core/lock.h \
	mpi/core/memory.c mpi/core/memory.h \
	mpi/core/numbers.h \
	mpi/core/object.c mpi/core/object.h \
	mpi/core/runtime.c mpi/core/runtime.h \
	mpi/core/tool.c mpi/core/tool.h \
	mpi/datatype/data.c mpi/datatype/data.h \
	mpi/datatype/datatype.c mpi/datatype/datatype.h \
	mpi/datatype/derived.c mpi/datatype/derived.h \
	mpi/datatype/element.h \
	mpi/datatype/external.c mpi/datatype/external.h \
	mpi/datatype/grid.c mpi/datatype/grid.h \
	mpi/datatype/half.h \
	mpi/datatype/kernels.c \
	mpi/datatype/layout.c mpi/datatype/layout.h \
	mpi/datatype/lookup.c mpi/datatype/lookup.h \
	mpi/datatype/op.c mpi/datatype/op.h \
	mpi/datatype/pack.c mpi/datatype/pack.h \
	mpi/datatype/predefined.c \
	mpi/datatype/recipe.c mpi/datatype/recipe.h \
	mpi/datatype/sketch.c mpi/datatype/sketch.h \
	mpi/gpu/clique.c mpi/gpu/clique.h \
	mpi/gpu/copy.c mpi/gpu/copy.h \
	mpi/gpu/ferry.c mpi/gpu/ferry.h \
	mpi/gpu/offload.c mpi/gpu/offload.h \
	mpi/gpu/pipeline.c mpi/gpu/pipeline.h \
	mpi/gpu/reduce.c mpi/gpu/reduce.h \
	mpi/gpu/support.c mpi/gpu/support.h \
	mpi/io/file.c mpi/io/file.h \
	mpi/io/representation.c mpi/io/representation.h \
	mpi/io/transfer.c mpi/io/transfer.h \
	mpi/io/view.c mpi/io/view.h \
	mpi/p2p/buffered.c mpi/p2p/buffered.h \
	mpi/p2p/crowding.c mpi/p2p/crowding.h \
	mpi/p2p/frame.h \
	mpi/p2p/generalized.c mpi/p2p/generalized.h \
	mpi/p2p/helper.c mpi/p2p/helper.h \
	mpi/p2p/leaving.c mpi/p2p/leaving.h \
	mpi/p2p/match.c mpi/p2p/match.h \
	mpi/p2p/p2p.c mpi/p2p/p2p.h \
	mpi/p2p/partitioned.c mpi/p2p/partitioned.h \
	mpi/p2p/peers.c mpi/p2p/peers.h \
	mpi/p2p/persistent.c mpi/p2p/persistent.h \
	mpi/p2p/probe.c mpi/p2p/probe.h \
	mpi/p2p/progress.c mpi/p2p/progress.h \
	mpi/p2p/protocol.c mpi/p2p/protocol.h \
	mpi/p2p/request.c mpi/p2p/request.h \
	mpi/p2p/selection.c mpi/p2p/selection.h \
	mpi/p2p/stall.c mpi/p2p/stall.h \
	mpi/p2p/status.c mpi/p2p/status.h \
	mpi/p2p/transit.c mpi/p2p/transit.h \
	mpi/p2p/transports.c mpi/p2p/transports.h \
	mpi/p2p/wait.c mpi/p2p/wait.h \
	mpi/rma/access.c mpi/rma/access.h \
	mpi/rma/command.c mpi/rma/command.h \
	mpi/rma/direct.c mpi/rma/direct.h \
	mpi/rma/epoch.c mpi/rma/epoch.h \
	mpi/rma/server.c mpi/rma/server.h \
	mpi/rma/window.c mpi/rma/window.h \
	mpi/start/lifecycle.c mpi/start/lifecycle.h \
	mpi/start/session.c mpi/start/session.h
