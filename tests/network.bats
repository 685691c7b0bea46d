#!/usr/bin/env bats
# How ranks connect over TCP, and what they do when the network fails.
# shellcheck disable=SC2016,SC2034,SC2154
load helpers
load steps

setup_file() { lab_up 8; }
teardown_file() { lab_down; }

# drop FROM TO - discards every packet from one host to another, until `restore`. Takes their numbers.
drop() {
    "$LAB" on "n$1" ip neighbour replace "10.77.0.$2" dev eth0 lladdr 02:00:00:00:ff:ff
}

restore() {
    "$LAB" on "n$1" ip neighbour delete "10.77.0.$2" dev eth0
}

# has_full_window HOST - a sender there is probing a peer's zero TCP window.
has_full_window() {
    [[ $("$LAB" on "$1" ss -Htno) == *persist* ]]
}

is_retransmitting() {
    [[ $("$LAB" on "$1" ss -Htni "${@:2}") == *backoff:* ]]
}

# reset HOST FILTER... - aborts the matching connections there, as a firewall's reset would.
reset() {
    "$LAB" on "$1" ss -HtK "${@:2}" >/dev/null
    if has_socket "$@"; then skip "this kernel does not let ss abort a connection"; fi
}

SUM="2 ranks say * = 500000500000"

@test "ranks get past an address that every host has, and a first one that leads nowhere" {
    for host in 5 6; do
        # The bridge has no ports. 10.78.0.x is listed first, and looks as good as eth0's address.
        "$LAB" on "n$host" sh -ec "
            ip link add docker0 type bridge && ip link set docker0 up
            ip address add 172.17.0.1/16 dev docker0
            ip address add 10.78.0.$host/32 dev lo
            ip address add 10.78.0.10$host/24 dev docker0"
    done
    # With one port for all, docker0's address leads to a rank, but to the wrong one.
    run lab_mpirun -H n5,n6 --mca port_range 5000:5000 "$EXAMPLES/reduce_sum"
    expect 0 "$SUM"
    run limited "$LAB" on n5 "$STAGE/bin/mpirun" -H n5,n6 --mca plm_rsh_agent "ssh -n" "$EXAMPLES/reduce_sum"
    expect 0 "$SUM"
    for host in n5 n6; do
        "$LAB" on $host sh -ec "ip link delete docker0; ip address flush dev lo scope global"
    done
}

@test "a job runs on hosts that have only IPv6, even if its agents must connect back" {
    for host in 7 8; do
        "$LAB" on "n$host" sh -ec "ip -4 address flush dev eth0; ip address add fd77::$host/64 dev eth0 nodad"
    done
    for rsh in ssh "ssh -n"; do
        run limited "$LAB" on n7 "$STAGE/bin/mpirun" -H fd77::7,fd77::8 --mca plm_rsh_agent "$rsh" \
            "$EXAMPLES/reduce_sum"
        expect 0 "$SUM"
    done
}

@test "the interface lists choose the network, by name or by subnet" {
    ip -n "$SSH_LAB-n1" link add fast type veth peer name fast netns "$SSH_LAB-n2"
    for host in 1 2; do
        "$LAB" on "n$host" sh -ec "ip address add 10.79.0.$host/24 dev fast; ip link set fast up"
    done
    local port=5000 choice list address
    for choice in INCLUDE=fast,10.79.0.2 INCLUDE=10.79.0.0/24,10.79.0.2 EXCLUDE=eth0,10.79.0.2 \
        EXCLUDE=10.77.0.0/16,10.79.0.2 INCLUDE=absent,10.77.0.2; do
        IFS=, read -r list address <<<"$choice"
        begin $((++port)) n1,n2 "send ready poll_until=go" "receive ready" \
            "MUSTER_BTL_TCP_IF_$list" MUSTER_PORT_RANGE=$port
        has_socket n1 state established dst "$address:$port"
    done
    touch go
    expect_done {5001..5005}
    run lab_mpirun -H n1,n2 -iface fast "$EXAMPLES/reduce_sum"
    expect 0 "$SUM"
    "$LAB" on n1 ip link delete fast
}

@test "ranks listen within the port range of each dialect, and the next job can reuse it" {
    for range in "OMPI_MCA_btl_tcp_port_min_v4=5100 OMPI_MCA_btl_tcp_port_range_v4=2" \
        "OMPI_MCA_btl_tcp_port_min_v6=5100 OMPI_MCA_btl_tcp_port_range_v6=2" \
        {MPIR_CVAR_CH3,MPICH,I_MPI}_PORT_RANGE=5100:5101; do
        # shellcheck disable=SC2086
        start_named range limited "$LAB" on n1 env $range "$STAGE/bin/mpirun" --mca btl tcp \
            -np 1 "$PROGRAMS/steps" send ready poll_until=go : -np 1 "$PROGRAMS/steps" receive ready
        eventually are_ready range
        [[ $({ ports_of n1 "$(pid_of range 0)" && ports_of n1 "$(pid_of range 1)"; } | sort | xargs) == "5100 5101" ]]
        touch go
        expect_done range
        rm go range.log
    done
}

@test "mpirun listens for its agents within its own range, or else the ranks'" {
    printf '#!/bin/bash\necho "$6" >port; exec "%s" on "$@" </dev/null\n' "$LAB" >rsh
    chmod +x rsh
    for range in OMPI_MCA_oob_tcp_dynamic_ipv4_ports=22,5200-5209 {MPIEXEC,MPICH}_PORT_RANGE=5200:5209; do
        run limited "$LAB" run env "$range" "$STAGE/bin/mpirun" -H n1 --mca plm_rsh_agent ./rsh hostname
        expect 0 n1
        [[ $(<port) == 5200 ]]
    done
}

@test "a range that is full or malformed, or a malformed subnet, is an error" {
    run limited "$LAB" on n1 "$STAGE/bin/mpirun" -np 2 --mca btl tcp --mca port_range 2222:2223 "$EXAMPLES/reduce_sum"
    [[ $status != 0 && $output == *"no port in 2222:2223 is free (Address already in use); "*" widen port_range"* ]]
    MPIEXEC_PORT_RANGE=22:22 run lab_mpirun -H n1 --mca plm_rsh_agent "ssh -n" true
    expect 125 "mpirun: no port in 22:22 is free; widen oob_tcp_dynamic_ipv4_ports" "mpirun: cannot reach n1: *"
    I_MPI_PORT_RANGE=6000:5000 run lab_mpirun -H n1 true
    expect 2 "mpirun: the setting port_range needs ports *, not '6000:5000'"
    run lab_mpirun -H n1 --mca btl_tcp_port_min_v4 70000 true
    expect 2 "mpirun: the setting btl_tcp_port_min_v4 needs *, not '70000'"
    run lab_mpirun -H n1 --mca btl_tcp_if_exclude lo,10.77.0.0/33 true
    expect 2 "mpirun: the setting btl_tcp_if_exclude needs interfaces or subnets, *, not 'lo,10.77.0.0/33'"
}

# bats test_tags=unsanitized
@test "a short outage, a stopped rank and a busy peer all lose nothing" {
    local first="ready compute_until=cut send" second="ready poll_until=mended receive" # the second never connects
    # The outage lasts 5 s. That is longer than ARP tries for, and than a host_timeout of 1 allows.
    begin no_arp n1,n2 "$first" "$second" MUSTER_HOST_TIMEOUT=6
    begin no_syn n3,n4 "$first" "$second" MUSTER_HOST_TIMEOUT=6
    begin no_limit n3,n4 "$first" "$second" MUSTER_HOST_TIMEOUT=0
    begin computing n3,n4 "ready compute_until=cut post compute_until=mended poll_until=mended" "$second" \
        MUSTER_HOST_TIMEOUT=1
    begin stopped n3,n4 "$first" "$second" MUSTER_HOST_TIMEOUT=1 MUSTER_PORT_RANGE=5300
    begin established n3,n4 "send ready compute_until=cut send receive" "receive ready receive send" \
        MUSTER_HOST_TIMEOUT=6
    # Without its progress thread, a rank that computes neither answers nor reads.
    begin unanswered n5,n6 "ready send" "ready compute_until=mended receive" MUSTER_HOST_TIMEOUT=1 \
        MUSTER_PROGRESS_THREAD=0
    begin full_window n5,n6 "send ready send_many" "receive ready compute_until=mended receive_many" \
        MUSTER_HOST_TIMEOUT=1 MUSTER_PROGRESS_THREAD=0
    eventually has_full_window n5
    "$LAB" on n1 ip neighbour flush dev eth0
    "$LAB" on n2 ip link set eth0 arp off
    drop 3 4
    touch cut
    eventually has_socket n3 state syn-sent dport = :5300
    kill -STOP "$(pid_of stopped 0)"
    sleep 5 # the length of the outage
    has_full_window n5
    "$LAB" on n2 ip link set eth0 arp on
    restore 3 4
    kill -CONT "$(pid_of stopped 0)"
    touch mended
    expect_done no_arp no_syn no_limit computing stopped established unanswered full_window
}

# bats test_tags=unsanitized
@test "ranks that cannot connect, or are cut off later, name both ends and the addresses" {
    "$LAB" on n2 ip address add 10.77.0.102/24 dev eth0
    "$LAB" on n1 sh -ec "ip route add prohibit 10.77.0.2; ip route add prohibit 10.77.0.102"
    begin refused n1,n2 "ready send" "ready poll_until=never" MUSTER_HOST_TIMEOUT=0 MUSTER_PORT_RANGE=5400
    begin silent n3,n4 "ready compute_until=cut send" "ready poll_until=never" MUSTER_HOST_TIMEOUT=1
    begin cut_off n3,n4 "send receive ready compute_until=cut send receive" "receive send ready receive send" \
        MUSTER_HOST_TIMEOUT=1
    begin cut_off_when_full n3,n4 "send ready send_many receive" "receive ready compute_until=never" \
        MUSTER_HOST_TIMEOUT=1 MUSTER_PROGRESS_THREAD=0
    begin cut_off_at_the_end n3,n4 "send receive ready compute_until=cut send" \
        "receive send ready compute_until=cut receive" MUSTER_HOST_TIMEOUT=1
    # In these two, the receiver's one finalize query is acknowledged before the cut, and it then
    # sends nothing more. So only the sender can notice, from within MPI_Finalize.
    local last_message=("send receive ready compute_until=cut send" "receive send ready receive")
    begin last_dropped n3,n4 "${last_message[@]}" MUSTER_HOST_TIMEOUT=1
    begin last_reset n3,n4 "${last_message[@]}" MUSTER_HOST_TIMEOUT=0 MUSTER_PORT_RANGE=5401
    sleep 1.5 # a query is sent after a wait of one second
    eventually has_full_window n3
    drop 3 4
    drop 4 3
    touch cut
    eventually is_retransmitting n3 "( dport = :5401 or sport = :5401 )"
    reset n3 "( dport = :5401 or sport = :5401 )"
    finish refused
    expect 16 "mpirun: rank 0 on n1 cannot reach rank 1 on n2: tried port 5400 at 10.77.0.2 (Permission denied), \
10.77.0.102 (Permission denied); *"
    finish silent
    expect 16 "mpirun: rank ? on n? cannot reach rank ? on n?: tried port * at 10.77.0.[34] (Connection timed out); *"
    for name in cut_off cut_off_when_full cut_off_at_the_end last_dropped; do
        finish $name
        expect 16 "mpirun: rank ? on n? cannot reach rank ? on n?: * at 10.77.0.[34] has acknowledged nothing for 4 s; *"
    done
    finish last_reset
    expect 16 "mpirun: rank 0 on n3 cannot reach rank 1 on n4: *"
}

# bats test_tags=unsanitized
@test "a connection that is reset during MPI_Finalize does no harm if it has delivered everything" {
    begin job n5,n6 "send receive ready" "receive send ready compute_until=go" MUSTER_GRACE=0 MUSTER_PORT_RANGE=5500
    eventually are_asleep "$(pid_of job 0)"
    reset n6 "( dport = :5500 or sport = :5500 )"
    sleep 2.5 # rank 0 would report a loss after two seconds
    touch go
    expect_done job
}
