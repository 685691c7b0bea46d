# The simulator and the suites that run on it, which Makefile.am includes.
check_PROGRAMS += tests/sim/sim
tests_sim_sim_SOURCES = \
	tests/sim/outboxes.c \
	tests/sim/collectives.c \
	tests/sim/comms.c \
	tests/sim/engine.c \
	tests/sim/main.c \
	tests/sim/network.c tests/sim/network.h \
	tests/sim/scheduler.c tests/sim/scheduler.h \
	tests/sim/sim.c tests/sim/sim.h \
	tests/sim/suites.h \
	tests/sim/trial.c tests/sim/trial.h \
	tests/sim/trial_cost.c
tests_sim_sim_LDADD = libmpi_internal.la libtransport.la libpmi.la libcommon.la -lcmocka \
	$(UCONTEXT_LIBS)
tests_sim_sim_LDFLAGS = -Wl,--wrap=clock_gettime,--wrap=malloc,--wrap=memcpy,--wrap=sched_yield
