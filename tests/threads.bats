#!/usr/bin/env bats
# MPI_THREAD_MULTIPLE, and the helper thread. .ci/run runs this file under ThreadSanitizer too.
# shellcheck disable=SC2154
load helpers

# threads RANKS OPTION...
threads() {
    run mpirun -np "$@" "$PROGRAMS/threads"
    expect 0 "8 cases passed on $1 ranks"
}

@test "threads share a rank that is alone" { threads 1; }
@test "threads share ranks over shared memory" { threads 2; }
@test "threads share ranks over TCP" { threads 3 --mca btl tcp; }
@test "threads share ranks that sleep at once" { threads 2 --mca spin_us 0; }

@test "the helper thread shares a rank with a program that has no threads" {
    run mpirun -np 2 --mca btl tcp "$PROGRAMS/windows" requests
    expect 0 "1 cases passed on 2 ranks"
}

@test "any thread may ask whether MPI is initialised while windows come and go" {
    run mpirun -np 2 --bind-to none "$PROGRAMS/windows" any_thread_may_inquire
    expect 0 "1 cases passed on 2 ranks"
}

# ThreadSanitizer holds the ring to C's memory model, and so to CPUs that order less than this one.
@test "unit: rings, doorbells and address order" {
    limited "$BUILD/tests/unit/transport"
}
