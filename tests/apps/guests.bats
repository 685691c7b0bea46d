#!/usr/bin/env bats
# Other MPIs' programs that take too long, or too large a download, for the quick tests.
# shellcheck disable=SC2154
load ../helpers
load ../guests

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
    mpicc.mpich -c "$SOURCE/tests/mpi/guest.c"
    cc guest.o "$home/lib/libmpi.so.12" "-Wl,-rpath,$home/lib" -o guest
    export I_MPI_ROOT=$home FI_PROVIDER_PATH=$home/lib FI_PROVIDER=tcp
    guest_runs_here ./guest -genv I_MPI_FABRICS shm
    guest_runs_across ./guest
}

@test "the PMIx tests pass with libpmix 5 and 6 as the server" {
    for home in ompi5 pmix6; do
        need_conda $home
        MUSTER_PMIX_LIBRARY=$CONDA/$home/lib/libpmix.so.2 LIMIT=900 limited bats \
            "$SOURCE/tests/pmix.bats" "$SOURCE/tests/guests.bats" --filter 'PMIx|libpmix|^Open MPI'
    done
}
