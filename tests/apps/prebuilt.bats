#!/usr/bin/env bats
# Debian's programs, unmodified, give the same results on Muster's library as on their own.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load ../helpers
load prebuilt

SCALAPACK=/usr/lib/$(cc -print-multiarch)/scalapack
DEBIAN_PYTHON=/usr/bin/python3

setup_file() { lab_up 2; }
teardown_file() { lab_down; }

hpcc_results() {
    grep -x Success=1 hpccoutf.txt
    grep -x CommWorldProcs=4 hpccoutf.txt
    grep -E '^(HPL_[ABX]norm.|HPL_RnormI|PTRANS_residual|MPIFFT_maxErr|MPIRandomAccess.*_Errors)=' hpccoutf.txt
    rm hpccoutf.txt
}

@test "HPC Challenge" {
    cp "$INPUTS/hpccinf.txt" .
    agrees openmpi hpcc_results hpcc
}

# The order of a sum may differ between libraries, so the last digits of an energy may too.
espresso_results() {
    grep 'running on *4 processors' out
    grep 'convergence has been achieved' out
    awk '/^!.*total energy/ { printf "%.7f Ry\n", $5 }' out | grep Ry
    rm -r pwscf.*
}

@test "Quantum ESPRESSO, with the plane waves divided among the ranks" {
    agrees openmpi espresso_results pw.x -in "$INPUTS/silicon.in"
}

@test "Quantum ESPRESSO, with two pools of k-points" {
    agrees openmpi espresso_results pw.x -npool 2 -in "$INPUTS/silicon.in"
}

nwchem_results() {
    grep 'nproc *= *4' out
    awk '/Total (SCF|DFT) energy/ { printf "%s %.7f\n", $2, $5; n++ } END { exit n != 2 }' out
    rm water.*
}

# Debian's notes prescribe this variable, without which NWChem gets wrong numbers from MPICH 4.0.
@test "NWChem, with its default windows and with those that MPICH needs" {
    ARMCI_USE_WIN_ALLOCATE=0 agrees mpich nwchem_results nwchem.mpich "$INPUTS/water.nw"
    for hosts in "$HERE" "$ACROSS"; do
        on_muster mpich "$hosts" nwchem.mpich "$INPUTS/water.nw"
        nwchem_results >ours
        diff own ours
    done
}

scalapack_results() {
    grep -E '^ *[1-9][0-9]* tests completed and passed' out
    grep -E '^ *0 tests completed and failed' out
    grep 'tests skipped' out
}

# The summary has a row for each routine: its name, and the tests run, passed, failed and skipped.
pblas_results() {
    awk '$1 == "|" { print; rows++; failed += $5 } END { exit !rows || failed }' out
}

# The test of repeatable sums skips itself unless some sum has varied, which depends on timing.
blacs_results() {
    grep -E 'TESTS;|PASSED' out | grep -v 'REPEATABLE SUM'
    [[ $(grep -c 'TESTS;.* 0 FAILED' out) == 22 && $(grep -c FAILED out) == 22 ]]
    grep 'The final auxiliary test is for BLACS_ABORT' out
}

# One tester for each kind of factorisation, taking the four precisions in turn.
scalapack_agrees() {
    local tests=$SCALAPACK/$1-tests tester
    cp "$tests"/*.dat "$tests"/PBLAS/*.dat .
    for tester in xdlu xzllt xsqr xcinv xdls xzhrd xstrd xcbrd xdgblu xzptllt; do
        agrees "$1" scalapack_results "$tests/$tester"
    done
    for tester in spb1tst zpb2tst dpb3tst; do
        agrees "$1" pblas_results "$tests/PBLAS/$tester"
    done
}

# These testers end by checking that BLACS_ABORT ends the job.
blacs_agrees() {
    local tests=$SCALAPACK/$1-tests/BLACS tester
    cp "$tests"/*.dat .
    export GFORTRAN_UNBUFFERED_PRECONNECTED=y
    for tester in xCbtest xFbtest; do
        JOB_STATUS=255 agrees "$1" blacs_results "$tests/$tester"
    done
}

@test "ScaLAPACK and PBLAS, built for Open MPI" { scalapack_agrees openmpi; }
@test "ScaLAPACK and PBLAS, built for MPICH" { scalapack_agrees mpich; }
@test "the BLACS, built for Open MPI" { blacs_agrees openmpi; }
@test "the BLACS, built for MPICH" { blacs_agrees mpich; }

# Debian's h5py is the serial one outside a job, so this reads the file without any MPI.
hdf5_results() {
    "$DEBIAN_PYTHON" -c 'import h5py, zlib
assert not h5py.get_config().mpi
for name, data in h5py.File("data.h5").items():
    print(name, data.compression, zlib.crc32(data[...]))'
    rm data.h5
}

@test "h5py writes and reads one file from every rank" {
    agrees openmpi hdf5_results "$DEBIAN_PYTHON" "$INPUTS/parallel_hdf5.py"
}

whole_output() { cat out; }

@test "Debian's mpi4py" {
    agrees openmpi whole_output "$DEBIAN_PYTHON" "$INPUTS/exchange.py"
}

# PETSc compares the library's version with the one that it was built for, as it starts.
@test "PETSc accepts the library, and solves a system" {
    local installed=(/usr/lib/petscdir/petsc*/*-real)
    export PETSC_DIR=${installed[0]} PYTHONPATH=${installed[0]}/lib/python3/dist-packages
    agrees openmpi whole_output "$DEBIAN_PYTHON" "$INPUTS/petsc_poisson.py"
    grep -x '[0-9]* iterations, sum 676700.0' out # n (n + 1) (n + 2) / 12
}

# hangs COMMAND... - sets $output to mpirun's report on a job that cannot finish.
hangs() {
    run lab_mpirun --library muster -H "$ACROSS" --timeout 5 "$@"
    output=$(grep '^mpirun: ' <<<"$output")
}

TIME_LIMIT='mpirun: the job was ended at its time limit of 5 s'

# Rank 0 of each solver waits for ever for its input, as it might on a dead file server.
@test "a hang in Quantum ESPRESSO gets our report" {
    mkfifo silicon.in
    hangs pw.x -in silicon.in
    expect 124 "mpirun: rank 0 on n1: running, and not waiting in MPI (pid *)" \
        "mpirun: ranks 1-3: waiting in MPI_Barrier, on a communicator of 4 ranks with id * (pids *)" "$TIME_LIMIT"
}

@test "a hang in ScaLAPACK gets our report" {
    mkfifo LU.dat
    hangs "$SCALAPACK/mpich-tests/xdlu"
    expect 124 "mpirun: rank 0 on n1: running, and not waiting in MPI (pid *)" \
        "mpirun: ranks 1-3: waiting in MPI_Comm_create, on MPI_COMM_WORLD (pids *)" "$TIME_LIMIT"
}

@test "a hang in h5py gets our report" {
    hangs "$DEBIAN_PYTHON" "$INPUTS/parallel_hdf5.py" hang
    expect 124 "mpirun: rank 0 on n1: waiting in MPI_Mprobe to * rank 1, tag 5, on MPI_COMM_WORLD (pid *)" \
        "mpirun: ranks 1-3: waiting in MPI_*, on *" "$TIME_LIMIT"
}
