#!/usr/bin/env bats
# Ranks whose collective calls do not match get an error, and not wrong data or a hang.
# shellcheck disable=SC2154
load helpers

# A mismatch leaves requests that are never matched, and MPI_Finalize forgets those.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0

@test "mismatched collectives return an error, and leave the communicator usable" {
    local options
    for options in 4 "7 --mca btl tcp" "5 --mca eager_budget 0"; do
        # shellcheck disable=SC2086
        run mpirun -np $options "$PROGRAMS/mismatches"
        expect 0 "10 cases passed on ${options%% *} ranks"
    done
}

@test "collectives that go through shared memory find a rank that runs another algorithm" {
    local name
    for name in every_rank_of_an_allreduce_learns_of_another_count a_barrier_gives_up_on_a_rank_in_another_call; do
        run mpirun -np 9 "$PROGRAMS/mismatches" $name
        expect 0 "1 cases passed on 9 ranks"
    done
    run -40 mpirun -np 8 "$PROGRAMS/fatal_mismatches" two_roots
    [[ $output == *"an earlier collective did not match: rank "?" of the communicator sent "*" in MPI_Bcast with root "* ]]
}

@test "ranks that only sent learn of a mismatch from the message that is left over" {
    local cause="an earlier collective did not match: rank ? of the communicator sent * in MPI_Bcast with root ?"
    run -40 mpirun -np 2 "$PROGRAMS/fatal_mismatches" two_roots
    [[ $output == *"MPI_Barrier: "$cause* ]]
    run -40 mpirun -np 2 "$PROGRAMS/fatal_mismatches" two_roots_at_the_end
    [[ $output == *"MPI_Finalize: "$cause* ]]
}

@test "a fatal mismatch names both sides" {
    run mpirun -np 2 "$PROGRAMS/fatal_mismatches" calls
    expect 40 "muster: rank 1: MPI_Scan: rank 0 of the communicator is in MPI_Bcast with root 0, but this rank is in MPI_Scan with MPI_SUM (MPI_ERR_NOT_SAME)" \
        "mpirun: rank 1 *"
    run mpirun -np 2 "$PROGRAMS/fatal_mismatches" operations
    expect 40 "muster: rank 1: MPI_Reduce: rank 0 of the communicator is in MPI_Reduce with MPI_LOR and root 1, but this rank is in MPI_Reduce with MPI_BOR and root 1 (MPI_ERR_NOT_SAME)" \
        "mpirun: rank 1 *"
}
