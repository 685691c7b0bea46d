#!/usr/bin/env bats
# A stranger is any process that connects to a job's sockets and is not part of that job.
# It must neither disturb the job nor join it.
# shellcheck disable=SC2016,SC2154
load helpers
load steps

setup_file() {
    export CLIENT=$BATS_FILE_TMPDIR/client
    # shellcheck disable=SC2046
    cc -D_GNU_SOURCE "$SOURCE/tests/pmix/client.c" $(pkg-config --cflags --libs pmix) -o "$CLIENT"
    lab_up 3
}

teardown_file() { lab_down; }

# start_stranger HOST ARGUMENT... - runs stranger.py there until `stop_stranger`, and returns once it is under way.
start_stranger() {
    limited "$LAB" on "$1" python3 "$SOURCE/tests/stranger.py" "${@:2}" >stranger.log 3>&- &
    stranger=$!
    eventually grep -qs ready stranger.log
}

stop_stranger() {
    touch leave
    wait "$stranger"
}

variable_of() {
    grep -zoP "^$2=\K.*" "/proc/$1/environ" | tr -d '\0'
}

@test "a rank's port survives a scan, garbage and a flood, and a peer that was evicted connects again" {
    # Rank 0 connects and then says nothing, which takes a rank without its progress thread.
    begin job n1,n2 "post ready compute_until=go receive" "ready poll_until=counted receive send" \
        MUSTER_PROGRESS_THREAD=0
    local port pid
    pid=$(pid_of job 1)
    port=$(ports_of n2 "$pid")
    prlimit --pid "$pid" --nofile=128
    start_stranger n3 10.77.0.2 "$port"
    eventually has_socket n1 state close-wait dport = ":$port"
    touch go
    eventually has_socket n1 state established dport = ":$port"
    (($(find "/proc/$pid/fd" -type l | wc -l) < 64))
    touch counted
    expect_done job
    stop_stranger
}

@test "a rank that is short of descriptors evicts strangers to accept its peer" {
    begin job n1,n2 "ready compute_until=go send" "ready poll_until=go receive"
    prlimit --pid "$(pid_of job 1)" --nofile=24
    start_stranger n3 10.77.0.2 "$(ports_of n2 "$(pid_of job 1)")"
    touch go
    expect_done job
    stop_stranger
}

@test "a rank of another job is turned away, and finds its own peer" {
    # To n1, n3's first address is n2's. Both jobs have a rank 1 at the same port.
    "$LAB" on n2 ip address add 10.77.0.100/32 dev lo
    "$LAB" on n3 sh -ec "ip address add 10.77.0.100/32 dev lo; echo 1 >/proc/sys/net/ipv4/conf/eth0/arp_ignore"
    begin own n1,n2 "ready compute_until=go send" "ready receive" MUSTER_PORT_RANGE=5000:5001
    begin other n1,n3 "send receive ready" "receive send ready" MUSTER_PORT_RANGE=5000:5001
    expect_done other
    has_socket n2 state time-wait src 10.77.0.100:5000
    touch go
    expect_done own
}

@test "an agent connects back through a scan, garbage and a flood" {
    printf '#!/bin/bash\necho "$6" >port; eventually test -e go; exec ssh -n "$@"\n' >rsh
    chmod +x rsh
    start_job prlimit --nofile=128 "$LAB" run "$STAGE/bin/mpirun" -H n1,n2 --mca plm_rsh_agent ./rsh hostname
    eventually test -s port
    start_stranger n3 10.77.0.254 "$(<port)"
    touch go
    finish_job
    expect_sorted 0 n1 n2
    stop_stranger
}

@test "strangers of the job's own user, and another job's client, do not even start the PMIx server" {
    MUSTER_PMIX_LIBRARY=/no/libpmix.so begin job n1,n2 "ready compute_until=go send" "ready receive"
    local address
    address=$(variable_of "$(pid_of job 0)" PMIX_SERVER_URI4)
    start_stranger n1 127.0.0.1 "${address##*:}"
    run limited "$LAB" on n1 "$STAGE/bin/mpirun" -np 1 \
        env PMIX_SERVER_URI{2,21,3,4,41}="$address" "$CLIENT" describe
    [[ $status == 1 && $output == *"not true: (PMIx_Init"* ]]
    touch go
    expect_done job
    stop_stranger
}

@test "PMIx clients are served while strangers are at our port and at libpmix's" {
    start_job "$LAB" on n1 "$STAGE/bin/mpirun" -np 1 "$CLIENT" stay_connected : \
        -np 1 sh -c 'eventually test -e late; exec "$0" stay_connected' "$CLIENT"
    eventually has_lines 1 ready
    local agent ports
    agent=$(cut -d' ' -f2 log)
    mapfile -t ports < <(ports_of n1 "$agent")
    [[ ${#ports[@]} == 2 ]]
    start_stranger n1 127.0.0.1 "${ports[@]}"
    touch late
    eventually has_lines 2 ready
    (($(find "/proc/$agent/fd" -type l | wc -l) < 150))
    touch go
    finish_job
    expect 0 "ready *" "ready *"
    stop_stranger
}

@test "only the job's own user can connect again as a rank, and strangers do not hinder that" {
    start_job "$LAB" on n1 "$STAGE/bin/mpirun" -np 1 bash -c 'echo $$ >pid; eventually test -e go
        exec "$0" {PMI_FD}>&-' "$EXAMPLES/hello_mpi"
    eventually test -s pid
    local address name
    address=$(variable_of "$(<pid)" MUSTER_REJOIN | cut -d' ' -f4)
    name=$(variable_of "$(<pid)" PMIX_NAMESPACE)
    # ask USER JOB RANK - prints the agent's reply, and how many descriptors came with it.
    ask() {
        limited "$LAB" on n1 python3 -c 'import os, socket, struct, sys
address, user, name, rank = sys.argv[1:]
os.setuid(int(user))
agent = socket.socket(socket.AF_UNIX)
agent.connect("\0" + address)
agent.sendall(struct.pack("64si", name.encode(), int(rank)))
reply, rights, *_ = agent.recvmsg(1, 64)
print(*reply, len(rights))' "$address" "$@"
    }
    [[ $(ask 0 "$name" 0) == "0 1" ]]
    for claim in "65534 $name 0" "0 ${name}0 0" "0 $name 1" "0 $name -1"; do
        # shellcheck disable=SC2086
        [[ $(ask $claim) == "1 0" ]]
    done
    start_stranger n1 unix "$address"
    touch go
    finish_job
    expect 0 "Hello from rank 0 of 1 on n1"
    stop_stranger
}

@test "garbage and descriptors at the doorbells do not disturb shared memory" {
    # The stranger writes to rank 1 while it waits in MPI_Init for the memory that rank 0 will make.
    start_job "$LAB" on n1 "$STAGE/bin/mpirun" \
        -np 1 sh -c 'eventually test -e go; exec "$0" send_many receive' "$PROGRAMS/steps" : \
        -np 1 sh -c 'echo $$ >pid; exec "$0" receive_many send' "$PROGRAMS/steps"
    has_doorbell() { [[ -s pid && $("$LAB" on n1 ss -Hxap) == *u_dgr*"pid=$(<pid),"* ]]; }
    eventually has_doorbell
    start_stranger n1 doorbell "$(<pid)"
    touch go
    finish_job
    expect 0 "done"
    stop_stranger
}

@test "no command line or verbose message holds a forwarded value or the job's name" {
    export NAMED=value-$RANDOM-$$ UNNAMED=value-$$-$RANDOM
    for rsh in ssh "ssh -n"; do
        start_job "$LAB" run "$STAGE/bin/mpirun" -v -H head,n1 -x NAMED --mca plm_rsh_agent "$rsh" \
            "$PROGRAMS/steps" ready compute_until=go
        eventually has_lines 2 "is ready"
        local pid host
        pid=$(grep -oP '^rank 1 is ready as \K\d+' log)
        for name in NAMED UNNAMED PMIX_NAMESPACE; do variable_of "$pid" $name && echo; done >secrets
        [[ $(grep -c . secrets) == 3 ]]
        for host in head n1; do "$LAB" pids $host | xargs ps -ww -o args= -p; done >commands
        grep -q -e --agent commands
        touch go
        finish_job
        [[ $status == 0 && $output == *running* ]]
        run -1 grep -Ff secrets commands log
        run -1 grep -E '[0-9a-f]{32}' log # nor a connect-back token
        [[ $rsh != ssh ]] || run -1 grep -E '[0-9a-f]{32}' commands
        rm go log
    done
}
