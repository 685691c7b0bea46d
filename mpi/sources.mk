libmpi_abi_la_SOURCES = \
	mpi/api/arguments.h \
	mpi/api/bindings.h \
	mpi/api/direct.h \
	mpi/api/present.c \
	mpi/api/profiled.h \
	mpi/api/raise.c mpi/api/raise.h \
	mpi/api/sections.c

# The rest is a library of its own, so that tests/sim can call its hidden functions.
libmpi_internal_la_SOURCES = \
	mpi/coll/algorithm.c mpi/coll/algorithm.h \
	mpi/coll/allgather.c \
	mpi/coll/allreduce.c \
	mpi/coll/alltoall.c \
	mpi/coll/barrier.c \
	mpi/coll/bcast.c \
	mpi/coll/blocks.c mpi/coll/blocks.h \
	mpi/coll/buffer_layout.c mpi/coll/buffer_layout.h \
	mpi/coll/coll.c mpi/coll/coll.h \
	mpi/coll/collectives.h \
	mpi/coll/direct.c \
	mpi/coll/failure.c mpi/coll/failure.h \
	mpi/coll/gather_scatter.c \
	mpi/coll/hierarchy.c mpi/coll/hierarchy.h \
	mpi/coll/linear.c \
	mpi/coll/nccl_coll.c mpi/coll/nccl_coll.h \
	mpi/coll/nccl_comm.c mpi/coll/nccl_comm.h \
	mpi/coll/neighbour.c \
	mpi/coll/publish.c mpi/coll/publish.h \
	mpi/coll/reduce.c \
	mpi/coll/reduce_scatter.c \
	mpi/coll/scan.c \
	mpi/coll/signature.c mpi/coll/signature.h \
	mpi/comm/cart.c mpi/comm/cart.h \
	mpi/comm/create.c mpi/comm/create.h \
	mpi/comm/create_group.c mpi/comm/create_group.h \
	mpi/comm/graph.c mpi/comm/graph.h \
	mpi/comm/group.c mpi/comm/group.h \
	mpi/comm/hardware.c mpi/comm/hardware.h \
	mpi/comm/introduce.c mpi/comm/introduce.h \
	mpi/comm/lifetime.c mpi/comm/lifetime.h \
	mpi/comm/topology.c mpi/comm/topology.h \
	mpi/core/abi.c mpi/core/abi.h \
	mpi/core/abi_values.c mpi/core/abi_values.h \
	mpi/core/attribute.c mpi/core/attribute.h \
	mpi/core/attribute_fortran.h \
	mpi/core/comm.c mpi/core/comm.h \
	mpi/core/envelope.h \
	mpi/core/errhandler.c mpi/core/errhandler.h \
	mpi/core/error.c mpi/core/error.h \
	mpi/core/handle.c mpi/core/handle.h \
	mpi/core/hints.c mpi/core/hints.h \
	mpi/core/info.c mpi/core/info.h \
	mpi/core/inquiry.c mpi/core/inquiry.h \
	mpi/core/lock.c mpi/core/lock.h \
	mpi/core/memory.c mpi/core/memory.h \
	mpi/core/numbers.h \
	mpi/core/object.c mpi/core/object.h \
	mpi/core/profile.c mpi/core/profile.h \
	mpi/core/runtime.c mpi/core/runtime.h \
	mpi/core/section_fortran.h \
	mpi/core/treap.c mpi/core/treap.h \
	mpi/datatype/array_type.c mpi/datatype/array_type.h \
	mpi/datatype/data.c mpi/datatype/data.h \
	mpi/datatype/data_gpu.c mpi/datatype/data_gpu.h \
	mpi/datatype/datatype.c mpi/datatype/datatype.h \
	mpi/datatype/derived.c mpi/datatype/derived.h \
	mpi/datatype/element.h \
	mpi/datatype/external32.c mpi/datatype/external32.h \
	mpi/datatype/flattened_type.c mpi/datatype/flattened_type.h \
	mpi/datatype/gpu_pipeline.c mpi/datatype/gpu_pipeline.h \
	mpi/datatype/gpu_reduce.c mpi/datatype/gpu_reduce.h \
	mpi/datatype/half.h \
	mpi/datatype/host_copy.c mpi/datatype/host_copy.h \
	mpi/datatype/op.c mpi/datatype/op.h \
	mpi/datatype/op_kernels.c \
	mpi/datatype/pack.c mpi/datatype/pack.h \
	mpi/datatype/plan.h mpi/datatype/plan_compile.c mpi/datatype/plan_execute.c \
	mpi/datatype/predefined.c \
	mpi/datatype/section.c mpi/datatype/section.h \
	mpi/datatype/span.h \
	mpi/datatype/type_builder.c mpi/datatype/type_builder.h \
	mpi/datatype/type_contents.c mpi/datatype/type_contents.h \
	mpi/datatype/type_match.c mpi/datatype/type_match.h \
	mpi/dynamic/port.c mpi/dynamic/port.h \
	mpi/dynamic/port_name.c mpi/dynamic/port_name.h \
	mpi/dynamic/spawn.c mpi/dynamic/spawn.h \
	mpi/engine/address_wait.c mpi/engine/address_wait.h \
	mpi/engine/credit.c mpi/engine/credit.h \
	mpi/engine/engine.c mpi/engine/engine.h \
	mpi/engine/fabric_check.c mpi/engine/fabric_check.h \
	mpi/engine/fabric_probe.c mpi/engine/fabric_probe.h \
	mpi/engine/finalize_query.c mpi/engine/finalize_query.h \
	mpi/engine/foreign.c mpi/engine/foreign.h \
	mpi/engine/fp_mode.h \
	mpi/engine/frame.h \
	mpi/engine/gpu_stats.c mpi/engine/gpu_stats.h \
	mpi/engine/gpu_transfer.c mpi/engine/gpu_transfer.h \
	mpi/engine/match.c mpi/engine/match.h \
	mpi/engine/oversubscription.c mpi/engine/oversubscription.h \
	mpi/engine/p2p_request.c mpi/engine/p2p_request.h \
	mpi/engine/peer.c mpi/engine/peer.h \
	mpi/engine/progress.c mpi/engine/progress.h \
	mpi/engine/progress_thread.c mpi/engine/progress_thread.h \
	mpi/engine/protocol.c mpi/engine/protocol.h \
	mpi/engine/quiescence.c mpi/engine/quiescence.h \
	mpi/engine/rendezvous.c mpi/engine/rendezvous.h \
	mpi/engine/request.c mpi/engine/request.h \
	mpi/engine/selection.c mpi/engine/selection.h \
	mpi/engine/status.c mpi/engine/status.h \
	mpi/engine/transport_set.c mpi/engine/transport_set.h \
	mpi/engine/unexpected.c mpi/engine/unexpected.h \
	mpi/engine/unreceived.c mpi/engine/unreceived.h \
	mpi/engine/wait_state.c mpi/engine/wait_state.h \
	mpi/io/datarep.c mpi/io/datarep.h \
	mpi/io/disk.c mpi/io/disk.h \
	mpi/io/file.c mpi/io/file.h \
	mpi/io/file_hints.c mpi/io/file_hints.h \
	mpi/io/io.c mpi/io/io.h \
	mpi/io/transfer.c mpi/io/transfer.h \
	mpi/io/two_phase.c mpi/io/two_phase.h \
	mpi/io/view.c mpi/io/view.h \
	mpi/p2p/buffered.c mpi/p2p/buffered.h \
	mpi/p2p/completion.c mpi/p2p/completion.h \
	mpi/p2p/generalized.c mpi/p2p/generalized.h \
	mpi/p2p/p2p.c mpi/p2p/p2p.h \
	mpi/p2p/partitioned.c mpi/p2p/partitioned.h \
	mpi/p2p/persistent.c mpi/p2p/persistent.h \
	mpi/p2p/probe.c mpi/p2p/probe.h \
	mpi/rma/am_origin.c mpi/rma/am_origin.h \
	mpi/rma/am_protocol.h \
	mpi/rma/am_server.c mpi/rma/am_server.h \
	mpi/rma/epoch.c mpi/rma/epoch.h \
	mpi/rma/lock_fairness.h \
	mpi/rma/rma.c mpi/rma/rma.h \
	mpi/rma/rma_op.c mpi/rma/rma_op.h \
	mpi/rma/shm_window.c mpi/rma/shm_window.h \
	mpi/rma/window.c mpi/rma/window.h \
	mpi/start/crash_handler.c mpi/start/crash_handler.h \
	mpi/start/lifecycle.c mpi/start/lifecycle.h \
	mpi/start/session.c mpi/start/session.h \
	mpi/tool/cvar.c mpi/tool/cvar.h \
	mpi/tool/network_check.c \
	mpi/tool/network_report.c mpi/tool/network_report.h \
	mpi/tool/pvar.c mpi/tool/pvar.h \
	mpi/tool/tool.c mpi/tool/tool.h
