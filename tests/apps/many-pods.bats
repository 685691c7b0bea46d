#!/usr/bin/env bats
# More pods than kubectl starts at once.
# shellcheck disable=SC2154
load ../helpers
load ../kubernetes

setup_file() { cluster_up; }
teardown_file() { cluster_down; }

@test "20 pods start, in natural order, and 16 of them run a job" {
    local pod expected=()
    "$K8S" pods 20 3>&-
    for pod in {0..19}; do expected+=("Hello from rank $pod of 20 on worker-$pod"); done
    run kube_mpirun -q --pods lab=worker -N 1 "$EXAMPLES/hello_mpi"
    expect_sorted 0 "${expected[@]}"
    run kube_mpirun -q --pods lab=worker -np 16 -N 1 "$PROGRAMS/collectives"
    expect 0 "* cases passed on 16 ranks"
    eventually pods_are_idle worker-{0..19}
}
