ACLOCAL_AMFLAGS = -I build-aux

# Callbacks and ABI entry points have fixed signatures, so unused parameters are routine.
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2 -Wno-unused-parameter \
	$(WERROR_CFLAGS)
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/mpi/include $(PMIX_CPPFLAGS) $(FABRIC_CPPFLAGS) \
	$(ASSERT_CPPFLAGS)
# Reductions are to be vectorised, and to give the same bits with every instruction set. Copies of
# small structs are not: a wide load of what narrow stores have just written stalls.
ARITHMETIC = -fopenmp-simd -fno-trapping-math -ffp-contract=off -fno-tree-slp-vectorize
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(ARITHMETIC) $(WARNINGS) $(LTO_CFLAGS)

noinst_LTLIBRARIES = libcommon.la libpmi.la libtransport.la liblauncher.la libmpi_internal.la
include common/sources.mk
include transport/sources.mk
include launcher/sources.mk
include pmi/sources.mk
include mpi/sources.mk

bin_PROGRAMS = mpirun muster-info
muster_info_SOURCES = tools/muster_info.c
muster_info_LDADD = libtransport.la libcommon.la
mpirun_SOURCES = launcher/main.c
mpirun_LDADD = liblauncher.la libpmi.la libcommon.la $(EV_LIBS) $(SODIUM_LIBS)
# Or each child would look up the same symbols again between fork and exec.
mpirun_LDFLAGS = -Wl,-z,now

lib_LTLIBRARIES = libmpi_abi.la
libmpi_abi_la_LIBADD = libmpi_internal.la libtransport.la libpmi.la libcommon.la
# It may leave an exit handler, so it is never unloaded. Its crash handler uses GCC's unwinder, and
# loading that as a library would slow every start.
libmpi_abi_la_LDFLAGS = -version-info 1:0:0 -Wl,-z,nodelete -Wc,-static-libgcc \
	-Wl,--version-script=$(srcdir)/mpi/api/exports.map
EXTRA_libmpi_abi_la_DEPENDENCIES = $(srcdir)/mpi/api/exports.map
include_HEADERS = mpi/include/mpi.h mpi/include/mpi-ext.h mpi/include/mpi_extensions.h \
	mpi/include/mpi_functions.h

# Generated into the source tree and shipped, so that a tarball builds without Python.
libmpi_abi_la_SOURCES += mpi/api/bindings.c
API = mpi/api/api.txt mpi/api/generate.py mpi/api/kinds.py mpi/api/profiled.py mpi/api/table.py
API += mpi/api/fortran_entries.py mpi/api/fortran_header.py mpi/api/fortran_kinds.py \
	mpi/api/fortran_module.py mpi/api/fortran_module_entries.py
API += mpi/api/front_entries.py mpi/api/front_kinds.py mpi/api/front_names.txt \
	mpi/api/front_values.py mpi/api/front_values.txt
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
	$(AM_V_GEN)$(WRAP) -e 's|@language[@]|CC|g; s|@compiler[@]|$(or $(WRAPPER_CC),$(CC))|' $< >$@ && chmod +x $@

mpicxx: mpi/wrappers/wrapper.in Makefile
	$(AM_V_GEN)$(WRAP) -e 's|@language[@]|CXX|g; s|@compiler[@]|$(CXX)|' $< >$@ && chmod +x $@

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = muster.pc
CLEANFILES += muster.pc muster-fort.pc

muster.pc muster-fort.pc: mpi/wrappers/muster.pc.in Makefile
	$(AM_V_GEN)$(WRAP) $< >$@

dist_man_MANS = man/mpirun.1 man/mpicc.1 man/muster-info.1 man/muster-hostfile.5
dist_doc_DATA = CHANGELOG.md LICENSE

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = launcher/completion/mpirun

# Open MPI's names are on no search path until a user puts them there, so they hide nothing.
opt_in = $(libdir)/muster-open-mpi

# Other names for what is installed, as LINK:TARGET.
LINKS = '$(bindir)/mpiexec:mpirun' '$(bindir)/muster-agent:mpirun' '$(bindir)/mpic++:mpicxx' \
	'$(bindir)/mpiCC:mpicxx' '$(libdir)/libmpi.so:libmpi_abi.so.1' '$(completiondir)/mpiexec:mpirun' \
	'$(pkgconfigdir)/mpi.pc:muster.pc' '$(pkgconfigdir)/mpi-c.pc:muster.pc' \
	'$(pkgconfigdir)/mpi-cxx.pc:muster.pc' '$(man1dir)/mpiexec.1:mpirun.1' \
	'$(bindir)/mpiexec.hydra:mpirun' '$(man1dir)/mpiexec.hydra.1:mpirun.1' \
	'$(man1dir)/mpicxx.1:mpicc.1' '$(man1dir)/mpic++.1:mpicc.1' \
	'$(opt_in)/ompi.pc:../pkgconfig/muster.pc' \
	'$(opt_in)/ompi-c.pc:../pkgconfig/muster.pc' '$(opt_in)/ompi-cxx.pc:../pkgconfig/muster.pc' \
	"$(opt_in)/ompi_info:$$(realpath -ms --relative-to='$(opt_in)' '$(bindir)')/muster-info"

install-data-hook:
	for link in $(LINKS); do \
	    $(MKDIR_P) '$(DESTDIR)'"$${link%/*:*}" && $(LN_S) -f "$${link##*:}" '$(DESTDIR)'"$${link%:*}" || exit; \
	done
	$(if $(FOR_MPI4PY),cd '$(DESTDIR)$(libdir)' && rm libmpi.so && \
	    echo 'INPUT(libmpi_abi.so.1)' >libmpi.so && chmod 644 libmpi.so)

uninstall-hook:
	for link in $(LINKS); do rm -f '$(DESTDIR)'"$${link%:*}" || exit; done
	test ! -d '$(DESTDIR)$(opt_in)' || rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(opt_in)'

# Fortran. The fronts compile these files too.
FORTRAN_FILES = \
	mpi/fortran/attributes.c mpi/fortran/callbacks.c mpi/fortran/convert.c \
	mpi/fortran/convert.h mpi/fortran/entries.c mpi/fortran/entry.h mpi/fortran/peers.c \
	mpi/fortran/peers.h mpi/fortran/removed.c \
	mpi/fortran/sentinels.c mpi/fortran/sentinels.h
FORTRAN_GENERATED = $(addprefix $(srcdir)/mpi/fortran/,entries.c modules.c mpif.h mpi.f90 \
	mpi_f08.f90 muster_types.f90)
MAINTAINERCLEANFILES += $(FORTRAN_GENERATED)
CLEANFILES += $(addprefix mpi/fortran/,mpi.mod mpi_f08.mod muster_types.mod muster_types.o)

$(FORTRAN_GENERATED): $(API) mpi/include/mpi.h
	$(AM_V_GEN)$(GENERATE) $(@F) $(srcdir)/mpi/api/api.txt >$@.tmp && mv $@.tmp $@

# Only this module has object code, and that needs nothing from libgfortran. It is not installed,
# since gfortran copies its declarations into the other two.
mpi/fortran/muster_types.o: $(srcdir)/mpi/fortran/muster_types.f90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(FC) -O2 $(FCFLAGS) -fPIC -J$(@D) -c $< -o $@

# gfortran leaves the file alone if the module has not changed.
mpi/fortran/mpi.mod mpi/fortran/mpi_f08.mod: %.mod: $(srcdir)/%.f90 mpi/fortran/muster_types.o
	$(AM_V_GEN)$(FC) -fsyntax-only -J$(@D) $< && touch $@

mpifort muster-fort.pc: WRAPPED_FLAGS = $(MPIFORT_FLAGS)
mpifort muster-fort.pc: WRAPPED_LIBRARIES = -lmpi_abi_fortran
mpifort: mpi/wrappers/wrapper.in Makefile
	$(AM_V_GEN)$(WRAP) -e 's|@language[@]|FC|g; s|@compiler[@]|$(or $(WRAPPER_FC),$(FC))|' $< >$@ && chmod +x $@

if HAVE_FORTRAN
BUILT_SOURCES += $(FORTRAN_GENERATED)
bin_SCRIPTS += mpifort
nodist_include_HEADERS = mpi/fortran/mpif.h mpi/fortran/mpi.mod mpi/fortran/mpi_f08.mod
lib_LTLIBRARIES += libmpi_abi_fortran.la
libmpi_abi_fortran_la_SOURCES = $(FORTRAN_FILES) mpi/fortran/choice.c mpi/fortran/choice.h \
	mpi/fortran/modules.c mpi/fortran/support.c
libmpi_abi_fortran_la_LIBADD = libmpi_abi.la libcommon.la
# A program may name only this library, which must then find the other, even if both were moved.
libmpi_abi_fortran_la_LDFLAGS = -version-info 1:0:0 -Wl,-rpath,'$$ORIGIN' -Wl,--enable-new-dtags
# Installing links the library again, so only libcommon's part is left for the linker to compile.
libmpi_abi_fortran_la_CFLAGS = $(filter-out $(LTO_CFLAGS),$(AM_CFLAGS))
libmpi_abi_fortran_la_LDFLAGS += $(LTO_CFLAGS)
# Libtool would warn about an object that it did not compile.
libmpi_abi_fortran_la_LDFLAGS += -Wl,mpi/fortran/muster_types.o
EXTRA_libmpi_abi_fortran_la_DEPENDENCIES = mpi/fortran/muster_types.o
pkgconfig_DATA += muster-fort.pc
LINKS += '$(bindir)/mpif90:mpifort' '$(bindir)/mpif77:mpifort' '$(man1dir)/mpifort.1:mpicc.1' \
	'$(man1dir)/mpif90.1:mpicc.1' '$(man1dir)/mpif77.1:mpicc.1' '$(pkgconfigdir)/mpi-fort.pc:muster-fort.pc' \
	'$(opt_in)/ompi-fort.pc:../pkgconfig/muster-fort.pc'
endif

# Tests and benchmarks use an installation under stage/, as a user would.
STAGE = $(abs_builddir)/stage$(prefix)

stage/stamp: $(bin_PROGRAMS) $(frontexec_PROGRAMS) $(lib_LTLIBRARIES) $(bin_SCRIPTS) $(include_HEADERS) \
	$(dist_completion_DATA) $(nodist_include_HEADERS) $(pkgconfig_DATA) $(dist_man_MANS)
	$(AM_V_GEN)rm -rf stage && \
	$(MAKE) install DESTDIR='$(abs_builddir)/stage' >stage.log 2>&1 && touch $@ || \
	{ cat stage.log; exit 1; }

MPI_USERS = examples/checkpoint examples/hello_mpi examples/ping_pong examples/poisson examples/reduce_sum \
	$(filter-out tests/mpi/other_%,$(patsubst $(srcdir)/%.c,%,$(wildcard $(srcdir)/tests/mpi/*.c)))

$(MPI_USERS): %: $(srcdir)/%.c $(wildcard $(srcdir)/tests/mpi/*.h) | stage/stamp
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && '$(STAGE)/bin/mpicc' $(WARNINGS) $(CFLAGS) $< -o $@ -lm

check_PROGRAMS = tests/unit/channel \
	tests/unit/common tests/unit/head tests/unit/job tests/unit/pmi tests/unit/tcp \
	tests/unit/packing tests/unit/topology tests/unit/transport
LDADD = liblauncher.la libtransport.la libpmi.la libcommon.la $(EV_LIBS) $(SODIUM_LIBS) -lcmocka
tests_unit_packing_LDADD = libmpi_internal.la libtransport.la libpmi.la libcommon.la -lcmocka

RUN_BATS = cd $(srcdir) && BUILD='$(abs_builddir)' STAGE='$(STAGE)' TEST_CFLAGS='$(CFLAGS)' tests/run

# `make check BATS=tests/hosts.bats` runs one file.
check-local: stage/stamp $(MPI_USERS) $(check_PROGRAMS)
	@$(RUN_BATS) $(or $(BATS),--filter-tags '!slow' tests)

check-apps: all
	@$(MAKE) -s $(MPI_USERS) $(check_PROGRAMS)
	@$(if $(BATS),,$(RUN_BATS) --filter-tags slow tests)
	@export JOBS=1; $(RUN_BATS) $(or $(BATS),tests/apps)

.PHONY: bench check-apps demo
demo: all
	@$(MAKE) -s examples/hello_mpi
	'$(STAGE)/bin/mpirun' -np 4 examples/hello_mpi

# torchrun may have come from `./bootstrap bench` or from check-apps.
bench: all
	@$(MAKE) -s stage/stamp
	@PATH="$$PATH:$(abs_srcdir)/build/torch/bin:$(abs_builddir)/torch/bin" \
	$(PYTHON) -B $(srcdir)/bench/compare.py --muster '$(STAGE)' --conda '$(abs_srcdir)/build' $(BENCH)

CLEANFILES += $(MPI_USERS) stage.log
clean-local:
	rm -rf stage

# Folders in which nothing is built go whole.
EXTRA_DIST = $(API) $(FORTRAN_GENERATED) mpi/api/exports.map mpi/wrappers bootstrap debian docs \
	CHANGELOG.md CONTRIBUTING.md packaging pyproject.toml \
	Dockerfile .dockerignore README.md examples/kubernetes tests/apps tests/doubles tests/fixtures \
	tests/bin tests/fortran tests/lab tests/pmix tests/run \
	$(wildcard $(addprefix $(srcdir)/,bench/*.[ch] bench/*.bash bench/*.py examples/*.c examples/*.f90 examples/*.py tests/*.bats \
	    tests/*.bash tests/*.h tests/*.py tests/mpi/*.[ch] tests/unit/*.h))

include mpi/front/front.mk
include audit/sources.mk
include tests/fuzz/fuzz.mk
include tests/gpu/gpu.mk
include tests/sim/sim.mk
