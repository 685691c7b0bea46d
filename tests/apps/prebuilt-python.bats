#!/usr/bin/env bats
# Python packages from PyPI and conda-forge that find or identify their MPI, on Muster's library.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load ../helpers
load prebuilt
load python

WHEEL=$BUILD/mpi-pytest
HOROVOD=$BUILD/horovod-conda # shared with horovod.bats
TRAIN=("$HOROVOD/bin/python" "$SOURCE/examples/horovod_resnet.py" --steps 3)

setup_file() {
    venv_with_wheel "$WHEEL" "$INPUTS/requirements.txt"
    if "$LAB" check >/dev/null && type micromamba &>/dev/null; then
        conda_horovod "$HOROVOD"
    fi
    lab_up 2
}

teardown_file() { lab_down; }

# wheel_finds FRONT NAME [PYTHON] - mpi4py's finder picks the module for that front's ABI.
wheel_finds() {
    local lib
    lib=$(realpath "$STAGE/lib")
    run lab_mpirun --library muster -H n1,n2 "${3:-$WHEEL/bin/python}" -c '
import re
from mpi4py import MPI
mapped = re.findall(r"/.*/lib(?:mpi|muster_[mo]).*", open("/proc/self/maps").read())
mapped = MPI.COMM_WORLD.reduce(mapped)
if mapped:
    print(MPI.__file__, MPI.Get_library_version(), MPI.get_vendor(), *sorted({*mapped}), sep="\n")'
    # mpi4py knows vendors by the first word, and so applies no other MPI's workarounds.
    expect 0 "*/MPI.$1.*.so" "Muster [0-9]*$2*" "('unknown', (0, 0, 0))" \
        "$lib/libmpi_abi.so.1*" "$lib/muster/libmuster_$1.so"
}

@test "mpi4py's finder gets the front for the system's Open MPI" {
    need_peers
    wheel_finds openmpi "Open MPI"
}

@test "mpi4py's finder gets the front that MPI4PY_LIBMPI names" {
    MPI4PY_LIBMPI=libmpi.so.12 wheel_finds mpich MPICH
    MPI4PY_LIBMPI=libmpi.so.40 wheel_finds openmpi "Open MPI"
}

@test "mpi4py's finder gets the front for an MPICH that it is given by path" {
    need_conda mpich5
    MPI4PY_LIBMPI=$MPICH5/lib/libmpi.so.12 wheel_finds mpich MPICH
}

@test "mpi4py's finder gets the front for an MPICH in its virtual environment" {
    need_conda mpich5
    cp -a "$WHEEL" venv
    cp -a "$MPICH5"/lib/libmpi.so* venv/lib
    wheel_finds mpich MPICH "$PWD/venv/bin/python"
}

@test "Debian's mpi4py is told Muster's name first, and then the ABI" {
    run mpirun --library muster -n 1 /usr/bin/python3 -c 'from mpi4py import MPI
print(MPI.Get_library_version().rstrip("\0"))'
    expect 0 "Muster [0-9]*Open MPI*"
}

# pytest_passes COUNT COMMAND... - that many copies of pytest, started by the command, pass the test.
pytest_passes() {
    cp "$INPUTS/forking_pytest.py" .
    run "${@:2}" "$WHEEL/bin/pytest" -q --color=no -p no:cacheprovider forking_pytest.py
    [[ $status == 0 && $(grep -c '^1 passed in' <<<"$output") == "$1" ]]
}

@test "mpi-pytest recognises each front, and starts ranks on it" {
    MPI4PY_LIBMPI=libmpi.so.12 pytest_passes 1 lab_mpirun --library muster -n 1
    MPI4PY_LIBMPI=libmpi.so.40 pytest_passes 1 lab_mpirun --library muster -n 1
}

@test "mpi-pytest starts ranks on our library when MUSTER_LIBRARY says so" {
    need_peers
    MUSTER_LIBRARY=muster pytest_passes 1 limited "$LAB" run
}

@test "mpi-pytest runs inside a job across hosts" {
    MPI4PY_LIBMPI=libmpi.so.12 pytest_passes 3 lab_mpirun --library muster -H n1:2,n2
    MPI4PY_LIBMPI=libmpi.so.40 pytest_passes 3 lab_mpirun --library muster -H n1:2,n2
}

need_horovod() {
    [[ -e $HOROVOD/pins ]] || lacks conda "the prebuilt Horovod needs micromamba"
}

# in_horovod COMMAND... - ours comes before the environment's mpirun, and the cache goes in this folder.
in_horovod() {
    LIMIT=600 limited "$LAB" run env "PATH=$STAGE/bin:$HOROVOD/bin:/usr/bin" "HOME=$PWD" "$@"
}

# A sum of two numbers has only one result, so two ranks must get the very same weights.
weights() {
    grep -oP 'rank \d of 2 on \S+ data \w+ weights \w+ -> \w+' out | cut -d' ' -f2,7- | sort
}

@test "Horovod trains to the same weights as on its own MPICH" {
    need_horovod
    in_horovod "$HOROVOD/bin/mpiexec" -n 2 "${TRAIN[@]}" >out
    weights >own
    [[ $(wc -l <own) == 2 ]]
    for hosts in head:2 n1,n2; do
        forget_loads
        in_horovod mpirun --library muster -H "$hosts" "${RECORD_LOADS[@]}" "${TRAIN[@]}" >out
        expect_front mpich 2
        weights | diff own -
    done
    MUSTER_LIBRARY=muster in_horovod horovodrun -np 2 -H n1:1,n2:1 "${TRAIN[@]}" >out
    [[ $(grep -cF "library $(realpath "$STAGE/lib/libmpi_abi.so.1")" out) == 2 ]]
    weights | diff own -
    eventually lab_is_idle n1 n2
}

@test "horovodrun --check-build finds MPI on our library" {
    need_horovod
    forget_loads
    in_horovod mpirun --library muster -n 1 "${RECORD_LOADS[@]}" horovodrun --check-build >out
    [[ $(grep -cF '[X] MPI' out) == 2 ]] # as a controller, and for tensor operations
    loaded_libraries | grep libmuster_mpich
    run -1 grep -F "$(realpath "$HOROVOD")" <(loaded_libraries)
}

@test "a hang in Horovod gets our report" {
    need_horovod
    start_job "$LAB" run "$STAGE/bin/mpirun" --library muster -H n1,n2 "$HOROVOD/bin/python" -c '
import os, signal, horovod.tensorflow as hvd
hvd.init()
print("ready", flush=True)
if hvd.rank() == 1:
    os.kill(os.getpid(), signal.SIGSTOP)
hvd.allreduce(1.0)'
    reports_the_wait() { kill -QUIT "$job" && has_lines 1 'rank 0 on n1: waiting in MPI_'; }
    eventually has_lines 2 '^ready'
    eventually reports_the_wait
    eventually has_lines 1 'rank 1 on n2: stopped'
    kill "$job"
    finish_job
}
