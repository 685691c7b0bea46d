#!/usr/bin/env bats
# Other MPIs' programs that take too long, or too large a download, for the quick tests.
# shellcheck disable=SC2154
load ../helpers
load ../other-mpis

setup_file() { lab_up 2; }
teardown_file() { lab_down; }

@test "Debian's HPC Challenge succeeds, on one host and across hosts" {
    cp /usr/share/doc/hpcc/examples/_hpccinf.txt hpccinf.txt
    for hosts in head:4 n1:2,n2:2; do
        LIMIT=600 lab_mpirun -H $hosts --mca pml ob1 -x OMP_NUM_THREADS=1 hpcc
        grep -x Success=1 hpccoutf.txt
        grep -x CommWorldProcs=4 hpccoutf.txt
        rm hpccoutf.txt
    done
}

# The runtime package has no headers, but it has MPICH's ABI.
@test "Intel MPI's programs run on one host and across hosts" {
    need_conda impi
    local home=$CONDA/impi
    mpicc.mpich -c "$SOURCE/tests/mpi/other_mpi.c"
    cc other_mpi.o "$home/lib/libmpi.so.12" "-Wl,-rpath,$home/lib" -o program
    export I_MPI_ROOT=$home FI_PROVIDER_PATH=$home/lib FI_PROVIDER=tcp
    other_mpi_runs_here ./program -genv I_MPI_FABRICS shm
    other_mpi_runs_across ./program
}

# passes_with ENVIRONMENT FILTER - runs those quick tests with that environment's libpmix serving.
passes_with() {
    need_conda "$1"
    MUSTER_PMIX_LIBRARY=$CONDA/$1/lib/libpmix.so.2 timeout --kill-after=5 900 bats \
        "$SOURCE/tests/pmix.bats" "$SOURCE/tests/other-mpis.bats" --filter "$2" 3>&-
}

@test "the PMIx tests pass with libpmix 5 as the server" {
    passes_with ompi5 'PMIx|libpmix|^Open MPI'
}

# It prints a harmless error for each client of version 4, which the quick tests would not accept.
@test "the PMIx tests pass with libpmix 6 as the server" {
    local lib=$CONDA/pmix6/lib
    CLIENT_LIBS="$lib/libpmix.so.2 -Wl,-rpath,$lib" passes_with pmix6 'PMIx|libpmix|^Open MPI 5'
    mpicc.openmpi "$SOURCE/tests/mpi/other_mpi.c" -o program
    MUSTER_PMIX_LIBRARY=$lib/libpmix.so.2 run lab_mpirun -H n1:2,n2 --mca pml ob1 ./program names
    output=$(grep -v PMIX_ERR_UNPACK_READ_PAST_END_OF_BUFFER <<<"$output")
    expect 0 "1 cases passed on 3 ranks"
}
