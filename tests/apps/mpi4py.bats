#!/usr/bin/env bats
# mpi4py's own test suite, with mpi4py built from its source package by our mpicc, and with its
# wheel through each front.
# shellcheck disable=SC2154
load ../helpers
load ../transports
load prebuilt
load python

PYTHON=$BUILD/mpi4py/bin/python
WHEEL=$BUILD/mpi4py-suite-wheel
SUITE=$BUILD/mpi4py-suite

fetch_suite() {
    pip_in "$BUILD/mpi4py" download --no-cache-dir --no-binary :all: --no-deps --no-build-isolation \
        --dest "$SUITE" "mpi4py==$MPI4PY_VERSION"
    tar -C "$SUITE" --strip-components=1 -xf "$SUITE/mpi4py-$MPI4PY_VERSION.tar.gz"
}

setup_file() {
    venv_on_muster "$BUILD/mpi4py" "$APPS/mpi4py-requirements.txt"
    venv_with_wheel "$WHEEL" "$APPS/mpi4py-requirements.txt"
    make_once "$SUITE" "$MPI4PY_VERSION" fetch_suite
    lab_up 2
}

teardown_file() { lab_down; }

# suite_passes RANKS COMMAND... - test_ulfm is left out, since it needs fault tolerance.
# A caller may leave out the tests $LEFT_OUT too, and then says in $TESTS how many remain.
suite_passes() {
    local ranks=$1 log
    shift
    LIMIT=3600 "$@" --output-filename logs:nocopy "$PYTHON" "$SUITE/test/main.py" \
        --no-builddir -v -e test_ulfm ${LEFT_OUT:+-x "$LEFT_OUT"} 2>console ||
        { cat console; grep -h -A20 '^ERROR\|^FAIL' logs/1/*/stderr; return 1; }
    run -1 grep deadlock console
    for ((rank = 0; rank < ranks; rank++)); do
        log=logs/1/rank.$rank/stderr
        grep "^Ran ${TESTS:-2103} tests" "$log"
        grep '^OK' "$log"
        grep -o 'skipped .*' "$log" | sort | uniq -c | tee skips
        # Only for want of a GPU library, or for the number of ranks.
        run -1 grep -v "'cupy'\|'numba'\|'comm.size==1'\|'mpi-world-size<2'\|'mpi-world-size>1'" skips
    done
    grep -h '^Ran\|^OK' logs/1/rank.0/stderr | xargs echo '#' >&3
}

@test "mpi4py's suite passes on 1 rank" { suite_passes 1 mpirun -n 1; }
@test "mpi4py's suite passes on 2 ranks of one host" { suite_passes 2 mpirun -n 2; }
@test "mpi4py's suite passes on 3 ranks of one host" { suite_passes 3 mpirun -n 3; }
@test "mpi4py's suite passes on 5 ranks of one host" { suite_passes 5 mpirun -n 5; }
@test "mpi4py's suite passes on 2 ranks across hosts" { suite_passes 2 lab_mpirun -H n1,n2; }
@test "mpi4py's suite passes on 3 ranks across hosts" { suite_passes 3 lab_mpirun -H n1:2,n2; }

@test "mpi4py's suite passes on 5 ranks across hosts" {
    suite_passes 5 lab_mpirun -H n1:3,n2:2 --map-by node
}

# Forcing a fabric rules out TCP, which a spawned job on another host needs.
@test "mpi4py's suite passes over libfabric" {
    use_transport ofi-rxm
    LEFT_OUT=TestSpawn TESTS=2059 suite_passes 2 lab_mpirun -H n1,n2 "${OVER[@]}"
}

@test "mpi4py's suite passes over UCX" {
    use_transport ucx
    LEFT_OUT=TestSpawn TESTS=2059 suite_passes 2 lab_mpirun -H n1,n2 "${OVER[@]}"
}

# wheel_passes FRONT RANKS COMMAND... - the wheel has a module for each ABI, and goes by the library.
wheel_passes() {
    local PYTHON=$WHEEL/bin/python job=("${@:3}" --library muster) LEFT_OUT TESTS
    if [[ $1 == mpich ]]; then
        job+=(-x MPI4PY_LIBMPI=libmpi.so.12)
        # The wheel was built without MPICH 5's new datatypes, so this fails on MPICH 5 too.
        LEFT_OUT=TestMPIABI.testGetFortranInfo TESTS=2102
    else
        job+=(-x MPI4PY_LIBMPI=libmpi.so.40)
        # Open MPI's ABI has no value for MPI_COMM_TYPE_RESOURCE_GUIDED.
        LEFT_OUT=testSplitTypeResourceGuided TESTS=2099
    fi
    forget_loads
    "${job[@]}" "${RECORD_LOADS[@]}" "$PYTHON" -c 'from mpi4py import MPI'
    expect_front "$1" "$2"
    suite_passes "$2" "${job[@]}"
}

@test "the wheel passes with MPICH's ABI on 1 rank" { wheel_passes mpich 1 mpirun -n 1; }
@test "the wheel passes with MPICH's ABI on 2 ranks of one host" { wheel_passes mpich 2 mpirun -n 2; }
@test "the wheel passes with MPICH's ABI on 5 ranks of one host" { wheel_passes mpich 5 mpirun -n 5; }

@test "the wheel passes with MPICH's ABI on 3 ranks across hosts" {
    wheel_passes mpich 3 lab_mpirun -H n1:2,n2
}

@test "the wheel passes with Open MPI's ABI on 1 rank" { wheel_passes openmpi 1 mpirun -n 1; }
@test "the wheel passes with Open MPI's ABI on 2 ranks of one host" { wheel_passes openmpi 2 mpirun -n 2; }
@test "the wheel passes with Open MPI's ABI on 5 ranks of one host" { wheel_passes openmpi 5 mpirun -n 5; }

@test "the wheel passes with Open MPI's ABI on 3 ranks across hosts" {
    wheel_passes openmpi 3 lab_mpirun -H n1:2,n2
}
