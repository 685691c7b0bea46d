#!/usr/bin/env bats
# Seeded, mixed traffic in which every byte is checked. .ci/run runs this file under ThreadSanitizer
# too, and apps/stress.bats runs far more of it.
load helpers
load stress

setup_file() { lab_up 2; }
teardown_file() { lab_down; }

# Only the test across hosts needs the lab.
setup() { cd "$BATS_TEST_TMPDIR" || return; }

@test "mixed traffic arrives intact and in order over shared memory" {
    check_stress single default mpirun -np 2
    check_stress single 300 mpirun -np 4
    check_stress multiple default mpirun -np 3
    check_stress multiple 0 mpirun -np 2
}

@test "mixed traffic arrives intact and in order over TCP" {
    check_stress single default mpirun -np 3 --mca btl tcp
    check_stress single 0 mpirun -np 2 --mca btl tcp
    check_stress multiple 100000 mpirun -np 3 --mca btl tcp
}

@test "mixed traffic arrives intact and in order within and between hosts" {
    need_lab
    check_stress single 4096 lab_mpirun -H n1:2,n2
    check_stress multiple default lab_mpirun -H n1:2,n2:2
}
