#!/usr/bin/env bats
# mpirun --check-network, on lab hosts whose links are blocked or throttled.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers
load bare-hosts
load transports

setup_file() {
    lab_up 5
    make_bare n5
}

teardown_file() { lab_down; }

FOUR=(--check-network -H "n1,n2,n3,n4")
TABLE=("* best * median * worst" "latency, us *" "bandwidth, MB/s *")

# drop HOST NUMBER [RULE...] - makes what the host sends to host nNUMBER vanish, with no error.
drop() {
    "$LAB" on "$1" sh -ec "ip neighbour replace 10.77.0.200 lladdr 02:00:00:00:00:c8 dev eth0
        ip route replace default via 10.77.0.200 table 7; ip rule add to 10.77.0.$2 ${*:3} table 7"
}

# throttle HOST [NUMBER] - limits what the host sends, to all others or to host nNUMBER, to 1 MB/s.
throttle() {
    "$LAB" on "$1" sh -ec "tc qdisc add dev eth0 root handle 1: htb
        tc class add dev eth0 parent 1: classid 1:1 htb rate 8mbit
        tc filter add dev eth0 parent 1: protocol ip u32 match ip dst 10.77.0.${2:-0/29} flowid 1:1"
}

setup() {
    need_lab
    cd "$BATS_TEST_TMPDIR" || return
    for host in n{1..4}; do
        "$LAB" on "$host" sh -c 'tc qdisc del dev eth0 root; while ip rule del table 7; do :; done' 2>/dev/null
    done
}

@test "healthy hosts pass, with one rank each, whatever their slots and the settings for programs" {
    printf 'n%d slots=3\n' 1 2 3 4 >hosts
    OMPI_MCA_rmaps_base_mapping_policy=ppr:2:core MUSTER_SHOW_RANKS=3 MUSTER_PRELOAD_BINARY=1 \
        run lab_mpirun --check-network --hostfile hosts
    expect 0 "4 hosts, over tcp: 6 of 6 pairs connect" "${TABLE[@]}"
    run lab_mpirun --check-network -H n1:2
    expect 0 "1 host, n1: there is no pair to check"
    eventually lab_is_idle n{1..4}
}

@test "a bare host takes part, as do mpirun's own and one behind a wrapper" {
    run lab_mpirun --check-network -H head,n1,n5 --exec-agent env
    expect 0 "3 hosts, over tcp: 3 of 3 pairs connect" "${TABLE[@]}"
    eventually hosts_are_clean n5
}

@test "a throttled host is named, and the status is still 0" {
    throttle n3
    run lab_mpirun "${FOUR[@]}"
    expect 0 "4 hosts, over tcp: 6 of 6 pairs connect" "${TABLE[@]}" "slow host: n3 (* us, ?.? MB/s)"
}

# bats test_tags=slow
@test "the one healthy host among throttled ones is not named" {
    throttle n2
    throttle n3
    run lab_mpirun --check-network -H n1,n2,n3
    expect 0 "3 hosts, over tcp: 3 of 3 pairs connect" "${TABLE[@]}" "slow host: n"{2,3}" (*)"
}

# bats test_tags=slow
@test "a pair that is throttled in one direction is named, and neither of its hosts" {
    throttle n4 2
    run lab_mpirun "${FOUR[@]}"
    expect 0 "4 hosts, over tcp: 6 of 6 pairs connect" "${TABLE[@]}" "slow pair: n2 and n4 (* us, ?.? MB/s)"
}

@test "every blocked pair is named, even one that is blocked only for one host's connections" {
    drop n1 2
    drop n4 3 dport 20000-20009
    run lab_mpirun "${FOUR[@]}" --mca port_range 20000-20009 --mca network_check_timeout 2 --summary summary
    expect 16 "4 hosts, over tcp: 4 of 6 pairs connect" "${TABLE[@]}" \
        "failed: n1 cannot reach n2 (no answer)" "failed: n4 cannot reach n3 (no answer)" \
        "mpirun: rank ? on n? cannot reach rank ? on n?: no answer within 2 s; *"
    grep -q '"cause": "network"' summary
    eventually lab_is_idle n{1..4}
}

# bats test_tags=slow
@test "a host that loses all long packets is named once" {
    throttle n2
    "$LAB" on n2 tc qdisc add dev eth0 parent 1:1 tbf rate 8mbit burst 1000 limit 100000
    run lab_mpirun "${FOUR[@]}" --mca network_check_timeout 2
    expect 16 "4 hosts, over tcp: 3 of 6 pairs connect" "${TABLE[@]}" "failed with every other host: n2" \
        "mpirun: rank ? on n? cannot reach *"
}

# bats test_tags=slow
@test "a forbidden connection is named, with its address and error" {
    "$LAB" on n1 sh -ec 'ip route replace prohibit default table 7; ip rule add to 10.77.0.3 table 7'
    run lab_mpirun "${FOUR[@]}" --mca network_check_timeout 2
    expect 16 "4 hosts, over tcp: 5 of 6 pairs connect" "${TABLE[@]}" \
        "failed: n1 cannot reach n3 (refused, or another error)" \
        "mpirun: rank 0 on n1 cannot reach rank 2 on n3: tried port * at 10.77.0.3 (Permission denied)*"
}

# bats test_tags=slow,unsanitized
@test "each fabric is checked when the settings choose it" {
    drop n1 2
    throttle n4 3
    for name in ofi-rxm ofi-rxd ucx; do
        use_transport "$name"
        run lab_mpirun "${FOUR[@]}" "${OVER[@]}"
        expect 16 "4 hosts, over $REPORTED: 5 of 6 pairs connect" "${TABLE[@]}" \
            "failed: n1 cannot reach n2 (*)" "slow pair: n3 and n4 (*)" "mpirun: rank 0 on n1 cannot reach rank 1 on n2: *"
    done
}

@test "a program, a count of ranks or restarts are refused" {
    run mpirun --check-network hostname
    expect 2 "mpirun: --check-network runs no program, so leave out hostname"
    run mpirun --check-network --profile
    expect 2 "mpirun: --check-network takes none of *"
    MUSTER_TRACE=trace.json MUSTER_PROFILE=1 run mpirun --check-network
    expect 0 "1 host, *"
    [[ ! -e trace.json ]]
    for count in "-n 2" "-N 2" "-ppn 2" "--map-by ppr:1:socket"; do
        # shellcheck disable=SC2086
        run mpirun --check-network $count
        expect 2 "mpirun: --check-network runs one rank on each host, so *"
    done
    run mpirun --check-network --max-restarts 1
    expect 2 "mpirun: --check-network takes none of *"
}
