#!/usr/bin/env bats
# --gpus-per-rank, over the driver's double. unit/job.c tries more layouts of CPUs and GPUs.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers
load doubles
load slurm

setup_file() {
    build_gpu_doubles "$BATS_FILE_TMPDIR"
    export LD_LIBRARY_PATH=$BATS_FILE_TMPDIR CUDA_DOUBLE_DEVICES=4
    unset CUDA_VISIBLE_DEVICES
    lab_up 2
}
teardown_file() { lab_down; }

SHOW=(sh -c 'echo "$PMI_RANK ${CUDA_VISIBLE_DEVICES-unset}"')

@test "each rank gets its own GPUs, among those that are visible" {
    run mpirun -n 2 --gpus-per-rank 2 "${SHOW[@]}"
    expect_sorted 0 "0 0,1" "1 2,3"
    CUDA_VISIBLE_DEVICES=GPU-03d0,GPU-01 run mpirun -gpus-per-proc 1 -n 1 "${SHOW[@]}" : -n 1 "${SHOW[@]}"
    expect_sorted 0 "0 GPU-03d0" "1 GPU-01"
    CUDA_VISIBLE_DEVICES=0 run mpirun -n 2 --gpus-per-rank 1 -x CUDA_VISIBLE_DEVICES=2,0,3 "${SHOW[@]}"
    expect_sorted 0 "0 2" "1 0"
    run mpirun -n 1 --gpu-support cuda -memory-alloc-kinds cuda:device "${SHOW[@]}"
    expect 0 "0 unset"
}

@test "LOCAL_RANK names the rank's first GPU, and stdin waits for the ranks" {
    run mpirun -n 2 --gpus-per-rank 1 --torch-env --stdin 1 \
        sh -c 'echo $RANK $LOCAL_RANK/$LOCAL_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK $(cat)' <<<input
    expect_sorted 0 "0 0/1 0" "1 0/1 1 input"
}

@test "a rank with GPUs of its own is a group to PyTorch, and JAX is told to use them all" {
    run mpirun -n 2 --gpus-per-rank 2 --torch-env sh -c 'echo $GROUP_RANK/$GROUP_WORLD_SIZE $JAX_LOCAL_DEVICE_IDS'
    expect_sorted 0 {0,1}"/2 0,1"
}

@test "too few GPUs, or a driver that fails, start no rank" {
    run mpirun -n 3 --gpus-per-rank 2 echo started
    expect 2 "mpirun: cannot find 6 GPUs for 3 ranks on localhost: 4 are visible there"
    CUDA_VISIBLE_DEVICES=1,9,2 run mpirun -n 2 --gpus-per-rank 1 echo started
    expect 2 "mpirun: cannot find 2 GPUs for 2 ranks on localhost: 1 is visible there"
    CUDA_VISIBLE_DEVICES='' run mpirun -n 1 --gpus-per-rank 1 echo started
    expect 2 "mpirun: cannot find 1 GPU for 1 rank on localhost: 0 are visible there"
    run mpirun --gpus-per-rank 1 -n 1 echo started : -n 1 -x CUDA_VISIBLE_DEVICES=3 echo started
    expect 2 "mpirun: cannot find * its programs differ in CUDA_VISIBLE_DEVICES *"
    run mpirun --gpus-per-rank 0 echo started
    expect 2 "mpirun: --gpus-per-rank takes a number from 1 to 256, not '0'"
    CUDA_DOUBLE_FAIL=cuInit run mpirun -n 1 --gpus-per-rank 1 echo started
    expect 126 "mpirun: cannot find * CUDA's driver fails with CUDA_ERROR_UNKNOWN"
    touch libcuda.so.1
    run mpirun -n 1 --gpus-per-rank 1 -x "LD_LIBRARY_PATH=$PWD" echo started
    expect 126 "mpirun: cannot find 1 GPU for 1 rank on localhost: CUDA's driver cannot be loaded (*)"
}

@test "under Slurm each rank gets a task's GPUs, unless the user has chosen or they are too few" {
    allocate a 2 2 2
    export SLURMD_NODENAME=a
    for variable in SLURM_GPUS_PER_TASK={2,a100:2,a:1\,b:1} \
        SLURM_TRES_PER_TASK={gres:gpu:2,cpu=1\,gres/gpu:a100=2\,gres/gpumem=9}; do
        run limited env "$variable" mpirun "${SHOW[@]}"
        expect_sorted 0 "0 0,1" "1 2,3"
    done
    SLURM_NTASKS_PER_GPU=2 run mpirun -q -n 3 "${SHOW[@]}"
    expect_sorted 0 "0 0" "1 0" "2 1"
    export SLURM_GPUS_PER_TASK=2
    run mpirun --gpus-per-rank 1 "${SHOW[@]}"
    expect_sorted 0 "0 0" "1 1"
    run mpirun -x CUDA_VISIBLE_DEVICES=3 "${SHOW[@]}"
    expect_sorted 0 "0 3" "1 3"
    SLURM_TRES_BIND=gres/gpu:none run mpirun "${SHOW[@]}"
    expect_sorted 0 "0 unset" "1 unset"
    SLURM_GPU_BIND=map_gpu:1,0 run mpirun -n 1 "${SHOW[@]}"
    expect 0 "mpirun: warning: Slurm's binding 'map_gpu:1,0' is not followed; *" "0 0,1"
    CUDA_DOUBLE_DEVICES=3 run mpirun "${SHOW[@]}"
    expect_sorted 0 "0 unset" "1 unset" "mpirun: warning: the GPUs on a are not divided *: 3 are visible there"
}

@test "a driver that hangs is given up" {
    mkfifo libcuda.so.1
    run mpirun -n 1 --gpus-per-rank 1 --launch-timeout 1 -x "LD_LIBRARY_PATH=$PWD" echo started
    expect 126 "mpirun: cannot find 1 GPU for 1 rank on localhost: CUDA's driver did not answer in 1 s (--launch-timeout)"
    eventually no_marked_processes
}

@test "each host gives out its own GPUs, nearest first" {
    mkdir -p pci/0000:{1a,3b}:00.0
    echo 4000-4095 >pci/0000:1a:00.0/local_cpulist
    echo 0-3999 >pci/0000:3b:00.0/local_cpulist
    export CUDA_DOUBLE_DEVICES=2 CUDA_DOUBLE_PCI=0000:1A:00.0,0000:3B:00.0
    "$LAB" on n1 mount --bind "$PWD/pci" /sys/bus/pci/devices
    CUDA_VISIBLE_DEVICES=0 run lab_mpirun -H n1,n2 --gpus-per-rank 2 --bind-to core --report-bindings "${SHOW[@]}"
    "$LAB" on n1 umount /sys/bus/pci/devices
    expect_sorted 0 "0 1,0" "1 0,1" "mpirun: rank 0 on n1 is bound to CPUs *, and has GPUs 1,0" \
        "mpirun: rank 1 on n2 is bound to CPUs *, and has GPUs 0,1"
    run lab_mpirun -H n1,n2:3 --gpus-per-rank 1 echo started
    expect 2 "mpirun: cannot find 3 GPUs for 3 ranks on n2: 2 are visible there"
}
