#!/usr/bin/env bats
# Jobs on up to 2,000 hosts, and fetched addresses with each transport and with other MPIs.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load ../helpers
load ../doubles
load ../other-mpis
load ../scale
load ../transports

export LIMIT=300

setup_file() {
    build_keys
    lab_up 4
}

teardown_file() { lab_down; }

@test "an MPI job on 2,000 hosts takes mpirun under 64 MiB, and at most twelve times what 200 take" {
    mpicc "$SOURCE/bench/job.c" -o job
    grows_linearly 200 2000 1 ./job ring
    ((memory < 64 << 10))
}

@test "the same holds with 64 ranks' keys on each host" {
    grows_linearly 200 2000 1 "$PUTTER" 64
    ((memory < 64 << 10))
}

@test "a long map of the ranks goes only to hosts that ask for it" {
    grows_linearly 100 1000 1,2 true
    mpicc "$SOURCE/tests/mpi/other_mpi.c" -o program
    on_many 120 1,2 sh -c './program describe && ./program describe'
    output=$(grep -o '. here' <<<"$output" | sort | uniq -c | xargs)
    expect 0 "120 1 here 240 2 here"
}

@test "PMIx's data reaches every host from one copy in mpirun" {
    # shellcheck disable=SC2046
    cc -D_GNU_SOURCE "$SOURCE/tests/pmix/client.c" $(pkg-config --cflags --libs pmix) -o client
    on_many 120 1,2 ./client exchange
    expect 0
    on_many 12 1 ./client big # 18 MB for each host
    ((bytes > 200000000 && memory < 64 << 10))
}

@test "each fabric works on addresses that are fetched, and a fetch stalls nothing" {
    for name in ofi-rxm ofi-rxd efa-double ucx; do
        use_transport "$name"
        fetches_without_stalling "${OVER[@]}"
        for program in p2p collectives windows; do
            MUSTER_FENCE_DATA_LIMIT=0 passes n1:2,n2,n3,n4 "$program"
        done
    done
}

@test "a peer that has left or finalized is blamed, though its address was never fetched" {
    export MUSTER_FENCE_DATA_LIMIT=0
    mpicc "$SOURCE/tests/mpi/other_mpi.c" -o program
    other_mpi_failures_are_blamed lab_mpirun n2 ./program -H n1,n2
    for name in receive send; do
        run lab_mpirun -H n1,n2 "$PROGRAMS/scenario" ${name}_with_finalized_peer
        expect 16 "mpirun: rank 1 on n2 called MPI_Finalize while rank 0 on n1 was waiting in *"
    done
}

@test "MPICH's programs run on keys that are fetched" {
    need_peers
    need_conda mpich5
    export MUSTER_FENCE_DATA_LIMIT=0 MPICH_CC=cc
    mpicc.mpich "$SOURCE/tests/mpi/other_mpi.c" -o program
    other_mpi_runs_across ./program
    "$MPICH5/bin/mpicc" "-Wl,-rpath,$MPICH5/lib" "$SOURCE/tests/mpi/other_mpi.c" -o program
    other_mpi_runs_across ./program -x UCX_TLS=tcp,self
}
