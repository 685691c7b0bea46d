#!/usr/bin/env bats
# The MPI library against simple models, on seeded random cases. apps/models.bats runs many more.
# shellcheck disable=SC2153,SC2154
load helpers
load models

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

# Only the tests across hosts need the lab.
setup() { cd "$BATS_TEST_TMPDIR" || return; }

@test "random datatypes follow their type maps" {
    run mpirun -np 2 "$PROGRAMS/type_maps"
    expect 0 "6 cases passed on 2 ranks"
    for case in messages one_sided_targets; do
        SEED=2 run mpirun -np 2 --mca btl tcp "$PROGRAMS/type_maps" "$case"
        expect 0 "1 cases passed on 2 ranks"
    done
}

@test "packing starts and stops at any byte of any plan" { limited "$BUILD/tests/unit/packing"; }

@test "messages match in the standard's order" { check_matching; }

@test "every algorithm is among those that the tests force" {
    diff <(grep -oP '\] = \{ "\K\w+' "$SOURCE/mpi/coll/algorithm.c" | sort) \
        <(tr ', ' '\n' <<<"${ALGORITHMS[*]} $BY_HOST" | sort -u)
}

@test "collectives follow the model at 1 to 17 ranks, with each algorithm" {
    for algorithms in "" "${ALGORITHMS[@]}"; do
        check_collectives mpirun -np 17 --mca coll_algorithms "$algorithms"
    done
}

@test "collectives follow the model on uneven and interleaved hosts" {
    need_lab
    check_collectives lab_mpirun -H n1:3,n2:1,n3:4 --mca coll_algorithms "$BY_HOST"
    check_collectives lab_mpirun -H n1:2,n2:4,n3:1 --map-by node --mca coll_algorithms "$BY_HOST"
    check_collectives lab_mpirun -H n1:3,n2:2 --map-by node --mca coll_algorithms "${ALGORITHMS[2]}"
}

# Without eager messages, a window's server is still at work when an epoch's last message comes.
@test "random one-sided accesses follow the model when every message must ask first" {
    for btl in sm tcp; do
        run mpirun -np 2 --mca btl "$btl" --mca eager_budget 0 "$PROGRAMS/windows" random_accesses_follow_the_model
        expect 0 "1 cases passed on 2 ranks"
    done
}

@test "random file accesses follow the model" { check_files mpirun -np 3; }

@test "windows and files span hosts" {
    need_lab
    for program in windows files; do
        run lab_mpirun -H n1:2,n2:1 "$PROGRAMS/$program"
        expect 0 "* cases passed on 3 ranks"
    done
}

@test "a short sum has the same bits whether or not the host is oversubscribed, and ranks agree on that" {
    for ranks in 3 6 8 13; do
        set -- "$PROGRAMS/collective_model" sums_have_the_same_bits
        run mpirun -np $ranks env MUSTER_HOST_CPUS=1 "$@"
        expect 0 "digest ????????" "1 cases passed on $ranks ranks"
        [[ $output == "$(mpirun -np $ranks --mca spin_us 0 env MUSTER_HOST_CPUS=64 "$@")" ]]
        [[ $output == "$(mpirun -np $ranks --mca btl tcp "$@")" ]]
    done
    for first in 1 64; do
        run mpirun -np 1 env MUSTER_HOST_CPUS=$first "$PROGRAMS/collectives" : \
            -np 3 env MUSTER_HOST_CPUS=$((65 - first)) "$PROGRAMS/collectives"
        expect 0 "* cases passed on 4 ranks"
    done
}

@test "a floating-point sum has the same bits in every run" {
    local first
    for algorithms in "${ALGORITHMS[@]}"; do
        set -- -np 6 --mca coll_algorithms "$algorithms" "$PROGRAMS/collective_model" sums_have_the_same_bits
        first=$(mpirun "$@")
        run mpirun --mca btl tcp "$@"
        expect 0 "digest ????????" "1 cases passed on 6 ranks"
        [[ $output == "$first" ]]
    done
}
