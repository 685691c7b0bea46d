#!/usr/bin/env bats
# The doubles of CUDA, NCCL and UCX let correct programs through, and catch each fault they claim to.
# shellcheck disable=SC2154
load ../helpers
load ../doubles

# The doubles use NVIDIA's headers if they are there, and this program never does, so that both sets
# of declarations are compiled.
setup_file() {
    export LD_LIBRARY_PATH=$BATS_FILE_TMPDIR MISUSE=$BATS_FILE_TMPDIR/gpu_misuse
    build_gpu_doubles "$BATS_FILE_TMPDIR"
    cc -Werror "${GPU_CFLAGS[@]}" -DWITHOUT_NVIDIA_HEADERS "$SOURCE/tests/doubles/gpu_misuse.c" \
        -o "$MISUSE" -L"$BATS_FILE_TMPDIR" -lnccl -lcuda -pthread
    unset CUDA_VISIBLE_DEVICES
    ulimit -c 0
}

# expect_caught DOUBLE 'CASE: RULE[: DETAIL]'... - each case from gpu_misuse.c ends with that misuse.
expect_caught() {
    local double=$1 pair patterns=()
    shift
    for pair; do patterns+=("$double double:${pair#*:}*"); done
    run limited "$MISUSE" "${@%%:*}"
    expect 0 "${patterns[@]}"
}

@test "correct programs run, and get the errors that the driver would give" {
    run limited "$MISUSE" correct_cuda correct_nccl shares_gpu shares copies_rows lists_kinds
    expect 0 CUDA_ERROR_ALREADY_MAPPED CUDA_SUCCESS \
        CUDA_SUCCESS CUDA_ERROR_INVALID_VALUE CUDA_ERROR_INVALID_VALUE \
        'pageable type=0 managed=0 context=0 ipc=0' \
        'pinned type=1 managed=0 context=1 ipc=0' \
        'device type=2 managed=0 context=1 ipc=1' \
        'managed type=2 managed=1 context=1 ipc=0' \
        {pool,mapped}' type=2 managed=0 context=0 ipc=0'
}

@test "the doubles' variables choose devices, count calls and make them fail" {
    CUDA_DOUBLE_PCI=0000:0A:00.0,0000:0B:00.0,0000:0C:00.0 CUDA_VISIBLE_DEVICES=2,GPU-00d0,3,1 \
        CUDA_DOUBLE_COUNTS=1 run limited "$MISUSE" lists_devices
    expect 0 CUDA_ERROR_NOT_INITIALIZED CUDA_SUCCESS 0000:0{C,A}:00.0 \
        'cuda double: calls: cuDeviceGet=1 cuDeviceGetCount=1 cuDeviceGetPCIBusId=2 cuInit=1 most_mappings=0'
    CUDA_DOUBLE_DEVICES=0 run limited "$MISUSE" lists_devices
    expect 0 CUDA_ERROR_NOT_INITIALIZED CUDA_ERROR_NO_DEVICE
    CUDA_DOUBLE_FAIL=cuMem,cuMemAlloc:3 run limited "$MISUSE" allocates_twice
    expect 0 CUDA_ERROR_UNKNOWN CUDA_SUCCESS
    CUDA_DOUBLE_FAIL=cuMemAlloc CUDA_DOUBLE_FAIL_RANK=1 run limited "$MISUSE" allocates_twice
    expect 0 CUDA_SUCCESS CUDA_SUCCESS
    for call in async ncclAllReduce; do
        NCCL_DOUBLE_FAIL=$call run limited "$MISUSE" fails
        expect 0 'system error'
    done
}

@test "programs fail that touch device memory, or do not wait for their work" {
    run limited "$MISUSE" touches_device touches_mapping reads_early reuses_source trusts_stream
    expect 0 'Segmentation fault' 'Segmentation fault' 'failed: *pinned != 0' \
        'failed: pageable*' 'failed: pageable*'
}

@test "faults in the use of CUDA are caught" {
    CUDA_DOUBLE_TIMEOUT=0 expect_caught cuda \
        'trusts_memcpy: race: cuMemcpyAsync * cuMemcpyHtoD' \
        'runs_ahead: race: cuMemcpyAsync * cuMemsetD8Async' \
        'skips_default: race: ncclAllReduce' \
        'blocks: blocked' \
        'queries_in_capture: capture: cuEventQuery' \
        'joins_capture: capture: cuEventRecord on the default' \
        'overruns: bounds' \
        'gives_too_little: bounds: ncclAllReduce' \
        'overlaps: overlap' \
        'swaps_direction: direction' \
        'uses_freed: freed: * not allocated' \
        'frees_early: freed: * queued' \
        'frees_middle: base: cuMemFree' \
        'lacks_access: access' \
        'lacks_context: context: * this thread' \
        'pops_twice: context: * none to pop' \
        'over_releases: context: * released' \
        'keeps_stream: stream' \
        'keeps_event: event: * destroyed' \
        'mixes_contexts: event: * another context' \
        'exports_middle: base: cuIpcGetMemHandle' \
        'imports_own: handle' \
        'keeps_mapping: stale' \
        'closes_early: freed: * queued'
}

@test "faults in the use of NCCL are caught" {
    expect_caught nccl \
        'gives_host: pointer: * host memory' \
        'gives_foreign: pointer: * of device 1' \
        'shifts_in_place: overlap: * not in place' \
        'clashes_in_group: overlap: * one group' \
        'hurries: in progress' \
        'uses_two: order' \
        'uses_aborted: communicator' \
        'differs_in_count: mismatch: * count' \
        'differs_in_type: mismatch: * type' \
        'differs_in_op: mismatch: * operation' \
        'differs_in_root: mismatch: * root' \
        'differs_in_call: mismatch: * call' \
        'sums_alone: hang: ncclAllReduce * rank 1' \
        'destroys_alone: hang: ncclCommDestroy * rank 1'
}

@test "device memory goes through UCX, and faults in that are caught" {
    has_ucx || lacks fabrics "this needs UCX's headers (libucx-dev)"
    build_ucx_cuda_double "$PWD/ucx.so"
    cc -D_GNU_SOURCE -I"$SOURCE" "$SOURCE/tests/doubles/ucx_misuse.c" -o misuse "$PWD/ucx.so" -lucp \
        -L"$BATS_FILE_TMPDIR" -lcuda
    export UCX_TLS=self UCX_MEM_EVENTS=no
    limited ./misuse
    for pair in 'states_host:ucx double: memory type' 'frees_early:ucx double: freed' \
        'posts_without_context:ucx double: context: ucp_tag_recv_nbx' \
        'polls_without_context:ucx double: context: ucp_worker_progress' \
        'runs_ahead:cuda double: race: ucp_tag_send_nbx'; do
        run limited ./misuse "${pair%%:*}"
        expect 134 "${pair#*:}*"
    done
}
