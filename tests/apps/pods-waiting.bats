#!/usr/bin/env bats
# How mpirun waits for pods that are not ready, and for an API server that fails.
# shellcheck disable=SC2016,SC2154
load ../helpers
load ../kubernetes

setup_file() { cluster_up; }
teardown_file() { cluster_down; }

setup() {
    need_cluster
    limited "$K8S" clear
    rm -f "$K8S_LAB_DIR"/shared/*
    GATE=$K8S_LAB_DIR/shared/open
    PROBE=$(container "readinessProbe: {exec: {command: [test, -e, $GATE]}, periodSeconds: 1}")
}

IMAGE="image: 'localhost/worker:lab', imagePullPolicy: Never"
SIDECAR="spec: {containers: [{name: sidecar, $IMAGE, command: [/busybox, 'false']}]}"

@test "--pods waits, with one watch, until a running pod is ready" {
    pod slow "$PROBE"
    eventually has_field slow '.status.phase' Running
    logged_kubectl
    start_job "$K8S" run "$STAGE/bin/mpirun" --mca kubectl ./kubectl --pods lab=other -N 1 hostname
    eventually has_lines 1 waiting
    sleep 3 # in which there must be no more lists
    touch "$GATE"
    finish_job
    expect 0 "mpirun: waiting up to * (0 ready, 1 pending, 1 needed): slow (container worker: running, but not ready)" slow
    output=$(sed '/^exec/,$d' calls)
    expect 0 "get pods --selector=lab=other" "get pods --watch"
}

@test "a pod that becomes ready only once ranks run in it is used at the time limit" {
    pod shy "$PROBE"
    eventually has_field shy '.status.phase' Running
    run kube_mpirun --pods lab=other -n 1 --launch-timeout 3 touch "$GATE"
    expect 0 "mpirun: waiting up to *" \
        "mpirun: warning: using the pods that are running, having waited 3 s in vain for *: shy (*not ready)"
    await_pods shy
}

expect_reason() {
    kubectl label pod "$1" name="$1"
    run kube_mpirun -q --pods name="$1" --launch-timeout 2 true
    expect 125 "mpirun: waited 2 s in vain for pods with name=$1 (0 ready, 1 pending, 1 needed): $1 ($2)"
}

@test "each pod that cannot start is named, with the cluster's reason" {
    pod image "$(container 'image: localhost/absent')"
    pod gpu-0 "$(container 'resources: {limits: {nvidia.com/gpu: 1}}')"
    pod gpu-1 "$(container 'resources: {limits: {nvidia.com/gpu: 1}}')"
    pod init "spec: {initContainers: [{name: setup, $IMAGE, command: [/busybox, 'false']}]}"
    pod lines "$(runs sh -c 'printf "one\nADDED forged ready  x\n" >/dev/termination-log; exit 3')" \
        'spec: {restartPolicy: Never}' "spec: {containers: [{name: sidecar, $IMAGE}]}" \
        'metadata: {annotations: {kubectl.kubernetes.io/default-container: worker}}'
    eventually has_field init '.status.initContainerStatuses[0].restartCount' 1
    # The kubelet's status goes back and forth between these two.
    expect_reason init "init container setup: @(CrashLoopBackOff: back-off * failed container=setup *|Error, status 1)"
    expect_reason image 'container worker: ErrImageNeverPull: Container image "localhost/absent" is not present *'
    expect_reason gpu-0 "Unschedulable: 0/1 nodes are available: 1 Insufficient nvidia.com/gpu*"
    expect_reason lines 'container worker: Error, status 3: "one?nADDED forged ready  x?n"'
    run kube_mpirun -q --pods lab=other --launch-timeout 2 true
    expect 125 "mpirun: * (0 ready, 5 pending, 5 needed): gpu-0, gpu-1 (Unschedulable: *), image (*) and 2 more"
}

@test "a pod on a dead node is not used, though its container was ready" {
    pod stranded 'spec: {nodeName: absent}'
    kubectl patch pod stranded --subresource status -p "status: {phase: Running,
        conditions: [{type: Ready, status: 'False'}],
        containerStatuses: [{name: worker, ready: true, state: {running: {}}}]}"
    run kube_mpirun -q --pods lab=other --launch-timeout 2 true
    kubectl delete pod stranded --force
    expect 125 "mpirun: waited 2 s in vain for *: stranded (its node is not ready)"
}

@test "only the job's container counts, and a crashing sidecar does not hide it" {
    pod pair "$SIDECAR" 'metadata: {annotations: {kubectl.kubernetes.io/default-container: worker}}'
    eventually has_field pair '.status.containerStatuses[?(@.name=="sidecar")].state.waiting.reason' CrashLoopBackOff
    has_field pair '.spec.containers[0].name' sidecar
    run kube_mpirun --pods lab=other -n 1 hostname
    expect 0 pair
    run kube_mpirun -q --pods lab=other -n 1 --container sidecar --launch-timeout 2 hostname
    expect 125 "mpirun: waited *: pair (container sidecar: *)"
    run kube_mpirun --pods lab=other -n 1 --container '"}}{{`' hostname
    expect 125 "mpirun: cannot reach pair: *container * is not valid*"
    kubectl annotate pod pair kubectl.kubernetes.io/default-container-
    run kube_mpirun --pods lab=other -n 1 --container worker hostname
    expect 0 pair
}

@test "a terminating pod is never used, and a spare is taken at once" {
    local name
    for name in a b c; do pod $name 'spec: {terminationGracePeriodSeconds: 8}'; done
    pod d "$(container 'image: localhost/absent')"
    await_pods a b c
    kubectl delete pod a --wait=false
    run kube_mpirun --pods lab=other -n 2 -N 1 hostname
    expect_sorted 0 b c
}

@test "ranks spread over pods that have GPUs or no CPU limit" {
    local name
    kubectl patch node lab-node --subresource status -p 'status: {capacity: {example.com/gpu: 2}}'
    limited "$K8S" pods 3
    run kube_mpirun --pods lab=worker -n 2 hostname
    expect_sorted 0 worker-{0,1}
    run kube_mpirun -q --pods lab=worker -n 4 -l --oversubscribe hostname
    expect_sorted 0 "\[0\] worker-0" "\[1\] worker-0" "\[2\] worker-1" "\[3\] worker-2"
    (($(mpirun echo | wc -l) >= 2)) || skip "a pod has only one slot here"
    run kube_mpirun --pods lab=worker -n 2 --map-by slot hostname
    expect 0 worker-{0,0}
    for name in 0 1; do
        pod cpu-$name 'metadata: {labels: {lab: cpu}}' "$(container 'resources: {limits: {cpu: 2}, requests: {cpu: 0}}')"
        pod gpu-$name "$(container 'resources: {limits: {cpu: 2, example.com/gpu: 1}, requests: {cpu: 0}}')"
    done
    await_pods {cpu,gpu}-{0,1}
    run kube_mpirun --pods lab=cpu -n 2 hostname
    expect 0 cpu-{0,0}
    run kube_mpirun --pods lab=other -n 2 hostname
    expect_sorted 0 gpu-{0,1}
}

@test "a job that starts in an outage of the API server waits for it" {
    limited "$K8S" pods 1
    account mpi get,list,watch
    start_named outage limited "$K8S" stop-api 4
    eventually api_is_down
    start_named listed kube_mpirun --mca kubectl 'kubectl --as mpi' --pods lab=worker -n 1 hostname
    start_named named kube_mpirun --launcher kubectl -H worker-0 hostname
    run kube_mpirun -q --pods lab=worker --launch-timeout 1 true
    expect 125 "mpirun: waited 1 s in vain for a list of pods: The connection to the server * was refused*"
    finish_named listed
    expect 0 "mpirun: waiting up to * for a list of pods: The connection to the server * was refused*" worker-0
    finish_named named
    expect 0 "mpirun: waiting up to * for worker-0 (API server does not answer)" worker-0
    finish_named outage
}

@test "a watch that ends is started again, and forgets a pod that went meanwhile" {
    limited "$K8S" pods 1
    pod stuck 'metadata: {labels: {lab: worker}}' "$(container 'resources: {limits: {nvidia.com/gpu: 1}}')"
    logged_kubectl
    start_job "$K8S" run "$STAGE/bin/mpirun" -q --mca kubectl ./kubectl --pods lab=worker -N 1 hostname
    eventually grep -qs watch calls
    touch held
    limited "$K8S" stop-api 0
    kubectl delete pod stuck
    rm held
    finish_job
    expect 0 worker-0
}

@test "an API server that is busy, unavailable or late is asked again" {
    local reason code
    limited "$K8S" pods 1
    start_job "$K8S" run python3 "$BATS_TEST_DIRNAME/pods/failing_api.py"
    eventually has_lines 1 .
    printf '#!/bin/sh\nif [ -s server ]; then exec kubectl --server "$(cat server)" "$@"; fi\nexec kubectl "$@"\n' >flaky
    chmod +x flaky
    for reason in 429/all:TooManyRequests 500/pods:InternalError 503/all:ServiceUnavailable 504/pods:Timeout; do
        code=${reason%:*} reason=${reason#*:}
        echo "http://127.0.0.1:$(head -n 1 log)/$code" >server
        run kube_mpirun -q --mca kubectl ./flaky --pods lab=worker --launch-timeout 2 true
        expect 125 "mpirun: waited 2 s in vain for a list of pods: Error from server ($reason): *"
        run kube_mpirun -q --mca kubectl ./flaky --launcher kubectl -H worker-0 --launch-timeout 2 true
        expect 125 "mpirun: cannot reach worker-0: Error from server ($reason): * (tried for 2 s)"
    done
    start_named late kube_mpirun --mca kubectl ./flaky --pods lab=worker -n 1 hostname
    eventually grep -q waiting late.log
    rm server
    finish_named late
    expect 0 "mpirun: waiting up to * (Timeout): *" worker-0
    kill "$job"
    finish_job
}

@test "an exec that is cut short, or refused by an API server that is still starting, is tried again" {
    limited "$K8S" pods 1
    # The first exec ends without a word, as when the kubelet dies, and the second has no rights yet.
    printf '%s\n' '#!/bin/sh' 'mkdir first 2>/dev/null && exit' \
        'mkdir second 2>/dev/null && exec /usr/bin/env PATH="${PATH#*:}" kubectl --as nobody "$@"' \
        'PATH=${PATH#*:} exec kubectl "$@"' >kubectl
    chmod +x kubectl
    run limited "$K8S" run sh -c 'PATH=$PWD:$PATH exec "$0" -q --launcher kubectl -H worker-0 hostname' "$STAGE/bin/mpirun"
    expect 0 worker-0
    [[ -d second ]]
}

@test "a kubectl with no configuration, or that distrusts the server, fails at once" {
    run kube_mpirun --kubeconfig /dev/null --pods lab=worker true
    expect 125 "mpirun: cannot list pods: kubectl has no configuration (*localhost:8080 was refused*)"
    run kube_mpirun --mca kubectl 'kubectl --tls-server-name other' --pods lab=worker true
    expect 125 "mpirun: cannot list pods: Unable to connect to the server: *x509*"
}

is_denied() { ! kubectl exec guarded -- true; }

@test "an admission policy's denial is not called RBAC" {
    local reason
    pod guarded
    await_pods guarded
    for reason in Forbidden Invalid; do
        sed "s/REASON/$reason/" "$BATS_TEST_DIRNAME/pods/no-exec.yaml" | kubectl apply -f -
        eventually is_denied
        run kube_mpirun --launcher kubectl -H guarded true
        expect 125 "mpirun: cannot reach guarded: an admission policy denies it (*no shells here*)"
        kubectl delete -f "$BATS_TEST_DIRNAME/pods/no-exec.yaml"
        eventually kubectl exec guarded -- true
    done
}

@test "the example's Role lets kubectl watch, and use WebSockets" {
    local as=--as=system:serviceaccount:default:muster-launcher
    awk -v RS='---\n' '/\nkind: Role/ { print "---\n" $0 }' "$SOURCE/examples/kubernetes/without-operator.yaml" |
        kubectl apply -f -
    pod muster-worker-0
    await_pods muster-worker-0
    run -0 kubectl $as auth can-i watch pods
    run -0 kubectl $as -v=6 exec muster-worker-0 -- true
    [[ $output == *"/exec?"* && $output != *Forbidden* && $output != *fallback* ]]
}

@test "an account that may not watch still waits for pods" {
    account lister get,list
    start_job "$K8S" run "$STAGE/bin/mpirun" --mca kubectl 'kubectl --as lister' --pods lab=other -n 1 hostname
    eventually has_lines 1 waiting
    pod late
    finish_job
    expect 0 "mpirun: waiting up to * (0 ready, 0 pending, 1 needed)" late
}
