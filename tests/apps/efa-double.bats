#!/usr/bin/env bats
# The EFA double lets correct programs through, and catches each fault that it claims to.
# shellcheck disable=SC2154
load ../helpers
load ../doubles

setup_file() {
    lab_up 2
    export DOUBLE=$BATS_FILE_TMPDIR/efa.so MISUSE=$BATS_FILE_TMPDIR/efa_misuse
    has_libfabric || return 0
    build_efa_double "$DOUBLE"
    build_cuda_double "$BATS_FILE_TMPDIR"
    cc -D_GNU_SOURCE -I"$SOURCE" "$SOURCE/tests/doubles/efa_misuse.c" -o "$MISUSE" -ldl -pthread \
        -L"$BATS_FILE_TMPDIR" -Wl,-rpath,"$BATS_FILE_TMPDIR",--disable-new-dtags -lcuda
    unset CUDA_VISIBLE_DEVICES
    ulimit -c 0
}

teardown_file() { lab_down; }

setup() {
    need_lab
    [[ -e $DOUBLE ]] || need_libfabric
    cd "$BATS_TEST_TMPDIR" || return
}

# Runs cases from efa_misuse.c, one after another.
cases() {
    limited "$LAB" on "${HOST:-n1}" "$MISUSE" "$DOUBLE" "$@"
}

# expect_caught 'CASE: RULE[: DETAIL]'... - each case ends with that violation.
expect_caught() {
    local pair patterns=()
    for pair; do patterns+=("efa double:${pair#*:}*"); done
    run cases "${@%%:*}"
    expect 0 "${patterns[@]}"
}

expect_two_hosts_to_talk() {
    export EFA_DOUBLE_LOG=$PWD/counts FI_PROVIDER=efa
    PMI_RANK=1 HOST=n2 cases correct &
    PMI_RANK=0 cases correct
    wait $!
    local counts='domain=rdmap0s6-rdm injects=320 sends=320 tagged_sends=1'
    run cat counts
    expect_sorted 0 "rank="{0,1}" $counts eagains=[1-9]* reordered=[1-9]*"
}

@test "a correct program runs between two hosts, and the log counts its refusals and reorderings" {
    expect_two_hosts_to_talk
}

@test "a correct program runs between two hosts over libfabric 2" {
    need_conda fabrics
    EFA_DOUBLE_REAL=$CONDA/fabrics/lib/libfabric.so.1 expect_two_hosts_to_talk
}

@test "a correct program may register memory, cancel, fork and poll" {
    EFA_DOUBLE_NO_WAIT=1 run cases registered cancelled forks
    expect 0 polling polling 'operation 5: Operation canceled' polling
}

@test "the chosen send completes with an error, and efa-direct can be forced on the list" {
    EFA_DOUBLE_FAIL_AFTER=2 run cases three_sends
    expect 0 'operation 2: Input/output error'
    EFA_DOUBLE_DIRECT=1 EFA_DOUBLE_NICS=0000:10:1b.0 run cases list
    expect 0 'efa-direct rdmap16s27-rdm 10:1b' 'efa rdmap16s27-rdm 10:1b ordered'
}

@test "hints and FI_PROVIDER decide what is listed" {
    run cases list list_loosely list_without_keys list_tcp
    expect 0 'efa rdmap0s'{'6-rdm 00:06','7-rdm 00:07'}' ordered' \
        {efa-direct,efa}' rdmap0s'{'6-rdm 00:06','7-rdm 00:07'} nothing nothing
    FI_PROVIDER=^shm,efa run cases list
    expect 0 nothing
}

@test "faults in posting are caught" {
    expect_caught \
        'omits_context: missing context' \
        'shares_context: shared context' \
        'modifies_context: modified context' \
        'omits_descriptor: descriptor: * needs one' \
        'exceeds_region: descriptor: * does not cover' \
        'sends_from_receive_region: descriptor: * direction' \
        'keeps_descriptor: descriptor: * no open region' \
        'injects_too_much: inject size: 4097 bytes' \
        'changes_send_buffer: send buffer' \
        'overruns_queue: overrun' \
        'spins: spin' \
        'ignores_errors: unread error' \
        'sends_to_stranger: address' \
        'forgets_tagged_cap: capability' \
        'races: threads'
}

@test "faults in opening and closing are caught" {
    expect_caught \
        'takes_first_fabric: efa-direct' \
        'offers_prefix: prefix' \
        'binds_across_nics: mixed NICs: * bound' \
        'opens_across_nics: mixed NICs: * opened' \
        'registers_across_nics: mixed NICs: * descriptor' \
        'cuts_name_short: address' \
        'forgets_enable: state' \
        'closes_domain_first: close order: the domain' \
        'closes_bound_queue: close order: the completion queue' \
        'closes_only_endpoint: leak' \
        'closes_twice: closed' \
        'reads_blocking: unsupported'
}

@test "FI_HMEM is offered only on request, and its registrations can be refused" {
    run cases lists_hmem
    expect 0 nothing nothing
    EFA_DOUBLE_HMEM=1 EFA_DOUBLE_REFUSE_MR=1 run cases lists_hmem moves_device_memory
    expect 0 nothing listed 'failed: register_device*'
}

@test "device memory moves, and faults with it are caught" {
    EFA_DOUBLE_HMEM=1 EFA_DOUBLE_LOG=/dev/stdout run cases moves_device_memory \
        registers_beyond_allocation sends_before_default_stream
    expect 0 '* device_regions=1 device_posts=2' 'cuda double: bounds: *' 'cuda double: race: fi_send *'
    EFA_DOUBLE_HMEM=1 expect_caught \
        'omits_device_descriptor: hmem: * needs its descriptor' \
        'injects_device_memory: hmem: * injected' \
        'registers_device_as_host: hmem: device memory was registered' \
        'registers_host_as_device: hmem: host memory was registered' \
        'registers_other_device: hmem: * for device 0' \
        'keeps_freed_region: hmem: fi_send * freed' \
        'frees_under_receive: hmem: fi_recv * freed' \
        'leaves_region_open: close order: the domain'
}

@test "fork aborts if FI_EFA_FORK_SAFE was set too late" {
    run cases forks
    expect 134 'efa double: fork: *'
}

@test "programs fail that trust completion order, drop refused sends or sleep without fi_trywait" {
    run cases trusts_completion_order drops_refused_sends sleeps_without_trywait waits_without_fd
    expect 0 'failed: receive_order*' 'failed: lost == 0' 'failed: wakes_within*' \
        polling 'efa double: sleep: *'
}
