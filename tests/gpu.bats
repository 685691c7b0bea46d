#!/usr/bin/env bats
# Buffers on a GPU, against the doubles. Most tests run a group of rows from gpu/table.
# shellcheck disable=SC2154,SC2034
load helpers
load doubles
load transports
load gpu/kit

setup_file() {
    build_kit
    lab_up 2
}

teardown_file() { lab_down; }

# Only one test needs the lab, so this replaces the setup that would skip them all without it.
setup() { cd "$BATS_TEST_TMPDIR" || return; }

@test "a program can ask about CUDA, and the report says how GPU buffers move" { rows_pass queries; }
@test "each GPU buffer takes the path that it should, and the cache is bounded" { rows_pass paths; }
@test "CUDA may be unused, late, reset or without a current context" { rows_pass contexts; }
@test "every kind of send and receive takes GPU buffers" { rows_pass messages; }
@test "work on the default stream comes first, and blocks no call that must not" { rows_pass streams; }
@test "windows, local reductions and files take GPU buffers" { rows_pass rma_reduce_io; }
@test "the point-to-point and collective suites pass with GPU buffers" { rows_pass suites; }
@test "GPU buffers are staged over TCP" { rows_pass tcp; }
@test "a failure of IPC falls back on staging, and a failed copy ends the job" { rows_pass ipc_faults; }
@test "NCCL takes the collectives that it can, and no others" { rows_pass nccl; }
@test "NCCL's errors reach every rank, and nothing hangs" { rows_pass nccl_faults; }

@test "the GPU examples and benchmark run" {
    need_cuda_header
    rows_pass examples
}

# bats test_tags=unsanitized
@test "the EFA double takes device memory with no staging" {
    need_lab
    use_efa_with_hmem
    WITHIN=("$LAB" run)
    rows_pass direct_network -- -H n1,n2 "${OVER[@]}"
}

# bats test_tags=unsanitized
@test "the UCX double takes device memory with no staging" {
    use_ucx_with_cuda
    rows_pass direct_network -- "${OVER[@]}" -x UCX_NET_DEVICES=lo
}

@test "ranks agree to do without NCCL when one has GPU support off" {
    local sum=("$KIT/programs/nccl_collectives" a_sum)
    local off=(env MUSTER_GPU=0 MEMORY=host "${sum[@]}")
    LD_LIBRARY_PATH=$DOUBLES run mpirun -np 1 "${off[@]}" : -np 2 "${sum[@]}"
    expect 0 "1 cases passed on 3 ranks"
    LD_LIBRARY_PATH=$DOUBLES run mpirun -np 2 "${sum[@]}" : -np 1 "${off[@]}"
    expect 0 "1 cases passed on 3 ranks"
}

# Prints the lines of muster-info about GPUs, given these variables.
gpu_info() {
    limited MUSTER_{OFI,UCX}_LIBRARY=none "$@" "$STAGE/bin/muster-info" |
        sed -n '/^GPUs:/,/^Fabrics:/ { /^ /p }'
}

@test "muster-info lists the GPUs, and their paths" {
    local with=(LD_LIBRARY_PATH="$DOUBLES" CUDA_DOUBLE_DEVICES=2)
    local found=("  driver: CUDA 1?.*" "  device "{0,1}": CUDA double at 0000:1?:00.0")
    run gpu_info "${with[@]}"
    expect 0 "${found[@]}" "  within a host: IPC" "  long collectives: NCCL 2.*"
    run gpu_info "${with[@]}" MUSTER_GPU_IPC=0 MUSTER_GPU_NCCL=0
    expect 0 "${found[@]}" "  within a host: staging, since the setting gpu_ipc is off" \
        "  long collectives: messages, since the setting gpu_nccl is off"
    run gpu_info "${with[@]}" MUSTER_NCCL_LIBRARY=libabsent.so CUDA_VISIBLE_DEVICES=
    expect 0 "${found[0]}" "  no device: CUDA_ERROR_NO_DEVICE" "  within a host: IPC" \
        "  long collectives: messages, since NCCL cannot be loaded (libabsent.so*"
    run gpu_info "${with[@]}" MUSTER_GPU=0
    expect 0 "  driver: the setting gpu is off"
}

# expect_no_driver FOLDER REASON - the folder has a libcuda.so.1 that cannot be used.
expect_no_driver() {
    LD_LIBRARY_PATH=$1 run mpirun -np 1 "$KIT/programs/query"
    expect 0 "support 0 then 0, kinds mpi,system."
    LD_LIBRARY_PATH=$1 run limited "$KIT/run"
    expect 2 "run: this host has no GPU that can be used:" "run:   driver: $2"
}

@test "without a driver there is no support for CUDA, and the kit says why" {
    touch libcuda.so.1 # hides any real one
    expect_no_driver "$PWD" "CUDA's driver cannot be loaded (*)"
}

@test "the toolkit's stub is not taken for a driver" {
    local stubs=("${CUDA_HOME:-/usr/local/cuda}"/lib*/stubs/libcuda.so)
    [[ -e ${stubs[0]} ]] || skip "this needs the stub library from CUDA's toolkit"
    ln -s "${stubs[0]}" libcuda.so.1
    expect_no_driver "$PWD" "libcuda.so.1 is the toolkit's stub, and not a driver"
}

# bats test_tags=unsanitized
@test "our declarations of CUDA and NCCL agree with NVIDIA's headers" {
    local include=${CUDA_HOME:-/usr/local/cuda}/include sources
    [[ -e $include/cuda.h && -e $include/nccl.h ]] || skip "this needs cuda.h and nccl.h in $include"
    mapfile -t sources < <(cd "$SOURCE" && find common mpi transport -name '*.c' | grep -E 'cuda|gpu|nccl')
    cc -fsyntax-only -Werror "${GPU_CFLAGS[@]}" -I"$BUILD" -I"$SOURCE/mpi/include" \
        -include cuda.h -include nccl.h "${sources[@]/#/$SOURCE/}"
}
