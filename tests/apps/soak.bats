#!/usr/bin/env bats
# Many faults, and many hosts.
# shellcheck disable=SC2030,SC2031,SC2154
load ../helpers

@test "500 jobs with a random fault each: none hangs, leaves a process, overlaps its own restart, or fails with status 0" {
    need_lab
    local part parts=() failed=0
    for part in 1 2 3 4; do
        (
            export SSH_LAB=muster-soak-$$-$part
            trap '"$LAB" down' EXIT
            "$LAB" up 2
            LIMIT=1800 limited python3 "$SOURCE/tests/soak.py" "$STAGE/bin/mpirun" "$PROGRAMS/phases" \
                "${SEED:-1}$part" 125
        ) >"log$part" 2>&1 3>&- &
        parts+=($!)
    done
    for part in "${parts[@]}"; do wait "$part" || failed=1; done
    sed 's/^/# /' log? >&3
    ((!failed))
}

@test "128 hosts run an MPI job ten times out of ten" {
    need_lab
    local passes=0
    lab_up 128
    seq -f 'n%g slots=1' 128 >hosts
    for _ in {1..10}; do
        LIMIT=120 run lab_mpirun -q -hostfile hosts "$EXAMPLES/reduce_sum"
        ! expect 0 "128 ranks say * = 500000500000" || passes=$((passes + 1))
    done
    lab_down
    ((passes == 10))
}
