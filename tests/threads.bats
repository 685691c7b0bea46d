#!/usr/bin/env bats
# MPI_THREAD_MULTIPLE, and the progress thread. .ci/run runs this file under ThreadSanitizer too.
# shellcheck disable=SC2154
load helpers

# threads RANKS OPTION...
threads() {
    run mpirun -np "$@" "$PROGRAMS/threads"
    expect 0 "10 cases passed on $1 ranks"
}

@test "threads call MPI at once, in a job of one rank" { threads 1; }
@test "threads call MPI at once, over shared memory" { threads 2; }
@test "threads run collectives at once, through shared memory" { threads 3; }
@test "threads call MPI at once, over TCP" { threads 3 --mca btl tcp; }
@test "threads call MPI at once, in ranks that never spin" { threads 2 --mca spin_us 0; }

@test "the progress thread runs beside a program that has no threads of its own" {
    run mpirun -np 2 --mca btl tcp "$PROGRAMS/windows" requests
    expect 0 "1 cases passed on 2 ranks"
}

@test "what has been started keeps moving while its rank is outside MPI" {
    for btl in sm tcp; do
        run mpirun -np 2 --mca btl "$btl" "$PROGRAMS/progress"
        expect 0 "8 cases passed on 2 ranks"
    done
}

@test "at every thread level, other threads may make the calls that are always thread-safe" {
    run mpirun -np 2 "$PROGRAMS/reentrant" info_from_other_threads
    expect 0 "1 cases passed on 2 ranks"
}

@test "a signal handler may make MPI calls while it interrupts one" {
    run mpirun -np 2 "$PROGRAMS/reentrant" calls_from_a_handler
    expect 0 "1 cases passed on 2 ranks"
}

@test "any thread may ask whether MPI is initialised while windows come and go" {
    run mpirun -np 2 --bind-to none "$PROGRAMS/windows" any_thread_may_inquire
    expect 0 "1 cases passed on 2 ranks"
}

# ThreadSanitizer checks the ring against C's memory model, which covers weakly ordered CPUs too.
@test "unit: shared memory, and putting frames back in order" {
    limited "$BUILD/tests/unit/transport"
}
