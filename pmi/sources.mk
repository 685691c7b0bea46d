libpmi_la_SOURCES = \
	pmi/abort.h \
	pmi/client.c pmi/client.h \
	pmi/dynamic_client.c \
	pmi/mapping.c pmi/mapping.h \
	pmi/pmi1_client.c \
	pmi/pmi1_connection.c pmi/pmi1_connection.h \
	pmi/pmi1_line.c pmi/pmi1_line.h \
	pmi/pmi1_server.c pmi/pmi1_server.h \
	pmi/protocol.h \
	pmi/rejoin.c pmi/rejoin.h \
	pmi/request.h \
	pmi/singleton.c pmi/singleton.h \
	pmi/spawn_request.c pmi/spawn_request.h \
	pmi/store.c pmi/store.h \
	pmi/watchdog.c pmi/watchdog.h

# The library finds mpirun from its own place, since an installation may be moved.
%/singleton.lo: AM_CPPFLAGS += \
	-DLIB_TO_BIN="\"$$(realpath -ms --relative-to='$(libdir)' '$(bindir)')\""
pmi/singleton.lo: Makefile

# The server's half has an accept() of its own, which must stay out of the MPI library.
if HAVE_PMIX
libpmi_la_SOURCES += \
	pmi/pmix/client.c \
	pmi/pmix/openpmix.c pmi/pmix/openpmix.h
liblauncher_la_SOURCES += \
	pmi/pmix/accept_shim.c pmi/pmix/accept_shim.h \
	pmi/pmix/exchange.c pmi/pmix/exchange.h \
	pmi/pmix/job_data.c pmi/pmix/job_data.h \
	pmi/pmix/pending.c pmi/pmix/pending.h \
	pmi/pmix/published.c pmi/pmix/published.h \
	pmi/pmix/server.c \
	pmi/pmix/server_module.c pmi/pmix/server_module.h \
	pmi/pmix/spawn.c pmi/pmix/spawn.h
else
libpmi_la_SOURCES += \
	pmi/pmix/absent.c
endif
liblauncher_la_SOURCES += \
	pmi/pmix/server.h \
	pmi/pmix/upcall.h
