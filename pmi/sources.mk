libpmi_la_SOURCES = \
	pmi/abort.h \
	pmi/client.c pmi/client.h \
	pmi/mapping.c pmi/mapping.h \
	pmi/pmi1_client.c \
	pmi/pmi1_line.c pmi/pmi1_line.h \
	pmi/pmi1_server.c pmi/pmi1_server.h \
	pmi/protocol.h \
	pmi/request.h \
	pmi/store.c pmi/store.h

# The server's half has an accept() of its own, which must stay out of the MPI library.
if HAVE_PMIX
libpmi_la_SOURCES += \
	pmi/pmix/client.c \
	pmi/pmix/library.c pmi/pmix/library.h
liblauncher_la_SOURCES += \
	pmi/pmix/gate.c pmi/pmix/gate.h \
	pmi/pmix/job_data.c pmi/pmix/job_data.h \
	pmi/pmix/server.c \
	pmi/pmix/upcalls.c pmi/pmix/upcalls.h \
	pmi/pmix/values.c pmi/pmix/values.h
else
libpmi_la_SOURCES += \
	pmi/pmix/absent.c
endif
liblauncher_la_SOURCES += \
	pmi/pmix/server.h
