#!/usr/bin/env bats
# Pods that are deleted or evicted while a job runs in them, with and without mpirun --worker.
# shellcheck disable=SC2016,SC2154
load ../helpers
load ../kubernetes
load ../restarts
load operator/operator

setup_file() { cluster_up; }
teardown_file() { cluster_down; }

setup() {
    need_cluster
    limited "$K8S" clear
    SHARED=$K8S_LAB_DIR/shared
    rm -f "$SHARED"/*
}

GRACE='spec: {terminationGracePeriodSeconds: 12}'
HOLD='metadata: {finalizers: [muster.test/hold]}' # keeps the pod's status to be read

# A rank that takes a second to save its work after SIGTERM.
SAVER=(sh -c 'trap "sleep 1; echo saved; exit" TERM; echo ready; until [ -e "$0/end" ]; do sleep 0.1 & wait; done')

# start_savers ARGUMENT... - starts a job of two ranks, one in each of the pods a and b.
start_savers() {
    await_pods a b
    start_job "$K8S" run "$STAGE/bin/mpirun" --summary summary "$@" "${SAVER[@]}" "$SHARED"
    eventually has_lines 2 ready
}

# expect_preemption SIGN
expect_preemption() {
    finish_job
    expect 125 ready ready saved saved "mpirun: b was preempted: $1"
    grep -q '"cause": "preempted", "rank": null, "host": "b"' summary
}

# expect_exit POD STATUS - for a pod that has $HOLD.
expect_exit() {
    local actual
    actual=$(pod_status "$1")
    kubectl patch pod "$1" --type merge -p 'metadata: {finalizers: null}'
    [[ $actual == "$2" ]]
}

# Their first process ignores SIGTERM, so only the watch can tell of a deletion.
start_sleeping_pods() {
    pod a "$GRACE"
    pod b "$GRACE"
}

@test "an eviction warns every rank of a job with --pods" {
    start_sleeping_pods
    start_savers --pods lab=other -N 1
    limited "$K8S" evict b
    expect_preemption "its pod is being deleted"
}

@test "one watch serves named pods, ignores other pods, and survives an outage" {
    start_sleeping_pods
    pod stranger
    logged_kubectl
    start_savers --mca kubectl ./kubectl --launcher kubectl -H a,b
    eventually grep -q watch calls
    kubectl delete pod stranger
    [[ $(grep -c ^get calls) == 1 ]]
    limited "$K8S" stop-api 1
    limited "$K8S" evict b
    expect_preemption "its pod is being deleted"
}

@test "an account that may list but not watch learns of a deletion too" {
    start_sleeping_pods
    account lister get,list
    start_savers --mca kubectl 'kubectl --as lister' --pods lab=other -N 1
    kubectl delete pod b --wait=false
    expect_preemption "its pod is being deleted"
}

@test "a job is not harmed if it may not list, or if its pod loses its label" {
    start_sleeping_pods
    account getter get
    logged_kubectl --as getter
    start_savers --mca kubectl ./kubectl --launcher kubectl -H a,b
    start_named labelled kube_mpirun --pods lab=other -N 1 "${SAVER[@]}" "$SHARED"
    sleep 3 # until both watch
    kubectl label pod b lab-
    sleep 1 # in which nothing must happen
    touch "$SHARED/end"
    finish_job
    expect 0 ready ready
    finish_named labelled
    expect 0 ready ready
}

@test "a watch that hangs does not delay the job's end" {
    pod a
    await_pods a
    printf '#!/bin/sh\n[ "$1" = get ] && touch %s/end && exec sleep 600\nexec kubectl "$@"\n' "$SHARED" >hanging
    chmod +x hanging
    LIMIT=5 run kube_mpirun --mca kubectl ./hanging --launcher kubectl -H a "${SAVER[@]}" "$SHARED"
    expect 0 ready
    eventually no_marked_processes
}

@test "a worker passes an eviction on to its agent, and stays until the ranks have saved" {
    pod a
    pod b "$GRACE" "$HOLD" "$(runs "$STAGE/bin/mpirun" --worker)"
    account getter get
    start_savers --mca kubectl 'kubectl --as getter' --launcher kubectl -H a,b
    limited "$K8S" evict b
    expect_preemption "*SIGTERM*"
    expect_exit b 0
}

@test "so does a worker that is not process 1, in a pod that shares its process namespace" {
    pod a
    pod b "$GRACE" 'spec: {shareProcessNamespace: true}' "$(runs "$STAGE/bin/mpirun" --worker)"
    account getter get
    start_savers --mca kubectl 'kubectl --as getter' --launcher kubectl -H a,b
    limited "$K8S" evict b
    expect_preemption "*SIGTERM*"
}

@test "an idle worker reaps orphans, and exits at once with status 0" {
    pod idle "$GRACE" "$HOLD" "$(runs "$STAGE/bin/mpirun" --worker)"
    await_pods idle
    run kubectl exec idle -- sh -c 'pid=$(sh -c "sleep 0.2 >/dev/null & echo \$!")
        timeout 20 sh -c "while [ -e /proc/$pid ]; do sleep 0.1; done" && echo reaped'
    expect 0 reaped
    local started=$SECONDS
    limited "$K8S" evict idle
    expect_exit idle 0
    ((SECONDS - started < 8))
}

@test "a worker keeps sshd running until the ranks have saved, under Kubeflow Trainer's names" {
    local i examples=$SOURCE/examples/kubernetes/ssh
    v2_job OpenMPI 1
    replace configmap image-ssh --from-file "ssh_config=$examples/client.conf" --from-file "sshd_config=$examples/server.conf"
    for i in 0 1; do
        start_worker $i "$GRACE" "$(runs "$STAGE/bin/mpirun" --worker /usr/sbin/sshd -De)"
        limited "$K8S" name job-worker-$i job-node-0-$i.job
        eventually pod_says job-worker-$i listening
    done
    kubectl patch pod job-worker-1 -p "$HOLD"
    printf '%s slots=1\n' job-node-0-{0,1}.job >"$SHARED/hosts"
    start_launcher "${LAUNCHER[@]}" -- -l --hostfile "$SHARED/hosts" "${SAVER[@]}" "$SHARED"
    eventually pod_says "$launcher" '0\] ready'
    eventually pod_says "$launcher" '1\] ready'
    limited "$K8S" evict job-worker-1
    finish_launch
    expect_exit job-worker-1 0
    expect_sorted 125 "mpirun: job-node-0-1.job was preempted: *SIGTERM*" "\["{0,1}"\] "{ready,saved}
}

# start_restarting_job ARGUMENT... - its first attempt waits to be ended, and its second says where it runs.
start_restarting_job() {
    local name
    for name in a b c; do pod $name "$GRACE" "$(runs "$STAGE/bin/mpirun" --worker)"; done
    await_pods a b c
    start_job "$K8S" run "$STAGE/bin/mpirun" --pods lab=other -N 1 --max-restarts 1 "$@" \
        sh -c '[ $MUSTER_RESTART_COUNT = 1 ] && exec hostname; echo ready; exec sleep 600'
}

@test "after an eviction, a restart takes a spare pod at once" {
    start_restarting_job -n 2
    eventually has_lines 2 ready
    limited "$K8S" evict b
    finish_job
    expect_sorted 0 a c "mpirun: *b was preempted*" ready ready
}

@test "with no spare, it goes on in the pods that are left, if --min-np allows" {
    start_restarting_job --min-np 2 --launch-timeout 4
    eventually has_lines 3 ready
    limited "$K8S" evict b
    finish_job
    output=$(grep -v ^mpirun log)
    expect_sorted 0 a c ready ready ready
}

@test "the example gives the uninterrupted result through an eviction that shrinks it" {
    local name
    for name in a b c; do pod $name "$GRACE" "$(runs "$STAGE/bin/mpirun" --worker)"; done
    await_pods a b c
    cd "$SHARED"
    write_rank
    start_job "$K8S" run "$STAGE/bin/mpirun" -q --pods lab=other -N 1 --max-restarts 1 --min-np 2 \
        --launch-timeout 4 --wdir "$SHARED" ./rank
    eventually has_lines 1 'start at step 0'
    limited "$K8S" evict b
    finish_job
    expect 0 "3 ranks start at step 0" "saved step *" \
        "mpirun: b was preempted: *; restart 1 of 1, with 2 ranks instead of 3" "2 ranks start at step *" "the result of *"
    [[ $(hosts_of 1) == "a c" && $(grep -o 'step [1-9][0-9]*' log | uniq | wc -l) == 1 ]]
    has_uninterrupted_result
}

@test "a restart takes a spare in place of a pod that is listed as ready, but cannot be reached" {
    printf '%s\n' '#!/bin/sh' 'case "$*" in *" b -- "*) [ ! -e dead ] ||' \
        '{ echo "Error from server: error dialing backend: no route" >&2; exit 1; } ;; esac' 'exec kubectl "$@"' >flaky
    chmod +x flaky
    start_restarting_job -n 2 --mca kubectl ./flaky --host-timeout 2
    eventually has_lines 2 ready
    touch dead
    kill -KILL "$(pgrep -P "$job" -f ' b -- ')"
    finish_job
    expect_sorted 0 a c "mpirun: lost b: *; restart 1 of 1" ready ready
}

@test "a named pod is used again as soon as it has been replaced, and not while it is terminating" {
    local first
    for first in "$(runs "$STAGE/bin/mpirun" --worker)" "$(runs sleep 600)"; do
        limited "$K8S" clear
        pod a
        pod b 'spec: {terminationGracePeriodSeconds: 4, restartPolicy: Never}' "$first"
        await_pods a b
        start_job "$K8S" run "$STAGE/bin/mpirun" -q --launcher kubectl -H a,b --max-restarts 1 --launch-timeout 25 \
            sh -c '[ $MUSTER_RESTART_COUNT = 1 ] && exec hostname; echo ready; exec sleep 600'
        eventually has_lines 2 ready
        kubectl delete pod b
        run -1 has_lines 1 restart
        pod b
        local started=$SECONDS
        finish_job
        expect_sorted 0 a b "mpirun: b was preempted: *; restart 1 of 1" ready ready
        ((SECONDS - started < 15)) # well before the 30 s for which a preempted host may be waited out
    done
}
