#!/usr/bin/env bats
# Deadlocks end the job, and jobs that only look deadlocked go on.
# shellcheck disable=SC2154
load helpers

setup_file() { lab_up 5; }
teardown_file() { lab_down; }

VERDICT="mpirun: deadlock: every rank is blocked in MPI, and no message is on its way"
RECV="waiting in MPI_Recv to receive from"
WORLD="on MPI_COMM_WORLD"

# start CASE OPTION... - starts that case of deadlocks.c, under its own name.
start() {
    start_named "$1" lab_mpirun "${@:2}" "$PROGRAMS/deadlocks" "$1"
}

@test "the classic deadlocks end the job, and show who waits for whom" {
    start receives -H n1,n2 --summary summary.json
    start missing_rank -H n1:3,n2:3
    start wrong_tag -H n1:2,n2:2
    start wrong_communicator -H n1,n2
    start different_duplicates -H n1:2
    start pairs -H n1:6
    start long_sends -H n1:2
    start some_finalize -H n1,n2:2,n3
    start held_lock -H n1:2
    start idle_threads -H n1 --get-stack-traces --profile

    finish_named receives
    expect 16 "mpirun: rank 0 on n1: $RECV rank 1, tag 1, $WORLD (pid *)" \
        "mpirun: rank 1 on n2: $RECV rank 0, tag 1, $WORLD (pid *)" "$VERDICT"
    grep -q '"first_failure": {"cause": "deadlock"' summary.json
    grep -q "\"rank\": 1, \"host\": \"n2\".*\"pid\": $(grep -oP 'rank 1 on.*pid \K\d+' receives.log)," summary.json
    finish_named missing_rank
    expect 16 "mpirun: ranks 0-4: waiting in MPI_Barrier, $WORLD (pids *, *, * on n1; *, * on n2)" \
        "mpirun: rank 5 on n2: $RECV rank 0, tag 1, $WORLD (pid *)" "$VERDICT"
    finish_named wrong_tag
    expect 16 "mpirun: ranks 0-3: $RECV rank-1, tag 1, $WORLD; it has an unreceived message from that rank, tag 5, $WORLD (*)" \
        "$VERDICT"
    finish_named wrong_communicator
    expect 16 "mpirun: rank 0 on n1: waiting in MPI_Ssend to send to rank 1, tag 1, on other (*)" \
        "mpirun: rank 1 on n2: $RECV rank 0, tag 1, $WORLD; it has an unreceived message from that rank, tag 1, on other, and 1 more (*)" \
        "$VERDICT"
    finish_named different_duplicates
    expect 16 "mpirun: rank "{0,1}" on n1: waiting in MPI_Barrier, on a communicator of 2 ranks with id *" "$VERDICT"
    finish_named pairs
    expect 16 "mpirun: ranks 0,2,4 on n1: $RECV rank+1, *" "mpirun: ranks 1,3,5 on n1: $RECV rank-1, *" "$VERDICT"
    finish_named long_sends
    expect 16 "mpirun: rank "{0,1}" on n1: waiting in MPI_Send to send to rank *" "$VERDICT"
    finish_named some_finalize
    expect 16 "mpirun: rank "{0,1}" on n?: $RECV *" "mpirun: ranks 2-3: waiting in MPI_Finalize (*)" "$VERDICT"
    finish_named held_lock
    expect 16 "mpirun: rank 0 on n1: waiting in MPI_Barrier*" "mpirun: rank 1 on n1: waiting in MPI_Win_lock for the window of rank 0 (*)" "$VERDICT"
    finish_named idle_threads
    [[ $status == 16 && $output == "mpirun: rank 0 on n1: $RECV rank 0, "*stack*"profile of 1 rank"*MPI_Recv*"$VERDICT" ]]
}

# bats test_tags=unsanitized
@test "a deadlock is detected over libfabric and UCX, and a restart or a setting may follow" {
    local program=("$PROGRAMS/deadlocks" missing_rank)
    start_named ofi lab_mpirun -H n1,n2 --mca pml cm --mca mtl_ofi_provider_include 'tcp;ofi_rxm' "${program[@]}"
    start_named ucx lab_mpirun -H n1,n2 --mca pml ucx -x UCX_TLS=tcp "${program[@]}"
    # shellcheck disable=SC2016
    start_named restart mpirun -n 2 --max-restarts 1 sh -c '[ -e "ran.$PMI_RANK" ] && exit
        touch "ran.$PMI_RANK"; exec "$0" receives' "$PROGRAMS/deadlocks"
    start_job "$STAGE/bin/mpirun" -n 1 --mca on_deadlock report "$PROGRAMS/deadlocks" receives
    for name in ofi ucx; do
        finish_named $name
        expect 16 "mpirun: rank 0 on n1: waiting in MPI_Barrier*" "mpirun: rank 1 on n2: $RECV *" "$VERDICT"
    done
    finish_named restart
    expect 0 "mpirun: rank "{0,1}" *" "$VERDICT; restart 1 of 1"
    eventually has_lines 1 "$RECV"
    kill "$job"
    finish_job
    expect 143 "mpirun: warning: ${VERDICT#mpirun: }" "mpirun: rank 0 *" "mpirun: the job was ended by SIGTERM"
    run mpirun --mca on_deadlock kill true
    expect 2 "mpirun: *on_deadlock*end, report or ignore*"
}

@test "whatever might yet move rules a deadlock out" {
    local name
    for name in sleeping polling late_thread alarm_clock own_child stopped debugged; do
        start $name -H n1,n2
    done
    start_named thread_from_init lab_mpirun -H n1:2 -n 1 "$PROGRAMS/deadlocks" thread_from_init early \
        : -n 1 sh -c 'sleep 2; exec "$@"' sh "$PROGRAMS/deadlocks" thread_from_init
    start_named parent lab_mpirun -H n1:2 -n 1 -q "$PROGRAMS/deadlocks" working_parent
    start accepting -H n1,n2
    start slow_child -H n1:3 -n 2
    start slow_network -H n3,n4 --host-timeout 100
    "$LAB" on n5 sh -c 'echo 4096 4194304 4194304 >/proc/sys/net/ipv4/tcp_wmem'
    "$LAB" on n5 tc qdisc add dev eth0 root tbf rate 400kbit burst 8kb latency 100ms
    start slow_bulk -H n5,n1
    start_named ignored lab_mpirun -H n1 --mca on_deadlock ignore --timeout 8 "$PROGRAMS/deadlocks" receives
    eventually test -s stopped.log
    kill -STOP "$(<stopped.log)"
    eventually grep -qz 'ready.ready' slow_network.log
    "$LAB" on n3 ip neigh replace 10.77.0.4 lladdr 02:00:00:00:00:01 dev eth0
    touch cut

    # A real deadlock that starts later shows that there has been time for a false alarm.
    run lab_mpirun -H n1,n2 sh -c 'sleep 3; exec "$@"' sh "$PROGRAMS/deadlocks" receives
    [[ $status == 16 ]]
    run -1 grep -i deadlock ./*.log

    touch go
    "$LAB" on n3 ip neigh del 10.77.0.4 dev eth0
    "$LAB" on n5 tc qdisc del dev eth0 root
    run lab_mpirun -H n1 "$PROGRAMS/deadlocks" connecting
    kill -KILL "$(<stopped.log)"
    for name in sleeping polling late_thread thread_from_init accepting slow_child slow_network slow_bulk; do
        finish_named $name
        [[ $status == 0 && $output == *"passed on 2 ranks"* ]] || { echo "$name: $output" && false; }
    done
    finish_named parent
    expect 16 "1 cases passed on 1 ranks" "mpirun: spawned job 2: rank 0 on n1: $RECV *" \
        "mpirun: spawned job 2: ${VERDICT#mpirun: }"
    for name in alarm_clock:7 own_child:7 stopped:137 debugged:16 ignored:124; do
        finish_named "${name%:*}"
        [[ $status == "${name#*:}" ]] || { echo "$name: $status $output" && false; }
    done
}

# bats test_tags=slow
@test "where another thread might act, a deadlock is reported after a minute, and the job goes on" {
    /usr/bin/python3 -c 'import mpi4py' || skip "this needs mpi4py"
    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1,n2 --library muster /usr/bin/python3 -c \
        'from mpi4py import MPI; MPI.COMM_WORLD.recv(source=1 - MPI.COMM_WORLD.rank)'
    LIMIT=120 start slow_file -H n1,n2
    LIMIT=120 start computing_thread -H n1,n2
    sleep 55
    [[ ! -s log ]]
    eventually has_lines 3 mpirun
    sleep 10
    touch go
    for name in slow_file computing_thread; do
        finish_named $name
        expect 0 "1 cases passed on 2 ranks"
    done
    kill "$job"
    finish_job
    expect 143 "mpirun: warning: possible deadlock: *" "mpirun: rank "{0,1}" on n?: waiting in MPI_Mprobe *" \
        "mpirun: the job was ended by SIGTERM"
}
