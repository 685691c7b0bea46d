#!/usr/bin/env bats
# mpi4py from PyPI, as source and as a wheel, and PyTorch's gloo backend.
# shellcheck disable=SC2154,SC2030,SC2031
load ../helpers
load python

FROM_SOURCE=$BUILD/mpi4py
WHEEL=$BUILD/mpi4py-wheel
TORCH=$BUILD/torch

install_wheel() {
    python3 -m venv "$WHEEL"
    pip_in "$WHEEL" install --only-binary=mpi4py "mpi4py==$MPI4PY_VERSION"
}

setup_file() {
    venv_on_muster "$FROM_SOURCE" "$APPS/mpi4py-requirements.txt"
    make_once "$WHEEL" "$MPI4PY_VERSION" install_wheel
    if type micromamba &>/dev/null; then conda_torch "$TORCH"; fi
    lab_up 2
}

teardown_file() { lab_down; }

need_torch() {
    [[ -e $TORCH/pins ]] || lacks conda "PyTorch comes from conda-forge, which needs micromamba"
}

# runs_on LIBRARY ENVIRONMENT - on one host and across hosts.
runs_on() {
    local program=("$2/bin/python" -c 'from mpi4py import MPI
print(MPI.COMM_WORLD.allreduce(1), MPI.Get_library_version().split()[0])')
    run mpirun -n 2 "${program[@]}"
    expect 0 "2 $1" "2 $1"
    run lab_mpirun -H n1:2,n2 "${program[@]}"
    expect 0 "3 $1" "3 $1" "3 $1"
}

@test "mpi4py from source runs on our library, with mpirun and without" {
    runs_on Muster "$FROM_SOURCE"
    run limited "$FROM_SOURCE/bin/python" -m mpi4py.bench helloworld
    expect 0 "Hello, World! I am process 0 of 1 on *."
}

@test "mpi4py's wheel runs on the system's Open MPI" {
    need_peers
    runs_on Open "$WHEEL"
}

@test "mpi4py's wheel runs on Debian's MPICH, given the name that it expects" {
    need_peers
    ln -s "$(cc -print-file-name=libmpich.so.12)" libmpi.so.12
    LD_LIBRARY_PATH=$PWD MPI4PY_LIBMPI=libmpi.so.12 runs_on MPICH "$WHEEL"
}

@test "mpi4py's wheel runs on the MPICH 5 that MPI4PY_LIBMPI names" {
    need_conda mpich5
    MPI4PY_LIBMPI=$MPICH5/lib/libmpi.so.12 runs_on MPICH "$WHEEL"
}

@test "MPI4PY_LIBMPI leads the wheel past our library on LD_LIBRARY_PATH" {
    need_peers
    LD_LIBRARY_PATH=$STAGE/lib MPI4PY_LIBMPI=libmpi.so.40 runs_on Open "$WHEEL"
}

@test "MPI4PY_LIBMPI leads the wheel past our library in its virtual environment" {
    need_peers
    cp -a "$WHEEL" venv
    cp -a "$STAGE/." venv
    MPI4PY_LIBMPI=libmpi.so.40 runs_on Open "$PWD/venv"
}

@test "make install into a virtual environment makes the wheel use our library" {
    local venv=$PWD/root${STAGE#"$BUILD/stage"}
    mkdir -p "${venv%/*}"
    cp -a "$WHEEL" "$venv"
    find root ! -type d ! -name '*.pyc' | sort >before
    for _ in first again; do
        make -s -C "$BUILD" install DESTDIR="$PWD/root"
    done
    runs_on Muster "$venv"
    # shellcheck disable=SC2086
    cc $TEST_CFLAGS "$SOURCE/examples/hello_mpi.c" -o hello "-I$venv/include" "-L$venv/lib" -lmpi
    readelf -d hello | grep -F '[libmpi_abi.so.1]'
    make -s -C "$BUILD" uninstall DESTDIR="$PWD/root"
    find root ! -type d ! -name '*.pyc' | sort | diff before -
}

# PyTorch warns on stderr that the lab has no DNS.
@test "PyTorch's gloo starts with --torch-env on one host" {
    need_torch
    LIMIT=180 run --separate-stderr lab_mpirun -n 2 --torch-env "$TORCH/bin/python" "$APPS/torch_gloo.py"
    expect_sorted 0 "rank "{"0 of 2, local rank 0","1 of 2, local rank 1"}": gradient 1.0"
}

@test "PyTorch's gloo starts with --torch-env across hosts" {
    need_torch
    LIMIT=180 run --separate-stderr lab_mpirun -H n1:2,n2 --torch-env "$TORCH/bin/python" "$APPS/torch_gloo.py"
    expect_sorted 0 "rank "{"0 of 3, local rank 0","1 of 3, local rank 1","2 of 3, local rank 0"}": gradient 2.0"
}
