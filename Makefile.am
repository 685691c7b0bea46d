ACLOCAL_AMFLAGS = -I build-aux

# Callbacks and ABI entry points have fixed signatures, so unused parameters are routine.
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2 -Wno-unused-parameter \
	$(WERROR_CFLAGS)
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/mpi/include $(PMIX_CPPFLAGS) $(FABRIC_CPPFLAGS)
# Reductions are to be vectorised, and to give the same bits with every instruction set. Copies of
# small structs are not: a wide load of what narrow stores have just written stalls.
ARITHMETIC = -fopenmp-simd -fno-trapping-math -ffp-contract=off -fno-tree-slp-vectorize
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(ARITHMETIC) $(WARNINGS) $(LTO_CFLAGS)

noinst_LTLIBRARIES = libcommon.la libpmi.la libtransport.la liblauncher.la
libcommon_la_SOURCES = \
	common/alloc.c common/alloc.h common/buffer.c common/buffer.h common/cgroup.c \
	common/cgroup.h common/cpus.c common/cpus.h common/cuda.c common/cuda.h common/dynamic.c \
	common/dynamic.h common/idmap.c common/idmap.h common/list.h common/message.c \
	common/message.h common/netaddr.c common/netaddr.h common/procfs.c common/procfs.h \
	common/settings.c common/settings.h common/text.c common/text.h common/token.h \
	common/util.h common/wire.c common/wire.h
libpmi_la_SOURCES = \
	pmi/abort.h pmi/board.c pmi/board.h pmi/client.c pmi/client.h pmi/mapping.c pmi/mapping.h \
	pmi/pmi1_client.c pmi/pmi1_line.c pmi/pmi1_line.h pmi/pmi1_server.c pmi/pmi1_server.h \
	pmi/protocol.h pmi/request.h pmi/store.c pmi/store.h
libtransport_la_SOURCES = \
	transport/fabric/absent.c transport/fabric/courier.c transport/fabric/courier.h \
	transport/fabric/devices.c transport/fabric/devices.h transport/fabric/guarded.c \
	transport/fabric/guarded.h transport/gpu/cache.c transport/gpu/cache.h \
	transport/gpu/chunks.c transport/gpu/chunks.h transport/gpu/device.c \
	transport/gpu/device.h transport/gpu/ipc.c transport/gpu/ipc.h transport/gpu/nccl.c \
	transport/gpu/nccl.h transport/self.c transport/shm/copier.c transport/shm/copier.h \
	transport/shm/doorbell.c transport/shm/doorbell.h transport/shm/ring.c \
	transport/shm/ring.h transport/shm/segment.c transport/shm/segment.h transport/shm/shm.c \
	transport/tcp/dialer.c transport/tcp/dialer.h transport/tcp/listing.c \
	transport/tcp/listing.h transport/tcp/routes.c transport/tcp/routes.h \
	transport/tcp/silence.c transport/tcp/silence.h transport/tcp/tcp.c transport/transport.h
liblauncher_la_SOURCES = \
	launcher/agent/agent.c launcher/agent/agent.h launcher/agent/connect.c \
	launcher/agent/connect.h launcher/agent/exec.c launcher/agent/exec.h \
	launcher/agent/gpu_list.c launcher/agent/gpu_list.h launcher/agent/input.c \
	launcher/agent/input.h launcher/agent/keeper.c launcher/agent/keeper.h \
	launcher/agent/oom.c launcher/agent/oom.h launcher/agent/output.c launcher/agent/output.h \
	launcher/agent/peer_uid.c launcher/agent/peer_uid.h launcher/agent/pmi1_service.c \
	launcher/agent/pmi1_service.h launcher/agent/pmix_door.c launcher/agent/pmix_door.h \
	launcher/agent/pmix_job.c launcher/agent/pmix_job.h launcher/agent/pmix_service.c \
	launcher/agent/pmix_service.h launcher/agent/ranks.c launcher/agent/ranks.h \
	launcher/agent/rendezvous.c launcher/agent/rendezvous.h launcher/agent/report.h \
	launcher/agent/states.c launcher/agent/states.h launcher/calls.c launcher/calls.h \
	launcher/channel.c launcher/channel.h launcher/cpu_choice.c launcher/cpu_choice.h \
	launcher/cpulist.c launcher/cpulist.h launcher/ending.c launcher/ending.h \
	launcher/environment.c launcher/environment.h launcher/frames.h launcher/head/callback.c \
	launcher/head/callback.h launcher/head/census.c launcher/head/census.h \
	launcher/head/command.c launcher/head/command.h launcher/head/diagnosis.c \
	launcher/head/diagnosis.h launcher/head/dispatch.c launcher/head/dispatch.h \
	launcher/head/exchange.c launcher/head/exchange.h launcher/head/fence.c \
	launcher/head/fence.h launcher/head/head.c launcher/head/head.h launcher/head/input.c \
	launcher/head/input.h launcher/head/inquest.c launcher/head/inquest.h \
	launcher/head/kubectl.c launcher/head/kubectl.h launcher/head/labels.c \
	launcher/head/labels.h launcher/head/latecomers.c launcher/head/latecomers.h \
	launcher/head/lines.c launcher/head/lines.h launcher/head/link.c launcher/head/link.h \
	launcher/head/names.c launcher/head/names.h launcher/head/outcome.c \
	launcher/head/outcome.h launcher/head/output.c launcher/head/output.h launcher/head/pods.c \
	launcher/head/pods.h launcher/head/rsh.c launcher/head/rsh.h launcher/head/stopping.c \
	launcher/head/stopping.h launcher/head/summary.c launcher/head/summary.h \
	launcher/head/watch.c launcher/head/watch.h launcher/head/writer.c launcher/head/writer.h \
	launcher/job/allocation.c launcher/job/allocation.h launcher/job/help.c \
	launcher/job/help.h launcher/job/hostfile.c launcher/job/hostfile.h launcher/job/hosts.c \
	launcher/job/hosts.h launcher/job/job.h launcher/job/locality.c launcher/job/locality.h \
	launcher/job/mca_files.c launcher/job/mca_files.h launcher/job/option_handlers.c \
	launcher/job/option_handlers.h launcher/job/option_table.c launcher/job/option_table.h \
	launcher/job/options.c launcher/job/options.h launcher/job/policy.c launcher/job/policy.h \
	launcher/job/rankfile.c launcher/job/rankfile.h launcher/job/textfile.c \
	launcher/job/textfile.h launcher/job/variables.c launcher/job/variables.h \
	launcher/launch.c launcher/launch.h launcher/lazy_hwloc.c launcher/lazy_hwloc.h \
	launcher/machine.c launcher/machine.h launcher/plan/binding.c launcher/plan/display.c \
	launcher/plan/display.h launcher/plan/gpus.c launcher/plan/gpus.h \
	launcher/plan/placement.c launcher/plan/placement.h launcher/plan/planner.h \
	launcher/plan/share.c launcher/plan/torch.c launcher/plan/torch.h launcher/process.c \
	launcher/process.h launcher/pulse.c launcher/pulse.h launcher/status.h launcher/survey.c \
	launcher/survey.h launcher/topology.c launcher/topology.h

# The server's half has an accept() of its own, which must stay out of the MPI library.
if HAVE_PMIX
libpmi_la_SOURCES += pmi/pmix/client.c pmi/pmix/library.c pmi/pmix/library.h
liblauncher_la_SOURCES += \
	pmi/pmix/gate.c pmi/pmix/gate.h pmi/pmix/job_data.c pmi/pmix/job_data.h pmi/pmix/server.c \
	pmi/pmix/upcalls.c pmi/pmix/upcalls.h pmi/pmix/values.c pmi/pmix/values.h
else
libpmi_la_SOURCES += pmi/pmix/absent.c
endif
liblauncher_la_SOURCES += pmi/pmix/server.h

if HAVE_LIBFABRIC
libtransport_la_SOURCES += transport/ofi/endpoint.c transport/ofi/endpoint.h transport/ofi/ofi.c \
	transport/ofi/regions.c transport/ofi/regions.h
endif
if HAVE_UCX
libtransport_la_SOURCES += transport/ucx/ucx.c transport/ucx/worker.c transport/ucx/worker.h
endif

bin_PROGRAMS = mpirun muster-info
muster_info_SOURCES = tools/muster_info.c
muster_info_LDADD = libtransport.la libcommon.la
mpirun_SOURCES = launcher/main.c
mpirun_LDADD = liblauncher.la libpmi.la libcommon.la $(EV_LIBS)
# Or each child would look up the same symbols again between fork and exec.
mpirun_LDFLAGS = -Wl,-z,now

lib_LTLIBRARIES = libmpi_abi.la
libmpi_abi_la_SOURCES = \
	mpi/api/arguments.h mpi/api/bindings.h mpi/api/raise.c mpi/api/raise.h \
	mpi/coll/allgather.c mpi/coll/allreduce.c mpi/coll/alltoall.c mpi/coll/barrier.c \
	mpi/coll/bcast.c mpi/coll/choice.c mpi/coll/choice.h mpi/coll/coll.c mpi/coll/coll.h \
	mpi/coll/collectives.h mpi/coll/direct.c mpi/coll/hosts.c mpi/coll/hosts.h \
	mpi/coll/neighbour.c mpi/coll/reduce.c mpi/coll/reduce_scatter.c mpi/coll/rooted.c \
	mpi/coll/scan.c mpi/coll/spread.c mpi/coll/spread.h mpi/comm/cart.c mpi/comm/comm.c \
	mpi/comm/comm.h mpi/comm/create.c mpi/comm/create.h mpi/comm/graph.c mpi/comm/group.c \
	mpi/comm/group.h mpi/comm/meeting.c mpi/comm/meeting.h mpi/comm/topology.c \
	mpi/comm/topology.h mpi/core/abi.c mpi/core/abi.h mpi/core/attribute.c \
	mpi/core/attribute.h mpi/core/attribute_fortran.h mpi/core/errhandler.c \
	mpi/core/errhandler.h mpi/core/error.c mpi/core/error.h mpi/core/handles.c \
	mpi/core/handles.h mpi/core/hints.c mpi/core/hints.h mpi/core/info.c mpi/core/info.h \
	mpi/core/inquiry.c mpi/core/inquiry.h mpi/core/lock.c mpi/core/lock.h mpi/core/memory.c \
	mpi/core/memory.h mpi/core/numbers.h mpi/core/object.c mpi/core/object.h \
	mpi/core/runtime.c mpi/core/runtime.h mpi/core/tool.c mpi/core/tool.h mpi/datatype/data.c \
	mpi/datatype/data.h mpi/datatype/datatype.c mpi/datatype/datatype.h mpi/datatype/derived.c \
	mpi/datatype/derived.h mpi/datatype/element.h mpi/datatype/external.c \
	mpi/datatype/external.h mpi/datatype/grid.c mpi/datatype/grid.h mpi/datatype/half.h \
	mpi/datatype/kernels.c mpi/datatype/layout.c mpi/datatype/layout.h mpi/datatype/lookup.c \
	mpi/datatype/lookup.h mpi/datatype/op.c mpi/datatype/op.h mpi/datatype/pack.c \
	mpi/datatype/pack.h mpi/datatype/predefined.c mpi/datatype/recipe.c mpi/datatype/recipe.h \
	mpi/datatype/sketch.c mpi/datatype/sketch.h mpi/gpu/clique.c mpi/gpu/clique.h \
	mpi/gpu/copy.c mpi/gpu/copy.h mpi/gpu/ferry.c mpi/gpu/ferry.h mpi/gpu/offload.c \
	mpi/gpu/offload.h mpi/gpu/pipeline.c mpi/gpu/pipeline.h mpi/gpu/reduce.c mpi/gpu/reduce.h \
	mpi/gpu/support.c mpi/gpu/support.h mpi/io/file.c mpi/io/file.h mpi/io/representation.c \
	mpi/io/representation.h mpi/io/transfer.c mpi/io/transfer.h mpi/io/view.c mpi/io/view.h \
	mpi/p2p/buffered.c mpi/p2p/buffered.h mpi/p2p/crowding.c mpi/p2p/crowding.h \
	mpi/p2p/frame.h mpi/p2p/generalized.c mpi/p2p/generalized.h mpi/p2p/helper.c \
	mpi/p2p/helper.h mpi/p2p/leaving.c mpi/p2p/leaving.h mpi/p2p/match.c mpi/p2p/match.h \
	mpi/p2p/p2p.c mpi/p2p/p2p.h mpi/p2p/partitioned.c mpi/p2p/partitioned.h mpi/p2p/peers.c \
	mpi/p2p/peers.h mpi/p2p/persistent.c mpi/p2p/persistent.h mpi/p2p/probe.c mpi/p2p/probe.h \
	mpi/p2p/progress.c mpi/p2p/progress.h mpi/p2p/protocol.c mpi/p2p/protocol.h \
	mpi/p2p/request.c mpi/p2p/request.h mpi/p2p/selection.c mpi/p2p/selection.h \
	mpi/p2p/stall.c mpi/p2p/stall.h mpi/p2p/status.c mpi/p2p/status.h mpi/p2p/transit.c \
	mpi/p2p/transit.h mpi/p2p/transports.c mpi/p2p/transports.h mpi/p2p/wait.c mpi/p2p/wait.h \
	mpi/rma/access.c mpi/rma/access.h mpi/rma/command.c mpi/rma/command.h mpi/rma/direct.c \
	mpi/rma/direct.h mpi/rma/epoch.c mpi/rma/epoch.h mpi/rma/server.c mpi/rma/server.h \
	mpi/rma/window.c mpi/rma/window.h mpi/start/lifecycle.c mpi/start/lifecycle.h \
	mpi/start/session.c mpi/start/session.h
libmpi_abi_la_LIBADD = libtransport.la libpmi.la libcommon.la
# It may leave an exit handler, so it is never unloaded.
libmpi_abi_la_LDFLAGS = -version-info 1:0:0 -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/mpi/api/exports.map
EXTRA_libmpi_abi_la_DEPENDENCIES = $(srcdir)/mpi/api/exports.map
include_HEADERS = mpi/include/mpi.h mpi/include/mpi-ext.h mpi/include/mpi_extensions.h \
	mpi/include/mpi_functions.h

# Generated into the source tree and shipped, so that a tarball builds without Python.
libmpi_abi_la_SOURCES += mpi/api/bindings.c
API = mpi/api/api.txt mpi/api/generate.py mpi/api/kinds.py mpi/api/table.py
API += mpi/api/fortran_entries.py mpi/api/fortran_header.py mpi/api/fortran_kinds.py \
	mpi/api/fortran_module.py
GENERATE = $(PYTHON) -B $(srcdir)/mpi/api/generate.py
BUILT_SOURCES = $(srcdir)/mpi/include/mpi_functions.h $(srcdir)/mpi/api/bindings.c
MAINTAINERCLEANFILES = $(BUILT_SOURCES)

$(srcdir)/mpi/include/mpi_functions.h: $(API)
	$(AM_V_GEN)$(GENERATE) header $(srcdir)/mpi/api/api.txt >$@.tmp && mv $@.tmp $@

$(srcdir)/mpi/api/bindings.c: $(API)
	$(AM_V_GEN)$(GENERATE) bindings $(srcdir)/mpi/api/api.txt >$@.tmp && mv $@.tmp $@

bin_SCRIPTS = mpicc mpicxx
CLEANFILES = $(bin_SCRIPTS)
WRAP = sed -e "s|@bin_to_include[@]|$$(realpath -ms --relative-to='$(bindir)' '$(includedir)')|" \
	-e "s|@bin_to_lib[@]|$$(realpath -ms --relative-to='$(bindir)' '$(libdir)')|" \
	-e "s|@lib_to_include[@]|$$(realpath -ms --relative-to='$(libdir)' '$(includedir)')|" \
	-e 's|@flags[@]|$(WRAPPED_FLAGS)|; s|@libraries[@]|$(WRAPPED_LIBRARIES)|; s|@version[@]|$(VERSION)|'

mpicc: mpi/wrappers/wrapper.in Makefile
	$(AM_V_GEN)$(WRAP) -e 's|@language[@]|CC|g; s|@compiler[@]|$(CC)|' $< >$@ && chmod +x $@

mpicxx: mpi/wrappers/wrapper.in Makefile
	$(AM_V_GEN)$(WRAP) -e 's|@language[@]|CXX|g; s|@compiler[@]|$(CXX)|' $< >$@ && chmod +x $@

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = muster.pc
CLEANFILES += muster.pc muster-fort.pc

muster.pc muster-fort.pc: mpi/wrappers/muster.pc.in Makefile
	$(AM_V_GEN)$(WRAP) $< >$@

dist_man_MANS = man/mpirun.1 man/mpicc.1 man/muster-info.1 man/muster-hostfile.5
dist_doc_DATA = LICENSE

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = launcher/completion/mpirun

# Open MPI's names are on no search path until a user puts them there, so they hide nothing.
opt_in = $(libdir)/muster-open-mpi

# Other names for what is installed, as LINK:TARGET.
LINKS = '$(bindir)/mpiexec:mpirun' '$(bindir)/muster-agent:mpirun' '$(bindir)/mpic++:mpicxx' \
	'$(bindir)/mpiCC:mpicxx' '$(libdir)/libmpi.so:libmpi_abi.so.1' '$(completiondir)/mpiexec:mpirun' \
	'$(pkgconfigdir)/mpi.pc:muster.pc' '$(pkgconfigdir)/mpi-c.pc:muster.pc' \
	'$(pkgconfigdir)/mpi-cxx.pc:muster.pc' '$(man1dir)/mpiexec.1:mpirun.1' \
	'$(man1dir)/mpicxx.1:mpicc.1' '$(man1dir)/mpic++.1:mpicc.1' \
	'$(opt_in)/ompi.pc:../pkgconfig/muster.pc' \
	'$(opt_in)/ompi-c.pc:../pkgconfig/muster.pc' '$(opt_in)/ompi-cxx.pc:../pkgconfig/muster.pc' \
	"$(opt_in)/ompi_info:$$(realpath -ms --relative-to='$(opt_in)' '$(bindir)')/muster-info"

install-data-hook:
	for link in $(LINKS); do \
	    $(MKDIR_P) '$(DESTDIR)'"$${link%/*:*}" && $(LN_S) -f "$${link##*:}" '$(DESTDIR)'"$${link%:*}" || exit; \
	done

uninstall-hook:
	for link in $(LINKS); do rm -f '$(DESTDIR)'"$${link%:*}" || exit; done
	test ! -d '$(DESTDIR)$(opt_in)' || rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(opt_in)'

# Fortran
FORTRAN_GENERATED = $(srcdir)/mpi/fortran/entries.c $(srcdir)/mpi/fortran/mpif.h \
	$(srcdir)/mpi/fortran/mpi.f90
MAINTAINERCLEANFILES += $(FORTRAN_GENERATED)
CLEANFILES += mpi/fortran/mpi.mod

$(FORTRAN_GENERATED): $(API) mpi/include/mpi.h
	$(AM_V_GEN)$(GENERATE) $(@F) $(srcdir)/mpi/api/api.txt >$@.tmp && mv $@.tmp $@

# gfortran leaves the file alone if the module has not changed.
mpi/fortran/mpi.mod: $(srcdir)/mpi/fortran/mpi.f90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(FC) -fsyntax-only -J$(@D) $< && touch $@

mpifort muster-fort.pc: WRAPPED_FLAGS = $(MPIFORT_FLAGS)
mpifort muster-fort.pc: WRAPPED_LIBRARIES = -lmpi_abi_fortran
mpifort: mpi/wrappers/wrapper.in Makefile
	$(AM_V_GEN)$(WRAP) -e 's|@language[@]|FC|g; s|@compiler[@]|$(FC)|' $< >$@ && chmod +x $@

if HAVE_FORTRAN
BUILT_SOURCES += $(FORTRAN_GENERATED)
bin_SCRIPTS += mpifort
nodist_include_HEADERS = mpi/fortran/mpif.h mpi/fortran/mpi.mod
lib_LTLIBRARIES += libmpi_abi_fortran.la
libmpi_abi_fortran_la_SOURCES = \
	mpi/fortran/attributes.c mpi/fortran/callbacks.c mpi/fortran/convert.c \
	mpi/fortran/convert.h mpi/fortran/entries.c mpi/fortran/entry.h mpi/fortran/removed.c \
	mpi/fortran/support.c
libmpi_abi_fortran_la_LIBADD = libmpi_abi.la libcommon.la
# A program may name only this library, which must then find the other, even if both were moved.
libmpi_abi_fortran_la_LDFLAGS = -version-info 1:0:0 -Wl,-rpath,'$$ORIGIN' -Wl,--enable-new-dtags
# Installing links the library again, so only libcommon's part is left for the linker to compile.
libmpi_abi_fortran_la_CFLAGS = $(filter-out $(LTO_CFLAGS),$(AM_CFLAGS))
libmpi_abi_fortran_la_LDFLAGS += $(LTO_CFLAGS)
pkgconfig_DATA += muster-fort.pc
LINKS += '$(bindir)/mpif90:mpifort' '$(bindir)/mpif77:mpifort' '$(man1dir)/mpifort.1:mpicc.1' \
	'$(man1dir)/mpif90.1:mpicc.1' '$(man1dir)/mpif77.1:mpicc.1' '$(pkgconfigdir)/mpi-fort.pc:muster-fort.pc' \
	'$(opt_in)/ompi-fort.pc:../pkgconfig/muster-fort.pc'
endif

# Tests and benchmarks use an installation under stage/, as a user would.
STAGE = $(abs_builddir)/stage$(prefix)

stage/stamp: $(bin_PROGRAMS) $(lib_LTLIBRARIES) $(bin_SCRIPTS) $(include_HEADERS) \
	$(dist_completion_DATA) $(nodist_include_HEADERS) $(pkgconfig_DATA) $(dist_man_MANS)
	$(AM_V_GEN)rm -rf stage && \
	$(MAKE) install DESTDIR='$(abs_builddir)/stage' >stage.log 2>&1 && touch $@ || \
	{ cat stage.log; exit 1; }

MPI_USERS = examples/hello_mpi examples/ping_pong examples/poisson \
	examples/reduce_sum tests/mpi/collectives tests/mpi/comms tests/mpi/datatypes \
	tests/mpi/errors tests/mpi/p2p tests/mpi/scenario tests/mpi/collective_model \
	tests/mpi/files tests/mpi/groups tests/mpi/halves tests/mpi/lifetime tests/mpi/matching \
	tests/mpi/objects tests/mpi/phases tests/mpi/requests tests/mpi/steps tests/mpi/threads \
	tests/mpi/type_maps tests/mpi/untouched tests/mpi/volume tests/mpi/watchdog tests/mpi/windows \
	tests/mpi/bursts tests/mpi/vectors

$(MPI_USERS): %: $(srcdir)/%.c $(srcdir)/tests/mpi/harness.h | stage/stamp
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && '$(STAGE)/bin/mpicc' $(WARNINGS) $(CFLAGS) $< -o $@ -lm

tests/mpi/type_maps: $(srcdir)/tests/mpi/type_model.h

check_PROGRAMS = tests/unit/common tests/unit/job tests/unit/pmi tests/unit/transport
LDADD = liblauncher.la libtransport.la libpmi.la libcommon.la $(EV_LIBS) -lcmocka

RUN_BATS = cd $(srcdir) && BUILD='$(abs_builddir)' STAGE='$(STAGE)' TEST_CFLAGS='$(CFLAGS)' tests/run

# `make check BATS=tests/hosts.bats` runs one file.
check-local: stage/stamp $(MPI_USERS) $(check_PROGRAMS)
	@$(RUN_BATS) $(BATS)

check-apps: all
	@$(MAKE) -s $(MPI_USERS)
	@export JOBS=1; $(RUN_BATS) $(or $(BATS),tests/apps)

.PHONY: bench check-apps demo
demo: all
	@$(MAKE) -s examples/hello_mpi
	'$(STAGE)/bin/mpirun' -np 4 examples/hello_mpi

bench: all
	@$(MAKE) -s stage/stamp
	@$(PYTHON) -B $(srcdir)/bench/compare.py --muster '$(STAGE)' --conda '$(abs_srcdir)/build' $(BENCH)

CLEANFILES += $(MPI_USERS) stage.log
clean-local:
	rm -rf stage

# Folders in which nothing is built go whole.
EXTRA_DIST = $(API) $(FORTRAN_GENERATED) mpi/api/exports.map mpi/wrappers bootstrap debian docs \
	Dockerfile .dockerignore README.md examples/kubernetes tests/apps tests/doubles tests/fixtures \
	tests/fortran tests/lab tests/pmix tests/run \
	$(wildcard $(addprefix $(srcdir)/,bench/*.[ch] bench/*.py examples/*.c examples/*.f90 examples/*.py tests/*.bats \
	    tests/*.bash tests/*.py tests/mpi/*.[ch] tests/unit/*.h))

include tests/fuzz/fuzz.mk
include tests/gpu/gpu.mk
