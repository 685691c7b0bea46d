# The libFuzzer targets, which Makefile.am includes. They are built under fuzz/, by clang.
FUZZ_CC = clang
FUZZ_TARGETS = connect_back control datatype diagnosis hostfile options pmi1 pod_line port_name \
	scheduler stacks tcp
FUZZ_SECONDS = 180
FUZZ_RUNS = 4000
FUZZ_CFLAGS = -DCHECK_ASSERTIONS -O0 -gline-tables-only
FUZZ_SANITIZE = -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all

# A target takes from the archive only what it needs and does not define itself.
FUZZED = $(filter-out launcher/agent/% pmi/pmix/% transport/shm/% transport/ofi/% \
	transport/ucx/%,$(filter %.c, \
	$(libcommon_la_SOURCES) $(libpmi_la_SOURCES) $(libtransport_la_SOURCES) \
	$(liblauncher_la_SOURCES))) mpi/datatype/data.c mpi/engine/match.c mpi/engine/protocol.c \
	mpi/engine/credit.c mpi/engine/engine.c mpi/engine/finalize_query.c mpi/engine/p2p_request.c \
	mpi/engine/peer.c mpi/engine/rendezvous.c mpi/engine/transport_set.c mpi/engine/unexpected.c \
	mpi/datatype/data_gpu.c mpi/engine/gpu_transfer.c mpi/datatype/gpu_pipeline.c \
	mpi/dynamic/port_name.c mpi/engine/foreign.c mpi/datatype/plan_execute.c mpi/core/profile.c
# These are linked only into the target `datatype`, since `tcp` has stand-ins for them.
FUZZED_DATATYPES = $(filter mpi/core/%.c,$(libmpi_internal_la_SOURCES)) mpi/datatype/datatype.c \
	mpi/datatype/flattened_type.c mpi/datatype/predefined.c mpi/datatype/type_builder.c \
	mpi/datatype/type_contents.c mpi/datatype/plan_compile.c
FUZZ_STAND_INS = access buffer_read_file message_fatal setenv
FUZZ_PROGRAM_PATHS = $(FUZZ_TARGETS:%=fuzz/bin/%)

fuzz/objects/%.o: $(srcdir)/%.c | $(srcdir)/mpi/include/mpi_functions.h
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(FUZZ_CC) -std=gnu11 -I. -I$(srcdir) $(AM_CPPFLAGS) \
		$(FUZZ_CFLAGS) $(FUZZ_SANITIZE) -MMD -MP -c $< -o $@

# Tracing each step of its edit distances would take most of the time.
fuzz/objects/launcher/job/help.o: FUZZ_SANITIZE += -fno-sanitize-coverage=trace-cmp

fuzz/fuzzed.a: $(FUZZED:%.c=fuzz/objects/%.o)
fuzz/fuzzed.a fuzz/datatypes.a:
	$(AM_V_GEN)rm -f $@ && $(AR) crs $@ $^

$(FUZZ_PROGRAM_PATHS): fuzz/bin/%: fuzz/objects/tests/fuzz/%.o fuzz/objects/tests/fuzz/fuzz.o \
	fuzz/fuzzed.a
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(FUZZ_CC) $(FUZZ_CFLAGS) $(FUZZ_SANITIZE) $^ fuzz/fuzzed.a -o $@ \
		$(FUZZ_STAND_INS:%=-Wl,--wrap=%) $(EV_LIBS) $(SODIUM_LIBS) $(LIBS)

fuzz/datatypes.a: $(FUZZED_DATATYPES:%.c=fuzz/objects/%.o)
fuzz/bin/datatype: fuzz/datatypes.a

-include $(wildcard $(patsubst %.c,fuzz/objects/%.d,$(FUZZED) $(FUZZED_DATATYPES)) \
	fuzz/objects/tests/fuzz/*.d)

RUN_FUZZERS = $(PYTHON) -B $(srcdir)/tests/fuzz/seeds.py fuzz/seeds && $(srcdir)/tests/fuzz/run

.PHONY: check-fuzz clean-fuzz fuzz
fuzz: $(FUZZ_PROGRAM_PATHS)
	@$(RUN_FUZZERS) seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)

check-fuzz: $(FUZZ_PROGRAM_PATHS)
	@$(RUN_FUZZERS) runs $(FUZZ_RUNS) $(FUZZ_TARGETS)

clean-local: clean-fuzz
clean-fuzz:
	rm -rf fuzz

EXTRA_DIST += tests/fuzz
