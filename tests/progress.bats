#!/usr/bin/env bats
# Messages always move: flow control, and progress while ranks are outside MPI.
# shellcheck disable=SC2154
load helpers

# one_case PROGRAM CASE RANKS OPTION...
one_case() {
    run mpirun -np "${@:3}" "$PROGRAMS/$1" "$2"
    expect 0 "1 cases passed on $3 ranks"
}

# on_both PROGRAM CASE OPTION... - runs it on two ranks, over shared memory and over TCP.
on_both() {
    one_case "$1" "$2" 2 "${@:3}"
    one_case "$1" "$2" 2 "${@:3}" --mca btl tcp
}

@test "short sends wait only once the receiver holds its budget" {
    on_both flow_control sends_stop_at_the_budget --mca eager_budget 65536
    on_both flow_control pairs_in_the_other_order --mca eager_budget 1000000
    one_case flow_control one_pair_may_use_the_budget 24
}

# bats test_tags=unsanitized
@test "two of 200 ranks may use the whole budget, and all may fill one ring" {
    one_case flow_control one_pair_may_use_the_budget 200
    one_case flow_control many_senders_fill_one_ring 200
}

# bats test_tags=unsanitized
@test "freed sends take bounded memory, and never deadlock" {
    one_case flow_control freed_sends_do_not_pile_up 2
    one_case flow_control freed_sends_may_all_precede_their_receives 2
}

@test "many cancels take near-linear time" { one_case flow_control many_cancels 2; }

@test "a writer that stalls in the middle of a frame does not make the reader spin" {
    one_case flow_control a_stalled_writer_lets_the_reader_sleep 2
}

@test "a first connection is made while either end is outside MPI" {
    one_case progress first_message_with_sender_away 2 --mca btl tcp
    one_case progress first_message_with_receiver_away 2 --mca btl tcp
}

@test "collectives through shared memory move while their ranks are outside MPI" {
    one_case progress collectives_within_a_host 4
}

@test "the progress thread parks, takes no signals, and leaves a forked child free" {
    on_both progress the_thread_parks_and_takes_no_signals
    on_both progress a_forked_child_can_ask_and_exit
}

@test "the progress thread's faults go to the program's handler" {
    on_both progress the_programs_handler_gets_the_threads_faults
}

# bats test_tags=unsanitized
@test "the progress thread does not keep a process alive" {
    run mpirun -np 2 "$PROGRAMS/progress" the_last_thread_exits
    expect 1 "mpirun: rank 1 * without calling MPI_Finalize*"
}

@test "a receiver on the same host copies a long message from a stopped sender" {
    local scope=/proc/sys/kernel/yama/ptrace_scope
    [[ ! -e $scope || $(<$scope) -lt 2 ]] || skip "this kernel lets no process read another"
    one_case progress a_stopped_sender_is_pulled_from 2
}

@test "where the receiver may not read the sender, frames carry the message, in silence" {
    one_case progress pulling_may_be_denied 2
    one_case progress pulling_may_be_denied 2 -x PULL_FIRST=1
    one_case progress messages_of_every_kind 2 --mca shm_pull 0
}

@test "without the progress thread, windows still get one" {
    run mpirun -np 2 --mca btl tcp --mca progress_thread 0 "$PROGRAMS/windows"
    expect 0 "* cases passed on 2 ranks"
}
