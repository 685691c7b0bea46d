#!/usr/bin/env bats
# Frameworks start across hosts in the ways that their own manuals give for mpirun.
# They run only in the lab, since some of them look for cloud services.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load ../helpers
load python

SCRIPTS=$APPS/frameworks
TORCH=$BUILD/torch                 # shared with python.bats
FRAMEWORKS=$BUILD/frameworks       # PyTorch's users and JAX, with no mpi4py
WHEEL=$BUILD/frameworks-mpi4py     # mpi4py's wheel, for their PYTHONPATH
ON_MUSTER=$BUILD/frameworks-on-mpi # mpi4py from source, and the packages that need it
PYTHON=$FRAMEWORKS/bin/python
WITH_MPI4PY=("PYTHONPATH=$WHEEL" MUSTER_LIBRARY=muster)
OLD_IDENTITY=(RANK=0 WORLD_SIZE=1 LOCAL_RANK=0 NODE_RANK=0 GROUP_RANK=0 TORCHELASTIC_RUN_ID=old
    TORCHELASTIC_USE_AGENT_STORE=True)

install_frameworks() {
    "$TORCH/bin/python" -m venv --system-site-packages "$FRAMEWORKS"
    pip_in "$FRAMEWORKS" install -r "$SCRIPTS/torch-requirements.txt"
}

setup_file() {
    if "$LAB" check >/dev/null; then
        venv_on_muster "$ON_MUSTER" "$SCRIPTS/mpi4py-requirements.txt"
    fi
    if "$LAB" check >/dev/null && type micromamba &>/dev/null; then
        conda_torch "$TORCH"
        make_once "$FRAMEWORKS" "$(cat "$TORCH/pins" "$SCRIPTS/torch-requirements.txt")" install_frameworks
        make_once "$WHEEL" "$MPI4PY_VERSION $(<"$TORCH/pins")" \
            pip_in "$FRAMEWORKS" install --target "$WHEEL" --only-binary=mpi4py "mpi4py==$MPI4PY_VERSION"
    fi
    lab_up 2
}

teardown_file() { lab_down; }

need_frameworks() {
    [[ -e $FRAMEWORKS/pins ]] || lacks conda "PyTorch comes from conda-forge, which needs micromamba"
}

# results [NAME=VALUE...] COMMAND... - runs it on the lab's head, and keeps only the scripts' results.
results() {
    LIMIT=600 run limited "$LAB" run env "PATH=$STAGE/bin:$FRAMEWORKS/bin:$PATH" "$@"
    echo "$output"
    output=$(sed -n 's/^result: //p' <<<"$output")
}

@test "--torch-env sets what torchrun sets, to the same values" {
    need_frameworks
    local host node=0 show=(sh -c 'env >"$0.$RANK"')
    for host in n1:2 n2:1; do
        start_named "$host" limited "$LAB" on "${host%:*}" env -i "$PYTHON" -m torch.distributed.run --nnodes 2 \
            --node-rank $((node++)) --nproc-per-node "${host#*:}" --master-addr 10.77.0.1 --no-python "${show[@]}" torchrun
    done
    for host in n1:2 n2:1; do
        finish_named "$host"
        [[ $status == 0 ]]
    done
    lab_mpirun -H n1:2,n2 --torch-env "${show[@]}" ours
    # The shell, Python or its libraries set the first of these. The rest serve torchrun's own
    # handling of errors and signals, or tune PyTorch.
    local others='PWD|SHLVL|_|LC_CTYPE|KMP_.*|TORCHELASTIC_(ERROR_FILE|SIGNALS_TO_HANDLE)|TORCH_NCCL_.*|OMP_NUM_THREADS'
    local rank name value compared=0
    for rank in 0 1 2; do
        while IFS='=' read -r name value; do
            case $name in
            MASTER_PORT | TORCHELASTIC_RUN_ID) value=$(sed -n "s/^$name=//p" ours.0) && [[ $value ]] ;;
            TORCHELASTIC_USE_AGENT_STORE) value=False ;; # There is no torchrun to serve the store.
            esac
            grep -qxF "$name=$value" "ours.$rank" || { echo "rank $rank lacks $name=$value" && false; }
            compared=$((compared + 1))
        done < <(grep -vE "^($others)=" "torchrun.$rank")
    done
    ((compared == 3 * 15))
}

# lightning_trains [NAME=VALUE...] mpirun [OPTION...]
lightning_trains() {
    need_frameworks
    results "$@" -H n1:2,n2:2 "$PYTHON" "$SCRIPTS/lightning_fit.py" 2 2
    expect_sorted 0 "rank "{"0, node 0, local rank 0","1, node 0, local rank 1"}": gradient 3.0" \
        "rank "{"2, node 1, local rank 0","3, node 1, local rank 1"}": gradient 3.0"
}

@test "Lightning trains with --torch-env, whatever identity mpirun has inherited" {
    lightning_trains "${OLD_IDENTITY[@]}" mpirun --torch-env
}

@test "Lightning trains with mpi4py and no option" {
    lightning_trains "${WITH_MPI4PY[@]}" "${OLD_IDENTITY[@]}" mpirun
}

@test "Lightning trains with both, on ranks that are mapped by node" {
    need_frameworks
    results "${WITH_MPI4PY[@]}" MUSTER_TORCH_ENV=1 mpirun -H n1:2,n2:2 --map-by node \
        "$PYTHON" "$SCRIPTS/lightning_fit.py" 2 2
    expect_sorted 0 "rank "{"0, node 0, local rank 0","1, node 1, local rank 0"}": gradient 3.0" \
        "rank "{"2, node 0, local rank 1","3, node 1, local rank 1"}": gradient 3.0"
}

@test "accelerate gathers with --torch-env, or with only rank 0's address" {
    need_frameworks
    local way
    for way in --torch-env "-x MASTER_ADDR=n1"; do
        # shellcheck disable=SC2086
        results "${OLD_IDENTITY[@]}" mpirun $way -H n1:2,n2 "$PYTHON" "$SCRIPTS/accelerate_gather.py"
        expect_sorted 0 "rank "{"0, local rank 0","1, local rank 1","2, local rank 0"}": gathered 0 1 2"
    done
}

@test "accelerate launch starts its ranks through mpirun" {
    need_frameworks
    printf 'n1\nn2\n' >hostfile
    results accelerate launch --cpu --mpirun_hostfile hostfile --num_machines 2 --num_processes 2 \
        --main_process_ip n1 --main_process_port 29500 "$SCRIPTS/accelerate_gather.py"
    expect_sorted 0 "rank "{0,1}", local rank 0: gathered 0 1"
}

@test "JAX gathers with no option, in two jobs at once" {
    need_frameworks
    LIMIT=300 start_named other lab_mpirun -H n1,head "$PYTHON" "$SCRIPTS/jax_gather.py"
    results mpirun -H n1:2,n2 "$PYTHON" "$SCRIPTS/jax_gather.py"
    expect_sorted 0 "rank "{0,1,2}": gathered 0 1 2"
    finish_named other
    [[ $status == 0 && $(grep -c '^result: rank [01]: gathered 0 1$' <<<"$output") == 2 ]]
}

@test "JAX gathers with --torch-env and mpi4py, when rank 0 is on mpirun's host" {
    need_frameworks
    results "${WITH_MPI4PY[@]}" mpirun --torch-env -H localhost,n2 "$PYTHON" "$SCRIPTS/jax_gather.py"
    expect_sorted 0 "rank "{0,1}": gathered 0 1"
}

@test "JAX finds its coordinator at an IPv6 address" {
    need_frameworks
    "$LAB" on n1 ip address add fd00::1/64 dev eth0 nodad
    "$LAB" on n2 ip address add fd00::2/64 dev eth0 nodad
    results mpirun --mca btl_tcp_if_include fd00::/64 -H n1,n2 "$PYTHON" "$SCRIPTS/jax_gather.py"
    expect_sorted 0 "rank "{0,1}": gathered 0 1"
}

# deepspeed_trains LAUNCHER [NAME=VALUE...] - its first run compiles an extension, which is kept.
deepspeed_trains() {
    need_frameworks
    printf 'n1 slots=1\nn2 slots=1\n' >hostfile
    results "${@:2}" "TORCH_EXTENSIONS_DIR=$FRAMEWORKS/extensions" \
        deepspeed --hostfile hostfile --launcher "$1" "$SCRIPTS/deepspeed_step.py"
    expect_sorted 0 "rank "{0,1}", local rank 0: gradient 1.0"
}

@test "DeepSpeed's openmpi launcher trains with mpi4py, or with the setting torch_env" {
    PATH=$STAGE/lib/muster-open-mpi:$PATH
    deepspeed_trains openmpi "${WITH_MPI4PY[@]}"
    deepspeed_trains openmpi MUSTER_TORCH_ENV=1
}

@test "DeepSpeed's mpich and impi launchers train with neither" {
    deepspeed_trains mpich
    deepspeed_trains impi
}

@test "dask-mpi makes a cluster of the ranks" {
    results mpirun -H n1:3,n2 "$ON_MUSTER/bin/python" "$SCRIPTS/dask_sum.py"
    expect 0 "11 on Muster from n1 n2"
}

# pytest_forks LIBRARY ENVIRONMENT - a plain pytest starts the test's ranks on that library.
pytest_forks() {
    cp "$SCRIPTS/parallel_pytest.py" .
    printf 'n1 slots=2\nn2 slots=1\n' >hostfile
    EXPECTED_LIBRARY=$1 MUSTER_ORTE_DEFAULT_HOSTFILE=hostfile run limited "$LAB" run \
        "$2/bin/pytest" -q --color=no -p no:cacheprovider parallel_pytest.py
    expect 0 ". *" "1 passed in *"
}

@test "mpi-pytest starts ranks across hosts, with mpi4py built on our library" {
    pytest_forks Muster "$ON_MUSTER"
}

@test "mpi-pytest starts ranks across hosts, with mpi4py's wheel on our library or Open MPI's" {
    need_peers
    venv_with_wheel "$BUILD/mpi-pytest" "$APPS/prebuilt/requirements.txt" # shared with prebuilt-python.bats
    MUSTER_LIBRARY=muster pytest_forks Muster "$BUILD/mpi-pytest"
    # The lab's hosts share a kernel, so UCX would use shared memory between them.
    UCX_TLS=tcp,self pytest_forks "Open MPI" "$BUILD/mpi-pytest"
}
