#!/usr/bin/env bats
# The library at its limits: very many objects, very deep datatypes, full buffers and busy locks.
load helpers

# bats test_tags=unsanitized
@test "a call does not search all the attributes, regions, keys or names that there are" {
    run mpirun -np 1 "$PROGRAMS/many_objects"
    expect 0 "6 cases passed on 1 ranks"
}

@test "a datatype's depth and a buffer's messages reach their limits, and no further" {
    run mpirun -np 2 --mca eager_budget 0 "$PROGRAMS/limits"
    expect 0 "3 cases passed on 2 ranks"
}

@test "window locks are fair, and a waiting writer does not deadlock readers" {
    run mpirun -np 5 "$PROGRAMS/window_locks"
    expect 0 "4 cases passed on 5 ranks"
}
