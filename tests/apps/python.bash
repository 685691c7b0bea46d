# Python environments, each in a folder of its own under $BUILD.
# shellcheck disable=SC2154,SC2034

APPS=$SOURCE/tests/apps
MPI4PY_VERSION=4.1.2
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# make_once FOLDER PINS COMMAND... - fills the folder, unless that was done with the same pins.
make_once() {
    local folder=$1 pins=$2
    shift 2
    [[ -e $folder/pins && $(<"$folder/pins") == "$pins" ]] && return
    rm -rf "$folder"
    "$@"
    echo "$pins" >"$folder/pins"
}

# pip_in FOLDER ARGUMENT...
pip_in() {
    timeout 1800 "$1/bin/python" -m pip "${@:2}" 3>&-
}

# What is built on Muster is built again when this changes.
interface_digest() {
    cat "$STAGE"/include/*.h "$STAGE/bin/mpicc" | cksum | cut -d' ' -f1
}

# venv_on_muster FOLDER REQUIREMENTS - those packages, and mpi4py built by our mpicc.
venv_on_muster() {
    make_once "$1" "$MPI4PY_VERSION $(interface_digest) $(<"$2")" build_venv_on_muster "$@"
}

# The cache is this build's own, so mpi4py is compiled once, and never comes from another MPI.
build_venv_on_muster() {
    local tools=$APPS/mpi4py-requirements.txt
    python3 -m venv "$1"
    PIP_CONSTRAINT=$tools PIP_BUILD_CONSTRAINT=$tools PIP_CACHE_DIR=$BUILD/pip-cache/$(interface_digest) \
        CFLAGS='-O0 -g0' pip_in "$1" install --no-binary=mpi4py "mpi4py==$MPI4PY_VERSION"
    pip_in "$1" install --no-cache-dir -r "$2" # If this came first, it might bring mpi4py's wheel.
}

# conda_torch FOLDER - PyTorch for CPUs. PyPI's wheel would bring gigabytes of CUDA with it.
conda_torch() {
    local pins=(python=3.13 pytorch-cpu=2.14.1 numpy=2.5.4)
    make_once "$1" "${pins[*]}" timeout 1800 micromamba create -y -q -p "$1" \
        --override-channels -c conda-forge "${pins[@]}" 3>&-
}

# conda_horovod FOLDER - Horovod as conda-forge built it, with its MPICH.
conda_horovod() {
    make_once "$1" "$(<"$APPS/horovod/conda.txt")" timeout 1800 micromamba create -y -q -p "$1" \
        --override-channels -c conda-forge --file "$APPS/horovod/conda.txt" 3>&-
}

# venv_with_wheel FOLDER REQUIREMENTS - those packages, and mpi4py as PyPI built it for other MPIs.
venv_with_wheel() {
    make_once "$1" "$MPI4PY_VERSION $(<"$2")" build_venv_with_wheel "$@"
}

build_venv_with_wheel() {
    python3 -m venv "$1"
    pip_in "$1" install --only-binary=mpi4py -r "$2" "mpi4py==$MPI4PY_VERSION"
}
