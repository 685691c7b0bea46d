#!/usr/bin/env bats
# Horovod trains examples/horovod_resnet.py: prebuilt for MPICH, and built from source on our library.
# shellcheck disable=SC2016,SC2153,SC2154
load ../helpers
load ../kubernetes
load operator/operator
load python

VERSION=0.28.1
PINS=$SOURCE/tests/apps/horovod
PREBUILT=$BUILD/horovod-conda
COMPILED=$BUILD/horovod-source
SYSTEM_PYTHON=/usr/bin/python3.11 # pods see /usr, and TensorFlow 2.15 has no wheel for a later one
TRAIN=(python "$SOURCE/examples/horovod_resnet.py")
PATIENCE=600

# The command line of Horovod's and mpi-operator's documents, but for the count and the hosts.
OPTIONS=(-bind-to none -map-by slot -x NCCL_DEBUG=INFO -x LD_LIBRARY_PATH -x PATH
    -mca pml ob1 -mca btl ^openib)

install_compiled() {
    "$SYSTEM_PYTHON" -m venv "$COMPILED"
    pip_in "$COMPILED" install --no-cache-dir -r "$PINS/requirements.txt"
    MAKEFLAGS=-j$(nproc) HOROVOD_WITH_MPI=1 HOROVOD_WITH_TENSORFLOW=1 HOROVOD_WITHOUT_GLOO=1 \
        HOROVOD_WITHOUT_PYTORCH=1 HOROVOD_WITHOUT_MXNET=1 \
        pip_in "$COMPILED" install --no-cache-dir --no-deps --no-build-isolation "horovod==$VERSION"
}

setup_file() {
    if "$LAB" check >/dev/null; then
        ! type micromamba &>/dev/null || conda_horovod "$PREBUILT"
        [[ ! -x $SYSTEM_PYTHON ]] ||
            make_once "$COMPILED" "$(interface_digest) $(<"$PINS/requirements.txt")" install_compiled
    fi
    lab_up 2
    cluster_up
    K8S_LAB_MOUNTS+=:$SOURCE/examples
    [[ ! -d $MPICH5 ]] || K8S_LAB_MOUNTS+=:$MPICH5
}

teardown_file() {
    lab_down
    cluster_down
}

setup() {
    need_lab
    cd "$BATS_TEST_TMPDIR" || return
}

# Each of these two sets $LIBRARY, which the ranks must load, and $SEARCH, their PATH.
use_prebuilt() {
    [[ -e $PREBUILT/pins ]] || lacks conda "the prebuilt Horovod needs micromamba"
    LIBRARY=$(realpath "$PREBUILT/lib/libmpi.so.12")
    SEARCH=$STAGE/bin:$PREBUILT/bin:/usr/bin # ours comes before the environment's own mpirun
}

use_compiled() {
    [[ -e $COMPILED/pins ]] || lacks python3.11 "building Horovod needs $SYSTEM_PYTHON"
    LIBRARY=$(realpath "$STAGE/lib/libmpi_abi.so.1")
    SEARCH=$STAGE/bin:$COMPILED/bin:/usr/bin
}

# on_hosts COMMAND... - horovodrun keeps a cache in the home folder.
on_hosts() {
    LIMIT=$PATIENCE run limited "$LAB" run env "PATH=$SEARCH" "HOME=$PWD" "$@"
}

# on_pods LIBRARY_PATH COMMAND... - the command is the launcher's first process.
on_pods() {
    local ended='jsonpath={.status.containerStatuses[0].state.terminated.exitCode}'
    launcher=launcher-$((++launchers))
    pod "$launcher" "${LAUNCHER[@]}" 'spec: {restartPolicy: Never}' \
        "$(variables "PATH=$SEARCH:$CONDA/k8s/bin" "LD_LIBRARY_PATH=$1")" "$(runs "${@:2}")"
    LIMIT=$PATIENCE kubectl wait --for "$ended" --timeout "${PATIENCE}s" "pod/$launcher" || true
    finish_launch
}

# expect_training HOST... - one for each rank. Sets $speed.
expect_training() {
    local all=$output lines=() rank=0 host before after
    echo "$all"
    for host; do
        lines+=("rank $((rank++)) of $# on $host: data * weights * -> * library $LIBRARY")
    done
    output=$(grep -o 'rank [0-9]* of .*: data .*' <<<"$all" || true)
    expect_sorted 0 "${lines[@]}"
    # No two ranks have the same data; all have the same weights, and training changed them.
    [[ $(cut -d' ' -f8 <<<"$output" | sort -u | wc -l) == "$#" ]]
    [[ $(cut -d' ' -f10,12 <<<"$output" | sort -u | wc -l) == 1 ]]
    read -r before after < <(cut -d' ' -f10,12 <<<"$output")
    [[ $before != "$after" ]]
    speed=$(grep -o '[0-9.]* images per second' <<<"$all")
}

# Each rank first names the program that started it.
expect_training_through_horovodrun() {
    on_hosts horovodrun -np 3 -H n1:2,n2:1 \
        sh -c 'echo "parent $(readlink /proc/$PPID/exe)"; exec "$@"' sh "${TRAIN[@]}" --steps 3
    local parents
    parents=$(grep -cF "<stdout>:parent $(realpath "$STAGE/bin/mpirun")" <<<"$output" || true)
    expect_training n1 n1 n2
    [[ $parents == 3 ]]
    eventually lab_is_idle n1 n2
}

@test "Horovod for MPICH trains across hosts under mpirun" {
    use_prebuilt
    on_hosts mpirun --allow-run-as-root -np 2 -H n1:1,n2:1 "${OPTIONS[@]}" "${TRAIN[@]}" --steps 3
    expect_training n1 n2
    eventually lab_is_idle n1 n2
}

@test "Horovod for MPICH trains across hosts through horovodrun" {
    use_prebuilt
    expect_training_through_horovodrun
}

@test "Horovod on our library trains across hosts through horovodrun" {
    use_compiled
    expect_training_through_horovodrun
}

@test "Horovod on our library trains on two pods, as under mpi-operator v1" {
    need_cluster
    use_compiled
    limited "$K8S" clear
    v1_job 1
    start_v1_workers
    on_pods "$STAGE/lib" mpirun --allow-run-as-root -np 2 "${OPTIONS[@]}" "${TRAIN[@]}" --steps 3
    expect_training job-worker-{0,1}
    eventually pods_are_idle job-worker-{0,1}
}

# MPICH 5 has the standard ABI too, so the peer runs the very same Horovod and TensorFlow.
# TRAINING gives the script other options.
@test "Horovod on our library trains on two pods, as under v2beta1, and beside MPICH" {
    need_cluster
    need_conda mpich5
    use_compiled
    local ours train
    read -ra train <<<"${TRAINING:---steps 100}"
    train=("${TRAIN[@]}" "${train[@]}")
    limited "$K8S" clear
    v2_job OpenMPI 1
    start_v2_workers
    on_pods "$STAGE/lib" mpirun --allow-run-as-root -np 2 "${OPTIONS[@]}" "${train[@]}"
    expect_training job-worker-{0,1}
    ours=$speed

    # Hydra's proxies connect back, and this launcher's name does not resolve: -iface gives an address.
    # UCX is held to TCP, because the pods share a kernel.
    LIBRARY=$(realpath "$MPICH5/lib/libmpi_abi.so.1")
    on_pods "$MPICH5/lib" "$MPICH5/bin/mpiexec" -n 2 -iface eth0 -genv UCX_TLS tcp,self \
        -hosts job-worker-0.job.default.svc,job-worker-1.job.default.svc "${train[@]}"
    expect_training job-worker-{0,1}
    echo "# Muster: $ours; MPICH 5: $speed" >&3
}
