#!/usr/bin/env bats
# Larger runs of two quick tests: a long stream, and random placements.
# shellcheck disable=SC2154
load ../helpers

export LIMIT=300

setup_file() { lab_up 8; }
teardown_file() { lab_down; }

@test "1 GiB passes through a remote rank's stdin and stdout" {
    expect_a_gibibyte_through "$LAB" run "$STAGE/bin/mpirun" -H n1
}

@test "hundreds of random command lines place ranks as Open MPI 4 does" {
    need_peers
    limited python3 "$SOURCE/tests/open_mpi_maps.py" one-host 200
    limited "$LAB" run python3 "$SOURCE/tests/open_mpi_maps.py" many-hosts 100
}
