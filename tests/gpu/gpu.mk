# Tests on a real GPU, which Makefile.am includes. `make check-gpu ROWS=paths` runs some groups.
GPU_SUITES = tests/mpi/collective_model tests/mpi/collectives tests/mpi/datatypes \
	tests/mpi/matching tests/mpi/p2p tests/mpi/type_maps

.PHONY: check-gpu clean-gpu gpu-kit
gpu-kit: all clean-gpu
	@$(MAKE) -s stage/stamp $(GPU_SUITES)
	$(AM_V_GEN)BUILD='$(abs_builddir)' STAGE='$(STAGE)' TEST_CFLAGS='$(CFLAGS) $(WERROR_CFLAGS)' \
		$(srcdir)/tests/gpu/pack gpu-kit gpu-doubles

check-gpu: gpu-kit
	@gpu-kit/run $(ROWS)

clean-local: clean-gpu
clean-gpu:
	@rm -rf gpu-kit gpu-doubles

EXTRA_DIST += tests/gpu
