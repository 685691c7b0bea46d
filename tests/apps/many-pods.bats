#!/usr/bin/env bats
# More pods than kubectl starts at once, and pods in trouble.
# shellcheck disable=SC2016,SC2154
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

has_state() {
    has_field "$1" ".status.containerStatuses[0].$2" "$3"
}

@test "--pods skips a pod that keeps crashing, and retries when the API server fails once" {
    "$K8S" pods 2 3>&-
    pod crasher "$(runs false)"
    eventually has_state crasher state.waiting.reason CrashLoopBackOff
    kubectl label pod crasher worker-0 chosen=yes
    printf '#!/bin/sh\necho >>calls; [ "$(wc -l <calls)" = 2 ] && echo refused >&2 && exit 1; exec kubectl "$@"\n' >flaky
    chmod +x flaky
    start_job "$K8S" run "$STAGE/bin/mpirun" --mca kubectl ./flaky --pods chosen -np 2 -N 1 hostname
    eventually grep -qzP '\n{3}' calls
    kubectl label pod worker-1 chosen=yes
    finish_job
    expect_sorted 0 "mpirun: waiting up to * for pods with chosen (1 ready, 1 pending, 2 needed): crasher (container worker: *)" worker-{0,1}
}

@test "an old restart is not blamed for a loss, and a pod that was replaced is reported as such" {
    pod veteran "$(runs sh -c "[ -e $K8S_LAB_DIR/shared/once ] && exec sleep 9999; touch $K8S_LAB_DIR/shared/once; exit 1")"
    eventually has_state veteran restartCount 1
    await_pods veteran
    sleep 1 # the API server gives times in whole seconds, and the restart must predate the job
    run kube_mpirun --launcher kubectl -H veteran sh -c 'kill -KILL $PPID'
    expect 125 "mpirun: lost veteran: its agent was killed by SIGKILL" "mpirun: the API server reports no change in the pod veteran"

    account getter get # so that no watch tells of the deletion
    start_job "$K8S" run "$STAGE/bin/mpirun" --mca kubectl 'kubectl --as getter' --launcher kubectl -H veteran \
        sh -c 'echo ready; exec sleep 600'
    eventually has_lines 1 ready
    kill -STOP "$job"
    sleep 1 # likewise, the new pod must be younger than the job
    kubectl delete pod veteran --now
    pod veteran
    kill -CONT "$job"
    finish_job
    expect 125 ready "mpirun: lost veteran: *" "mpirun: the pod veteran was deleted, and another has its name"
}

# This comes last, since the kubelet is slow to report while it removes so many pods.
@test "a job in 30 pods outlives a restart of the kubelet, with the default timeouts" {
    "$K8S" pods 30 3>&-
    start_job "$K8S" run "$STAGE/bin/mpirun" -v --pods lab=worker -N 1 sh -c 'echo ready; exec sleep 600'
    eventually has_lines 30 '^ready'
    limited "$K8S" restart-kubelet
    eventually has_lines 30 'attached to the agent'
    kill "$job"
    finish_job
    [[ $status == 143 && $output != *lost* ]]
}
