#!/usr/bin/env bats
# Many more random cases than ../models.bats has time for. SEED picks others.
# shellcheck disable=SC2153,SC2154
load ../helpers
load ../models

export EFFORT=10 LIMIT=600

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

@test "many random datatypes follow their type maps" {
    for btl in sm tcp; do
        run mpirun -np 2 --mca btl "$btl" "$PROGRAMS/type_maps"
        expect 0 "6 cases passed on 2 ranks"
    done
}

@test "many random one-sided accesses follow the model" {
    for settings in "btl sm" "btl tcp" "eager_budget 0"; do
        # shellcheck disable=SC2086
        run mpirun -np 3 --mca $settings "$PROGRAMS/windows" random_accesses_follow_the_model
        expect 0 "1 cases passed on 3 ranks"
    done
}

@test "many messages match in the standard's order" { check_matching; }

@test "many collectives follow the model, with each algorithm" {
    for algorithms in "" "${ALGORITHMS[@]}"; do
        check_collectives mpirun -np 17 --mca coll_algorithms "$algorithms"
        check_collectives mpirun -np 6 --mca coll_algorithms "$algorithms" --mca eager_budget 0
        check_collectives lab_mpirun -H n1:4,n2:1,n3:6 --map-by node --mca coll_algorithms "$algorithms"
    done
    check_collectives lab_mpirun -H n1:7,n2:1,n3:9 --mca coll_algorithms "$BY_HOST"
}

@test "many random file accesses follow the model" {
    cd "$BATS_TEST_TMPDIR"
    check_files mpirun -np 2
    EFFORT=3 check_files mpirun -np 7
    check_files mpirun -np 4 --mca eager_budget 0 --mca progress_thread 0
    check_files lab_mpirun -H n1:3,n2:1,n3:2 --map-by node
}

@test "the threaded tests pass with many more iterations" {
    for settings in "btl sm" "btl tcp" "spin_us 0" "eager_budget 0"; do
        # shellcheck disable=SC2086
        run mpirun -np 3 --mca $settings "$PROGRAMS/threads"
        expect 0 "10 cases passed on 3 ranks"
    done
}
