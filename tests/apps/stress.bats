#!/usr/bin/env bats
# Far more mixed traffic than ../stress.bats has time for, over each transport. SEED picks other
# traffic.
# shellcheck disable=SC2154
load ../helpers
load ../doubles
load ../stress
load ../transports

export EFFORT=${EFFORT:-5} LIMIT=600

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

# with_each_budget MPIRUN OPTION...
with_each_budget() {
    local level budget
    for level in single multiple; do
        for budget in 0 300 4096 100000 default; do
            check_stress "$level" "$budget" "$@"
        done
    done
}

stress_over() {
    use_transport "$1"
    passes n1:2,n2,n3 stress multiple # this run shows that the options choose the transport
    with_each_budget lab_mpirun -H n1:2,n2,n3 "${OVER[@]}"
    check_stress single default lab_mpirun -H n1,n2 "${OVER[@]}"
    check_stress multiple default lab_mpirun -H n1,n2 "${OVER[@]}" --mca spin_us 0
}

@test "every transport in the list has its stress test here" {
    diff <(cut -d'|' -f1 <<<"$TRANSPORTS") <(grep -oP '^@test .* stress_over \K[\w-]+' "$BATS_TEST_FILENAME")
}

@test "much mixed traffic crosses shared memory" {
    with_each_budget mpirun -np 2
    with_each_budget mpirun -np 7
    check_stress multiple default mpirun -np 1
    check_stress multiple default mpirun -np 2 --mca spin_us 0
}

@test "much mixed traffic crosses TCP" { stress_over tcp; }
@test "much mixed traffic crosses libfabric's tcp;ofi_rxm" { stress_over ofi-rxm; }
@test "much mixed traffic crosses libfabric's udp;ofi_rxd" { stress_over ofi-rxd; }
@test "much mixed traffic crosses libfabric 2's tcp" { stress_over ofi-newer; }
@test "much mixed traffic crosses the EFA double" { stress_over efa-double; }
@test "much mixed traffic crosses UCX" { stress_over ucx; }
@test "much mixed traffic crosses a newer UCX" { stress_over ucx-newer; }
