# The fronts, which Makefile.am includes. See front.h.
FRONT_API = $(API) mpi/include/mpi.h mpi/include/mpi_extensions.h
FRONT_GENERATED = $(foreach abi,mpich openmpi, \
	$(addprefix $(srcdir)/mpi/front/$(abi)/,aliases.ld bindings.c core.h mpi.h))
MAINTAINERCLEANFILES += $(FRONT_GENERATED)
EXTRA_DIST += $(FRONT_GENERATED)

$(FRONT_GENERATED): $(FRONT_API)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(GENERATE) $(notdir $(@D))/$(@F) $(srcdir)/mpi/api/api.txt >$@.tmp && mv $@.tmp $@

FRONT_FILES = $(FORTRAN_FILES) \
	mpi/front/bounds.c \
	mpi/front/callbacks.c \
	mpi/front/convert.c mpi/front/convert.h \
	mpi/front/extras.c \
	mpi/front/fortran.h \
	mpi/front/front.h \
	mpi/front/handles.c mpi/front/handles.h \
	mpi/front/load.c
# These take the name of an ABI. Libtool would choose the soname, so the fronts are linked as programs.
front_cppflags = -I$(srcdir)/mpi/front/$(1) $(AM_CPPFLAGS) -include mpi/front/fortran.h
front_ldflags = -Wc,-shared -Wl,-z,nodelete -Wl,$(srcdir)/mpi/front/$(1)/aliases.ld $(LTO_CFLAGS)
FRONT_CFLAGS = -fPIC $(filter-out $(LTO_CFLAGS),$(AM_CFLAGS))

if HAVE_FRONTS
BUILT_SOURCES += $(FRONT_GENERATED) $(srcdir)/mpi/fortran/entries.c
# This folder is on no search path, so the fronts hide nobody's MPI.
frontexecdir = $(libdir)/muster
frontexec_PROGRAMS = libmuster_mpich.so libmuster_openmpi.so

libmuster_mpich_so_SOURCES = $(FRONT_FILES) mpi/front/mpich.h mpi/front/mpich/bindings.c
libmuster_mpich_so_CPPFLAGS = $(call front_cppflags,mpich)
libmuster_mpich_so_CFLAGS = $(FRONT_CFLAGS)
libmuster_mpich_so_LDFLAGS = $(call front_ldflags,mpich) -Wl,-soname,libmpi.so.12
libmuster_mpich_so_LDADD = libcommon.la
EXTRA_libmuster_mpich_so_DEPENDENCIES = $(srcdir)/mpi/front/mpich/aliases.ld

libmuster_openmpi_so_SOURCES = $(FRONT_FILES) mpi/front/openmpi.h mpi/front/openmpi/bindings.c
libmuster_openmpi_so_CPPFLAGS = $(call front_cppflags,openmpi)
libmuster_openmpi_so_CFLAGS = $(FRONT_CFLAGS)
libmuster_openmpi_so_LDFLAGS = $(call front_ldflags,openmpi) -Wl,-soname,libmpi.so.40
libmuster_openmpi_so_LDADD = libcommon.la
EXTRA_libmuster_openmpi_so_DEPENDENCIES = $(srcdir)/mpi/front/openmpi/aliases.ld

$(libmuster_mpich_so_OBJECTS) $(libmuster_openmpi_so_OBJECTS): | $(FRONT_GENERATED)

# With these, the folder also works in LD_LIBRARY_PATH, under any launcher.
LINKS += $(foreach name,mpi mpich mpifort mpichfort mpicxx mpichcxx, \
	'$(frontexecdir)/lib$(name).so.12:libmuster_mpich.so')
LINKS += $(foreach name,mpi mpi_mpifh mpi_usempi_ignore_tkr mpi_usempif08 mpi_cxx, \
	'$(frontexecdir)/lib$(name).so.40:libmuster_openmpi.so')

# mpi4py's wheel has no module for the standard ABI. So in a virtual environment it is given a front,
# and libmpi.so, which it tries first, becomes a linker script that it cannot load.
FOR_MPI4PY = $(wildcard $(DESTDIR)$(prefix)/pyvenv.cfg)
LINKS += $(if $(FOR_MPI4PY),'$(libdir)/libmpi.so.40:muster/libmuster_openmpi.so')
endif
