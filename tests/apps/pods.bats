#!/usr/bin/env bats
# mpirun as a pod's first process, and within a pod's limits.
# shellcheck disable=SC2016,SC2154
load ../helpers
load ../kubernetes

setup_file() { cluster_up; }
teardown_file() { cluster_down; }

setup() {
    need_cluster
    limited "$K8S" clear
    SHARED=$K8S_LAB_DIR/shared
    DATA=$BATS_TEST_DIRNAME/pods
    RESTRICTED=$(<"$DATA/restricted.yaml")
}

limit() {
    container "resources: {limits: {$1}, requests: {cpu: 0, memory: 0}}"
}

need_two_cores() {
    (($(mpirun echo | wc -l) >= 2)) || skip "a quota of one CPU changes nothing on one core"
}

@test "as PID 1, mpirun exits with the job's status" {
    run_launcher -- -n 1 /busybox readlink /proc/1/exe
    expect 0 "$STAGE/bin/mpirun"
    run_launcher -- -n 2 sh -c '[ $PMI_RANK = 0 ] && exec sleep 600; exit 9'
    expect 9 "mpirun: rank 1 on * exited with status 9"
    run_launcher -- -n 2 "$PROGRAMS/scenario" die
    expect 137 "mpirun: rank 1 on * was killed by SIGKILL"
}

@test "as PID 1, mpirun reaps orphans, its ranks' and others'" {
    # The orphan ends once its parent has. A process that nobody reaps stays in /proc.
    local orphan='pid=$(sh -c "while [ -e /proc/\$\$ ]; do sleep 0.1; done >/dev/null & echo \$!")
        timeout 20 sh -c "while [ -e /proc/$pid ]; do sleep 0.1; done" && echo reaped'
    start_launcher -- -n 1 sh -c "$orphan; until [ -e $SHARED/reaped ]; do sleep 0.1; done"
    eventually pod_says "$launcher" reaped
    run kubectl exec "$launcher" -- sh -c "$orphan"
    expect 0 reaped
    touch "$SHARED/reaped"
    finish_pod "$launcher"
    expect 0 reaped
}

@test "as PID 1, mpirun passes on the SIGTERM of a pod's deletion" {
    # The finalizer keeps the pod's status to be read.
    start_launcher 'metadata: {finalizers: [muster.test/hold]}' 'spec: {terminationGracePeriodSeconds: 30}' \
        -- -n 2 sh -c 'trap "echo \$PMI_RANK >>$0; exit 5" TERM; echo ready $PMI_RANK
            while :; do sleep 0.1 & wait; done' "$SHARED/saved"
    eventually pod_says "$launcher" 'ready 0'
    eventually pod_says "$launcher" 'ready 1'
    kubectl delete pod "$launcher" --wait=false
    status=$(pod_status "$launcher")
    kubectl patch pod "$launcher" --type merge -p 'metadata: {finalizers: null}'
    output=$(<"$SHARED/saved")
    expect_sorted 5 0 1
}

@test "a local job needs no passwd entry, home, writable root, ssh or network" {
    local bare=("$RESTRICTED" "$(<"$DATA/offline.yaml")")
    run_launcher "${bare[@]}" -- -n 1 /bin/sh -c '/busybox whoami; /busybox touch /tmp/file
        command -v ssh; /busybox ip link | /busybox grep -c UP; true'
    expect_sorted 0 0 "touch: *Read-only file system" "whoami: unknown uid 4242"
    run_launcher "${bare[@]}" -- -n 3 "$PROGRAMS/collectives"
    expect 0 "* cases passed on 3 ranks"
}

@test "the default number of ranks follows the CPU quota, rounded up" {
    need_two_cores
    run_launcher "$(limit 'cpu: 500m')" -- echo rank
    expect 0 rank
    run_launcher "$(limit 'cpu: 1100m')" -- echo rank
    expect 0 rank rank
}

@test "ranks that outnumber the CPU quota sleep while they wait" {
    need_two_cores
    # A rank that spins at all would now do so for the whole wait, which the program notices.
    local job=(--mca spin_us 60000000 -n 2 "$PROGRAMS/scenario" wait_long)
    run_launcher "$(limit 'cpu: 1')" -- "${job[@]}"
    expect 0 "1 cases passed on 2 ranks"
    run_launcher "$(limit 'cpu: 2')" -- "${job[@]}"
    [[ $status == 1 && $output == *"rank 0 of 2: not true: after.ru_nvcsw"* ]]
}

@test "a 64 MiB /dev/shm and a denied process_vm_readv need no flag, and print no warning" {
    # Whether RuntimeDefault denies it depends on the runtime's version.
    install -D "$DATA/no-process-vm.json" -t "$K8S_LAB_DIR/lib/kubelet/seccomp"
    mpicc -O2 -D_GNU_SOURCE "$DATA/small_shm.c" -o "$SHARED/small_shm"
    run_launcher "$RESTRICTED" \
        'spec: {securityContext: {seccompProfile: {type: Localhost, localhostProfile: no-process-vm.json}}}' \
        -- -n 2 "$SHARED/small_shm"
    expect 0 "3 cases passed on 2 ranks"
}

@test "restricted pods pass the point-to-point tests, alone and together" {
    run_launcher "$RESTRICTED" -- -n 3 "$PROGRAMS/p2p"
    expect 0 "* cases passed on 3 ranks"
    pod left "$RESTRICTED"
    pod right "$RESTRICTED"
    await_pods left right
    run kube_mpirun --launcher kubectl -H left,right sh -c 'echo $(id -u) $(grep ^Seccomp: /proc/self/status)'
    expect 0 "4242 Seccomp: 2" "4242 Seccomp: 2"
    run kube_mpirun --launcher kubectl -H left:2,right:2 "$PROGRAMS/p2p"
    expect 0 "* cases passed on 4 ranks"
}

@test "in a pod, kubectl uses the service account" {
    local job=(--pods lab=worker -n 2 -N 1)
    limited "$K8S" pods 2
    kubectl create serviceaccount mpi
    kubectl create role mpi --verb get,list,create --resource pods,pods/exec
    kubectl create rolebinding mpi --role mpi --serviceaccount default:mpi
    run_launcher "$RESTRICTED" 'spec: {serviceAccountName: mpi}' -- "${job[@]}" "$EXAMPLES/ping_pong"
    expect 0 "${LATENCIES[@]}"
    run_launcher "$RESTRICTED" 'spec: {serviceAccountName: mpi}' -- "${job[@]}" "$PROGRAMS/collectives"
    expect 0 "* cases passed on 2 ranks"
    run_launcher "$RESTRICTED" -- "${job[@]}" true
    expect 125 "mpirun: cannot list pods: RBAC refuses it; *serviceaccount:default:default*"
}

@test "a container that is killed as a whole for memory is lost, and the reason is given" {
    local policy
    pod bystander
    # Its first process is the victim, so all die together, as under cgroup v2's memory.oom.group.
    for policy in Never Always; do
        pod "${policy,}" "spec: {restartPolicy: $policy}" "$(limit 'memory: 100Mi')" \
            "$(runs sh -c 'until [ -e /tmp/grow ]; do sleep 0.1; done; exec dd if=/dev/zero of=/dev/null bs=400M')"
        await_pods bystander "${policy,}"
        run kube_mpirun --summary summary --launcher kubectl -H "bystander,${policy,}" sh -c 'touch /tmp/grow; exec sleep 600'
        expect 125 "mpirun: lost ${policy,}: *" "mpirun: a container of ${policy,} was killed: out of memory"
        grep -q "\"cause\": \"out_of_memory\", \"rank\": null, \"host\": \"${policy,}\"" summary
        eventually pods_are_idle bystander
    done
}
