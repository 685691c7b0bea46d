#!/usr/bin/env bats
# Jobs of Kubeflow's mpi-operator, in real pods. operator/ does its controller's work.
# shellcheck disable=SC2016,SC2154
load ../helpers
load ../kubernetes
load operator/operator

setup_file() { cluster_up; }
teardown_file() { cluster_down; }

setup() {
    need_cluster
    limited "$K8S" clear
}

# A launcher's own values of these must not reach the workers.
SHOW=(sh -c 'echo $PMI_RANK $(uname -n) ${K_MPI_JOB_ROLE-unset} ${NVIDIA_VISIBLE_DEVICES-unset}')

expect_latency_and_broadcast() {
    launch -n 2 -N 1 "$EXAMPLES/ping_pong"
    expect 0 "${LATENCIES[@]}"
    launch -n 2 -N 1 "$PROGRAMS/collectives" every_collective
    expect 0 "1 cases passed on 2 ranks"
}

expect_v2_job() {
    v2_job "$1" 2
    start_v2_workers
    launch -n 3 "${SHOW[@]}"
    expect_sorted 0 {"0 job-worker-0","1 job-worker-0","2 job-worker-1"}" unset unset"
    expect_latency_and_broadcast
}

# A patch that holds a pod's container back, until the file "open" is in the shared folder.
held_back() {
    rm -f "$K8S_LAB_DIR/shared/open"
    echo "spec: {initContainers: [{name: gate, image: 'localhost/worker:lab', imagePullPolicy: Never,
        command: [/busybox, sh, -c, 'until [ -e /shared/open ]; do /busybox sleep 0.1; done'],
        volumeMounts: [{name: shared, mountPath: /shared}]}]}"
}

# A patch: the kubelet's /etc/hosts, which has the pod's own full name, in place of the lab's.
own_hosts_file() {
    local aliases
    aliases=$(awk '/worker/ { printf "{ip: %s, hostnames: [%s]}, ", $1, $2 }' "$K8S_LAB_DIR/etc/hosts")
    echo "spec: {hostAliases: [$aliases],
        containers: [{name: worker, volumeMounts: [{mountPath: /etc/hosts, \$patch: delete}]}]}"
}

expect_waiting_then_success() {
    finish_launch
    [[ $output == *"mpirun: waiting up to "* ]]
    output=$(sed '/^mpirun: waiting up to /d' <<<"$output")
    expect_sorted 0 "Hello from rank "{"0 of 2 on job-worker-0","1 of 2 on job-worker-1"}
}

@test "v1: ranks start through kubexec.sh, and exchange messages" {
    v1_job 2
    start_v1_workers
    launch --allow-run-as-root -np 3 -bind-to none -map-by slot -x LD_LIBRARY_PATH -x PATH \
        -mca pml ob1 -mca btl ^openib "${SHOW[@]}"
    expect_sorted 0 {"0 job-worker-0","1 job-worker-0","2 job-worker-1"}" unset all"
    expect_latency_and_broadcast
    eventually pods_are_idle job-worker-{0,1}
}

@test "v1: a rank's failure is the launcher's, and nothing is left in the workers" {
    v1_job 1
    start_v1_workers
    launch -n 2 "$PROGRAMS/scenario" abort_7
    expect_sorted 7 "last words" "mpirun: rank 1 on job-worker-1 aborted the job with code 7"
    eventually pods_are_idle job-worker-{0,1}
}

@test "v1: the launcher waits for a pod that does not exist, and for one that is not running" {
    v1_job 1
    start_worker 1 "$(held_back)"
    start_launcher "${LAUNCHER[@]}" -- -n 2 "$EXAMPLES/hello_mpi"
    eventually pod_says "$launcher" '^mpirun: waiting.*job-worker-0.*job-worker-1'
    start_worker 0
    touch "$K8S_LAB_DIR/shared/open"
    expect_waiting_then_success
}

@test "v2beta1: OpenMPI mode" { expect_v2_job OpenMPI; }

@test "v2beta1: Intel mode" { expect_v2_job Intel; }

@test "v2beta1: MPICH mode" { expect_v2_job MPICH; }

@test "v2beta1: the launcher waits for a worker with no name, and for one with no sshd" {
    v2_job OpenMPI 1
    start_worker 1 "$(held_back)"
    publish_worker 1
    start_launcher "${LAUNCHER[@]}" -- -n 2 "$EXAMPLES/hello_mpi"
    eventually pod_says "$launcher" '^mpirun: waiting.*job-worker-0[^ ]* (name does not resolve)'
    start_worker 0
    publish_worker 0
    touch "$K8S_LAB_DIR/shared/open"
    expect_waiting_then_success
}

@test "v2beta1: the launcher as a worker needs neither an sshd nor a name server, in each mode" {
    local mode
    for mode in OpenMPI Intel MPICH; do
        limited "$K8S" clear
        v2_job $mode 1 launcher
        start_v2_workers
        LAUNCHER+=("$(own_hosts_file)")
        launch -n 3 "${SHOW[@]}"
        expect_sorted 0 "0 job-launcher launcher unset" {"1 job-worker-0","2 job-worker-1"}" unset unset"
    done
    expect_latency_and_broadcast
}
