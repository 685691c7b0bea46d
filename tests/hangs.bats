#!/usr/bin/env bats
# Jobs that hang: the report of what each rank waits for, and waits for a rank that has finalized.
# shellcheck disable=SC2016,SC2154
load helpers

setup_file() { lab_up 2; }
teardown_file() { lab_down; }

# shows_states LINE... - asks mpirun for one report, and compares it with the lines. A wait shows
# only once it has lasted a while, so tests ask `eventually`. The file "mismatch" has any difference.
shows_states() {
    local before
    before=$(wc -l <log)
    kill -QUIT "$job"
    eventually has_lines $((before + 1)) '' && eventually are_asleep "$job" || return
    status=0
    output=$(tail -n +$((before + 1)) log | sed 's/ (pids\{0,1\} [^)]*)$//')
    expect 0 "$@" >mismatch
}

@test "SIGQUIT shows what each rank waits for, with like ranks on one line, and the job goes on" {
    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1:5,n2:5 "$PROGRAMS/scenario" deadlock
    eventually has_lines 10 ready
    eventually shows_states \
        "mpirun: rank 0 on n1: waiting in MPI_Ssend to send to rank 1, tag 4, on a communicator of 3 ranks with id *" \
        "mpirun: rank 1 on n1: waiting in MPI_Ssend to send to rank 2, tag 4, on a communicator of 3 ranks with id *" \
        "mpirun: rank 2 on n1: waiting in MPI_Ssend to send to rank 0, tag 4, on a communicator of 3 ranks with id *" \
        "mpirun: ranks 3,5: waiting in MPI_Recv to receive from rank 9, tag 7, on MPI_COMM_WORLD" \
        "mpirun: rank 4 on n1: waiting in MPI_Wait to receive from any rank, any tag, on MPI_COMM_WORLD" \
        "mpirun: ranks 6-7 on n2: waiting in MPI_Barrier, on MPI_COMM_WORLD" \
        "mpirun: rank 8 on n2: polling with MPI_Iprobe" \
        "mpirun: rank 9 on n2: running, and not waiting in MPI" || { cat mismatch && false; }
    kill "$job"
    finish_job
    [[ $status == 143 ]]
}

@test "--timeout shows what each rank waits for, and ends the job" {
    run lab_mpirun -H n1:2,n2:2 --timeout 3 "$PROGRAMS/scenario" ring_deadlock
    expect 124 ready{,,,} \
        "mpirun: ranks 0-3: waiting in MPI_Recv to receive from rank-1, tag 1, on MPI_COMM_WORLD (pids *, * on n1; *, * on n2)" \
        "mpirun: the job was ended at its time limit of 3 s"
}

@test "a rank whose waits are all short is shown as in MPI, on a fast link or a throttled one" {
    local options
    "$LAB" on n1 tc qdisc add dev eth0 root tbf rate 10mbit burst 8kb latency 100ms
    for options in "-H n2:2" "-H n1,n2 -x LENGTH=30000"; do
        # shellcheck disable=SC2086
        start_job "$LAB" run "$STAGE/bin/mpirun" $options "$PROGRAMS/deadlocks" ping_pong
        eventually has_lines 2 ready
        kill -QUIT "$job"
        eventually has_lines 1 'mpirun: ranks* 0'
        kill "$job"
        finish_job
        [[ $output == *": "@(in MPI most of the time, mainly|waiting)" in MPI_Sendrecv_replace"* ]]
        [[ $output != *running* ]]
    done
    "$LAB" on n1 tc qdisc del dev eth0 root
}

@test "the report gives the pid of a wrapper's MPI program" {
    start_job "$STAGE/bin/mpirun" -n 1 --mca on_deadlock ignore sh -c '"$0" stopped; exit' "$PROGRAMS/deadlocks"
    eventually has_lines 1 ''
    kill -QUIT "$job"
    eventually has_lines 1 "rank 0 on localhost: .* (pid $(head -1 log))"
    kill "$job"
    finish_job
}

@test "ranks that are stopped, late for MPI_Init or out of reach are shown as such" {
    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1:3,n2 sh -c 'echo ready
        case $PMI_RANK in 0) exec "$0" ;; 1) kill -STOP $$ ;; esac; exec sleep 600' "$EXAMPLES/hello_mpi"
    eventually has_lines 4 ready
    eventually shows_states "mpirun: rank 0 on n1: waiting in MPI_Init" "mpirun: rank 1 on n1: stopped" \
        "mpirun: ranks 2-3: running, without having called MPI_Init" || { cat mismatch && false; }
    "$LAB" cut n2
    kill -QUIT "$job"
    eventually has_lines 1 'rank 3 on n2: unknown; the host does not answer'
    "$LAB" mend n2
    kill "$job"
    finish_job
}

@test "waiting for a rank that has finalized ends the job, and blames that rank" {
    local blame="mpirun: rank 1 on n? called MPI_Finalize while rank 0 on n1 was waiting in"
    local name
    for name in receive probe; do
        start_named $name lab_mpirun -H n1,n2 "$PROGRAMS/scenario" ${name}_with_finalized_peer
    done
    for name in barrier send detach second_request; do
        start_named $name lab_mpirun -H n1:2 "$PROGRAMS/scenario" ${name}_with_finalized_peer
    done
    finish_named receive
    expect 16 "$blame MPI_Recv to receive from it, tag 3, on MPI_COMM_WORLD"
    finish_named barrier
    expect 16 "$blame MPI_Barrier, on MPI_COMM_WORLD"
    finish_named probe
    expect 16 "$blame MPI_Probe to receive from any rank, tag 3, on MPI_COMM_WORLD"
    finish_named send
    expect 16 "$blame MPI_Finalize to send to it, tag 3"
    finish_named detach
    expect 16 "$blame MPI_Buffer_detach to send to it, tag 3"
    finish_named second_request
    expect 16 "$blame MPI_Waitall to receive from it, tag 3, on MPI_COMM_WORLD"
}

@test "a barrier through shared memory notices a rank that has finalized" {
    run mpirun -np 4 "$PROGRAMS/scenario" barrier_with_finalized_peer
    expect 16 "mpirun: rank 3 on localhost called MPI_Finalize while rank 0 on localhost was waiting in MPI_Barrier, on MPI_COMM_WORLD"
}

@test "waiting for a rank that has finalized ends the job under Hydra too" {
    need_peers
    run limited mpirun.mpich -n 2 sh -c 'exec "$0" receive_with_finalized_peer 2>>errors' "$PROGRAMS/scenario"
    [[ $status != 0 && $(<errors) == *"rank 0: rank 1 called MPI_Finalize while this one was waiting in MPI_Recv"* ]]
}

@test "a wait that another rank can still end is left alone" {
    run lab_mpirun -H n1:2,n2 "$PROGRAMS/scenario" waits_that_can_end
    expect 0 "got 1 from request 1, then 2"
}

@test "a wait is left alone for as long as another thread could cancel it" {
    start_named cancel mpirun -np 2 "$PROGRAMS/cancelling_thread" cancel
    start_named leave mpirun -np 2 "$PROGRAMS/cancelling_thread" leave
    finish_named cancel
    expect 0
    finish_named leave
    expect 16 "mpirun: rank 1 on localhost called MPI_Finalize while * MPI_Wait *"
}

# bats test_tags=unsanitized
@test "a finalize query to an unreachable rank does no harm if no message needs that rank" {
    "$LAB" on n1 ip route add prohibit 10.77.0.2
    "$LAB" on n2 ip route add prohibit 10.77.0.1
    run lab_mpirun -H n1,n2,head --grace 0 "$PROGRAMS/scenario" idle_workers
    expect 0
}
