#!/usr/bin/env bats
# GPU buffers against the doubles: every kind of memory, every transport, and the kit as it is used.
# shellcheck disable=SC2154,SC2034
load ../helpers
load ../doubles
load ../transports
load ../gpu/kit

setup_file() {
    build_kit
    lab_up 3
}

teardown_file() { lab_down; }

# Only some of the tests need the lab.
setup() { cd "$BATS_TEST_TMPDIR" || return; }

# across_hosts GROUP - over $OVER: that group on two hosts, and the suites on three.
across_hosts() {
    need_lab
    WITHIN=("$LAB" run)
    rows_pass "$1" -- -H n1,n2 "${OVER[@]}"
    rows_pass suites_anywhere -- -H n1:2,n2,n3:2 "${OVER[@]}"
}

staged_over() {
    use_transport "$1"
    across_hosts staged_network
}

@test "the suites pass with each kind of memory" { rows_pass kinds; }

@test "the quick rows pass with other delays and choices" {
    local seed
    for seed in {2..6}; do
        SEED=$seed rows_pass paths contexts messages streams rma_reduce_io suites tcp nccl nccl_faults
    done
}

@test "the suites pass with ranks that never spin, and with no eager messages" {
    rows_pass suites_anywhere -- --mca spin_us 0
    rows_pass suites_anywhere -- --mca eager_budget 0
}

@test "GPU buffers are staged over TCP" { staged_over tcp; }
@test "GPU buffers are staged over libfabric's tcp;ofi_rxm" { staged_over ofi-rxm; }
@test "GPU buffers are staged over libfabric's udp;ofi_rxd" { staged_over ofi-rxd; }
@test "GPU buffers are staged over libfabric 2's tcp" { staged_over ofi-newer; }
@test "GPU buffers are staged over EFA without FI_HMEM" { staged_over efa-double; }
@test "GPU buffers are staged over UCX without CUDA" { staged_over ucx; }

@test "GPU buffers go straight to EFA with FI_HMEM" {
    use_efa_with_hmem
    across_hosts direct_network
}

@test "GPU buffers go straight to UCX with CUDA" {
    use_ucx_with_cuda
    across_hosts direct_network
}

@test "GPU buffers that EFA will not register are staged" {
    need_lab
    use_efa_with_hmem
    WITHIN=("$LAB" run)
    rows_pass staged_network -- -H n1,n2 "${OVER[@]}" -x EFA_DOUBLE_REFUSE_MR=1
    rows_pass suites_anywhere -- -H n1:2,n2,n3:2 "${OVER[@]}" -x EFA_DOUBLE_REFUSE_MR=3
}

# Runs a copy of the kit, which is not told that its driver is a double.
run_a_copy() {
    cp -R "$KIT" moved
    LIMIT=900 run limited env LD_LIBRARY_PATH="$DOUBLES" UCX_NET_DEVICES=lo "$@"
}

@test "a copy of the kit runs on a host with one GPU, and skips what needs the doubles" {
    run_a_copy CUDA_DOUBLE_DEVICES=1 moved/run
    [[ $status == 0 && ${lines[-1]} == [1-9]*' passed, 0 failed, '[1-9]*' skipped' ]]
    [[ $output == *'skip ipc_faults: '*': it needs the doubles'*'An allreduce of floats'*67108864* ]]
}

@test "a copy of the kit uses its own library" {
    run_a_copy LD_DEBUG=libs LD_DEBUG_OUTPUT="$PWD/loaded" moved/run queries
    run grep -ho 'calling init: .*libmpi_abi.*' loaded.*
    output=$(sort -u <<<"$output")
    expect 0 "calling init: $PWD/moved/muster/lib*/libmpi_abi.so.1"
}

@test "the kit fails where a path is not taken, and goes on" {
    run_a_copy MUSTER_GPU_IPC=0 moved/run paths
    [[ $status == 1 && ${lines[-1]} == [1-9]*' passed, '[1-9]*' failed, 0 skipped' ]]
    [[ $output == *'FAILED paths: LENGTH=16385 '*'# expected ipc==2, but it is 0'*$'\nok paths'* ]]
}
