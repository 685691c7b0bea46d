#!/usr/bin/env bats
# Other MPIs' programs that spawn, connect and use sessions, on their own libraries.
# shellcheck disable=SC2154
load ../helpers
load python

WHEEL=$BUILD/mpi4py-suite-wheel
OMPI5=$CONDA/ompi5
# The lab's hosts share a kernel, so UCX would use shared memory between them.
OB1=(--mca pml ob1 --mca btl "self,vader,tcp" --mca mpi_yield_when_idle 1)
UCX=(-genv UCX_TLS "tcp,self" -genv UCX_LOG_LEVEL error) # MPICH leaks a request in each spawn.
LAYOUTS=(head:2 "n1,n2")

setup_file() {
    venv_with_wheel "$WHEEL" "$APPS/mpi4py-requirements.txt"
    lab_up 3
}

teardown_file() { lab_down; }

# build MPICC NAME
build() {
    MPICH_CC=cc OMPI_CC=cc "$1" "$SOURCE/tests/mpi/other_$2.c" -o program
}

# spawning_works OPTION... - runs the cases of ./program, on one host and across hosts.
spawning_works() {
    local hosts case
    for hosts in "${LAYOUTS[@]}"; do
        for case in merge nested repeated siblings; do
            run lab_mpirun -H "$hosts" "$@" ./program $case
            expect 0 "$case passed on 2 ranks"
        done
        run lab_mpirun -H "$hosts" "$@" ./program child_aborts
        output=${lines[-1]}
        expect 7 "mpirun: spawned job *: rank 0 on * ${ABORTED:-aborted the job with code} 7"
    done
    run lab_mpirun -H n1:3,n2,n3 -n 2 -x CHILD_HOST=n3 "$@" ./program multiple
    expect_sorted 0 "child 0 of 3, program 0, \"a b\", on n1 in $PWD" \
        "child "{1,2}" of 3, program 1, \"\$c\", on n3 in /usr" "multiple passed on 2 ranks"
    run lab_mpirun -n 1 "$@" ./program missing
    expect_sorted 0 "missing passed on 1 ranks" \
        "mpirun: cannot spawn for rank 0: cannot start /no/program on *: No such file or directory"
    eventually lab_is_idle n1 n2 n3
}

foreign_port_is_refused() {
    run lab_mpirun -n 1 "${OB1[@]}" ./program foreign_port
    output=$(grep '^mpirun\|passed' <<<"$output") # Open MPI may print a line too.
    expect_sorted 0 "foreign_port passed on 1 ranks" \
        "mpirun: warning: a rank asked PMIx to connect to a port of another launcher's job, *"
}

# pool_works LIBRARY PYTHON OPTION...
pool_works() {
    local hosts
    cat >pool.py <<'END'
from mpi4py import MPI
from mpi4py.futures import MPIPoolExecutor
if __name__ == "__main__":
    for _ in range(2):
        with MPIPoolExecutor(3) as pool:
            print(MPI.get_vendor()[0], sum(pool.map(abs, range(-10, 0))))
END
    for hosts in head:4 n1:2,n2:2; do
        run lab_mpirun -H $hosts -n 1 "${@:3}" "$2" pool.py
        expect 0 "$1 55" "$1 55"
    done
}

@test "Open MPI 5's programs spawn and connect" {
    need_conda ompi5
    build "$OMPI5/bin/mpicc" spawn
    spawning_works "${OB1[@]}"
    foreign_port_is_refused
    run lab_mpirun -H n1,n2 ./program merge
    expect 0 "merge passed on 2 ranks"
}

@test "Open MPI 4's programs spawn and connect" {
    need_peers
    build mpicc.openmpi spawn
    spawning_works "${OB1[@]}"
    foreign_port_is_refused
    run lab_mpirun -H n1,n2 ./program merge
    expect 0 "merge passed on 2 ranks"
}

@test "Open MPI 5 spawns 100 times in a row" {
    need_conda ompi5
    build "$OMPI5/bin/mpicc" spawn
    LIMIT=900 run lab_mpirun -n 1 -x EFFORT=10 "${OB1[@]}" ./program repeated
    expect 0 "repeated passed on 1 ranks"
}

@test "Open MPI 5's sessions work across hosts, with libpmix 5 and 6" {
    need_conda ompi5
    need_conda pmix6
    build "$OMPI5/bin/mpicc" sessions
    for lib in {ompi5,pmix6}/lib/libpmix.so.2; do
        run lab_mpirun -H n1:2,n2:2,n3 -x "LD_PRELOAD=$CONDA/$lib" "${OB1[@]}" ./program
        expect 0 "sessions work on 5 ranks"
    done
}

@test "Open MPI 5 spawns with libpmix 6" {
    need_conda ompi5
    need_conda pmix6
    build "$OMPI5/bin/mpicc" spawn
    run lab_mpirun -H n1,n2 -x "LD_PRELOAD=$CONDA/pmix6/lib/libpmix.so.2" "${OB1[@]}" ./program siblings
    expect 0 "siblings passed on 2 ranks"
}

@test "MPIPoolExecutor works on conda-forge's Open MPI 5" {
    need_conda ompi5
    pool_works "Open MPI" "$WHEEL/bin/python" -x "MPI4PY_LIBMPI=$OMPI5/lib/libmpi.so.40"
}

@test "MPIPoolExecutor works on Debian's Open MPI 4" {
    need_peers
    pool_works "Open MPI" /usr/bin/python3
}

@test "MPICH 5's programs spawn and connect" {
    need_conda mpich5
    export LD_LIBRARY_PATH=$MPICH5/lib
    build "$MPICH5/bin/mpicc" spawn
    ABORTED="exited with status" spawning_works "${UCX[@]}" # MPI_Abort in a job of one rank
}

@test "MPIPoolExecutor works on conda-forge's MPICH 5" {
    need_conda mpich5
    pool_works MPICH "$WHEEL/bin/python" -x "MPI4PY_LIBMPI=$MPICH5/lib/libmpi.so.12" "${UCX[@]}"
}

@test "a child that uses another library than its parent is refused" {
    need_peers
    mpicc.openmpi "$SOURCE/tests/mpi/spawner.c" -o theirs
    run lab_mpirun -n 1 "$PROGRAMS/spawner" run 1 ./theirs
    expect_sorted 0 "mpirun: cannot spawn for rank 0: the new ranks use another MPI library *" "spawn failed: *"
    run lab_mpirun -n 1 --library muster "$PROGRAMS/spawner" run 1 ./theirs
    expect 0
}
