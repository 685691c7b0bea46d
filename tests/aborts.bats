#!/usr/bin/env bats
# A rank ends its job whatever state it is in, and its last output is not lost.
# shellcheck disable=SC2016,SC2154
load helpers

ABORTED="mpirun: rank 1 on localhost aborted the job with code"
BAD_RANK="muster: rank 1: MPI_Send: * (MPI_ERR_RANK)"

# begin STATE-ENDING... - starts those cases of tests/mpi/aborts side by side. The wrapper outlives
# its program, so only a word from the library can end the job.
begin() {
    local name
    for name; do
        start_named "$name" mpirun -np 2 sh -c '"$@"; exec sleep 600' sh "$PROGRAMS/aborts" "${name%-*}" "${name#*-}"
    done
}

# ends NAME STATUS LINE... - that job gives this result, and has flushed the file that it was writing.
ends() {
    finish_named "$1"
    expect "${@:2}" && [[ $(<"$1.file") == "last record" ]]
}

@test "a rank ends its job although another thread holds a FILE" {
    begin held_{input,output}-{abort,error,hopeless_wait}
    for state in held_{input,output}; do
        ends "$state-abort" 7 "last words" "$ABORTED 7"
        ends "$state-hopeless_wait" 16 "last words" "mpirun: rank 0 on localhost called MPI_Finalize while *"
        finish_named "$state-error"
        expect_sorted 6 "last words" "$ABORTED 6" "$BAD_RANK"
    done
}

@test "a rank ends its job although its output is blocked or broken" {
    begin full_pipes-{abort,error} broken_pipe-abort long_write-abort
    start_named long_write-error limited "$PROGRAMS/aborts" long_write error
    ends full_pipes-abort 7 "$ABORTED 7"
    ends full_pipes-error 6 "$ABORTED 6"
    ends broken_pipe-abort 7 "$ABORTED 7"
    ends long_write-abort 7 "last words" "$ABORTED 7"
    ends long_write-error 6 "muster: rank 0: MPI_Send: *" "last words"
}

@test "an abort ends the job while nothing reads mpirun's output, and its last words come later" {
    is_full() {
        local before=${written:-}
        written=$(grep -s wchar "/proc/$(<pid1)/io")
        sleep 0.1 # for this long, the rank has been unable to write
        [[ $written == "$before" ]]
    }
    mpirun -np 2 sh -c 'echo $$ >pid$PMI_RANK; exec "$0" slow_reader abort' "$PROGRAMS/aborts" 2>errors |
        { eventually has_input && eventually is_full && touch blocked &&
            eventually is_reaped "$(<pid0)" && eventually is_reaped "$(<pid1)" && grep .; } >out
    [[ $(<out) == "last words" && $(<errors) == "$ABORTED 7" ]]
}

# bats test_tags=unsanitized
@test "a signal handler ends the job although it has interrupted stdio or malloc" {
    begin fault_in_{stdio,malloc}-abort fault_in_malloc-error
    ends fault_in_stdio-abort 7 "last words" "$ABORTED 7"
    ends fault_in_malloc-abort 7 "last words" "$ABORTED 7"
    ends fault_in_malloc-error 6 "last words" "$ABORTED 6"
}
