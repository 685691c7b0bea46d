#!/usr/bin/env bats
# The kubectl launcher, in real pods that have no sshd.
# bats file_tags=unsanitized
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers
load kubernetes

setup_file() {
    cluster_up
    if "$K8S" check >/dev/null; then
        K8S_LAB_FIELDS='resources: {limits: {cpu: 1, memory: 200Mi}, requests: {cpu: 0, memory: 0}}' \
            "$K8S" pods 3 >/dev/null 3>&-
    fi
}

teardown_file() { cluster_down; }

BOTH=(--launcher kubectl -H "worker-0,worker-1")

start_sleepers() {
    start_job "$K8S" run "$STAGE/bin/mpirun" "$@" sh -c 'sleep 600 & echo ready; wait'
    eventually has_lines 2 ready
}

@test "ranks in two pods exchange messages and broadcast" {
    # With no network of its own, this mpirun cannot be reached.
    run limited unshare --net "$STAGE/bin/mpirun" --mca kubectl "$K8S run kubectl" "${BOTH[@]}" "$EXAMPLES/ping_pong"
    [[ $status == 0 && $output == *1048576* ]]
    run kube_mpirun --launcher kubectl -hostfile <(printf 'worker-%d slots=2\n' 0 1) "$PROGRAMS/collectives"
    expect 0 "* cases passed on 4 ranks"
    eventually pods_are_idle worker-0 worker-1
}

@test "a rank in one pod spawns in the others" {
    run kube_mpirun --pods lab=worker -n 1 "$PROGRAMS/spawner" info host worker-1,worker-2 spawn 2 where,a,meet meet
    expect_sorted 0 "a 0 on worker-1" "a 1 on worker-2"
    run kube_mpirun "${BOTH[@]}" -n 1 "$PROGRAMS/spawner" universe spawn 1 where,a,meet meet
    expect 0 "universe 2" "a 0 on worker-1"
    eventually pods_are_idle worker-0 worker-1 worker-2
}

@test "pods get stdin, named variables and settings, and no other variable" {
    head -c 1000000 /dev/urandom >in
    kube_mpirun "${BOTH[@]}" cat <in >out
    cmp in out
    PLAIN=1 NAMED=2 OMPI_MCA_some=3 run kube_mpirun --launcher kubectl -H worker-2 -x NAMED \
        sh -c 'echo $PLAIN/$NAMED/$OMPI_MCA_some/$KUBECONFIG/$KUBERNETES_SERVICE_PORT'
    expect 0 /2/3//443
}

@test "pods learn the address of rank 0's pod, for PyTorch and JAX" {
    run kube_mpirun "${BOTH[@]}" --torch-env sh -c '[ $RANK = 1 ] || hostname -i >&2; echo $MASTER_ADDR $OMPI_MCA_orte_hnp_uri >&2'
    local address
    address=$(grep -v ' ' <<<"$output")
    output=$(grep ' ' <<<"$output")
    expect 0 "$address *;tcp://$address:*"{,}
}

@test "--pods takes the running pods, with a slot for each CPU of their quota" {
    run kube_mpirun --pods lab=worker -l hostname
    expect_sorted 0 "\[0\] worker-0" "\[1\] worker-1" "\[2\] worker-2"
    run kube_mpirun --pods lab=worker -np 3 -N 2 -l hostname
    expect_sorted 0 "\[0\] worker-0" "\[1\] worker-0" "\[2\] worker-1"
    run kube_mpirun -q --pods lab=worker -np 4 --launch-timeout 3 hostname
    expect 125 "mpirun: waited 3 s in vain for pods with lab=worker (3 ready, 0 pending, 4 needed for their slots; *)"
    run kube_mpirun --pods lab=worker -np 4 --oversubscribe hostname
    expect_sorted 0 worker-{0,0,1,2}
}

@test "--pods waits for enough pods" {
    kubectl label pod worker-2 late=yes
    start_job "$K8S" run "$STAGE/bin/mpirun" --pods late -np 2 -N 1 hostname
    eventually has_lines 1 waiting
    kubectl label pod worker-0 late=yes
    finish_job
    expect_sorted 0 "mpirun: waiting up to * s more for pods with late (1 ready, 0 pending, 2 needed)" worker-{0,2}
}

@test "the namespace, container, context and kubeconfig are kubectl's" {
    sed 's/^current-context.*//; s/name: lab, context: {/name: other, context: {namespace: absent, /' \
        "$K8S_LAB_DIR/kubeconfig" >config
    run kube_mpirun --kubeconfig config --context other --namespace default --container worker \
        --pods lab=worker -np 1 hostname
    expect 0 worker-0
    run kube_mpirun --kubeconfig config --context other -H worker-0 true
    expect 125 'mpirun: cannot reach worker-0: *namespaces "absent" not found'
    run kube_mpirun --container absent -H worker-0 true
    expect 125 "mpirun: cannot reach worker-0: *container absent is not valid*"
}

@test "pods without Muster are sent the agent" {
    cp "$STAGE/bin/mpirun" . # where pods cannot see it
    run limited "$K8S" run ./mpirun "${BOTH[@]}" sh -c 'readlink /proc/$PPID/exe'
    expect 0 "/tmp/muster.*/muster-agent (deleted)"{,}
}

@test "missing kubectl, a missing pod and RBAC each have their message" {
    run kube_mpirun --mca kubectl absent "${BOTH[@]}" true
    expect 125 "mpirun: cannot reach worker-?: cannot run absent: No such file or directory"
    run limited env PATH=/absent "$STAGE/bin/mpirun" --pods lab=worker true
    expect 125 "mpirun: cannot list pods: cannot run kubectl: No such file or directory"
    run kube_mpirun -q --launcher kubectl -H worker-9 --launch-timeout 3 true
    expect 125 'mpirun: cannot reach worker-9: *pods "worker-9" not found (tried for 3 s)'
    run kube_mpirun --mca kubectl 'kubectl --as nobody' "${BOTH[@]}" true
    expect 125 "mpirun: cannot reach worker-?: RBAC refuses it; * create on pods/exec (*User \"nobody\"*)"
    run kube_mpirun --mca kubectl 'kubectl --as nobody' --pods lab=worker true
    expect 125 "mpirun: cannot list pods: RBAC refuses it; *"
    run mpirun --launcher kubectl true
    expect 2 "mpirun: no pod is named; use --pods, -H or --hostfile"
    run mpirun --launcher fork --pods a=b true
    expect 2 "mpirun: options about pods need --launcher kubectl, and no other"
    run mpirun --pods a=b -H worker-0 true
    expect 2 "mpirun: --pods chooses the hosts, so no others can be named"
}

@test "an Open MPI program runs in pods" {
    need_peers
    mpicc.openmpi "$SOURCE/tests/mpi/other_mpi.c" -o "$K8S_LAB_DIR/shared/program"
    run kube_mpirun "${BOTH[@]}" --mca pml ob1 --mca btl self,tcp "$K8S_LAB_DIR/shared/program" describe
    expect_sorted 0 "1 cases passed on 2 ranks" "rank "{0,1}" of 2, 1 here, program 0"
}

@test "8 MB of final output survives a slow reader" {
    # The reader takes 5 MiB a second.
    kube_mpirun --launcher kubectl -H worker-0 seq 1200000 |
        while dd bs=1M count=1 iflag=fullblock status=none | tee -a out | grep -c '' >/dev/null; do sleep 0.2; done
    seq 1200000 | cmp - out
}

@test "exceeding a pod's memory limit ends the job, and says so" {
    run kube_mpirun "${BOTH[@]}" sh -c '[ $PMI_RANK = 0 ] && exec sleep 600; exec dd if=/dev/zero of=/dev/null bs=400M'
    expect 137 "mpirun: rank 1 on worker-1 was killed by SIGKILL: out of memory, with * MiB in use"
    eventually pods_are_idle worker-0 worker-1
}

@test "nothing in the pods outlives a killed mpirun" {
    start_sleepers "${BOTH[@]}"
    kill -KILL "$job"
    eventually pods_are_idle worker-0 worker-1
}

@test "deleting a pod ends the job, and says so" {
    start_sleepers --launcher kubectl -H worker-0,worker-2
    kubectl delete pod worker-2 --grace-period 30 --wait=false
    finish_job
    expect 125 ready ready "mpirun: worker-2 was preempted: its pod is being deleted"
    eventually pods_are_idle worker-0
}

@test "a job outlives the kubelet's streams, though kubectl exits 0" {
    start_job "$K8S" run "$STAGE/bin/mpirun" "${BOTH[@]}" \
        sh -c 'echo ready; until [ -e "$0" ]; do sleep 0.1; done; echo done' "$K8S_LAB_DIR/shared/end"
    eventually has_lines 2 ready
    "$K8S" restart-kubelet
    touch "$K8S_LAB_DIR/shared/end"
    finish_job
    expect 0 ready ready "done" "done"
    eventually pods_are_idle worker-0 worker-1
}
