# What the tests on the Kubernetes lab share. Pods see the build folder, at the same path.
# shellcheck disable=SC2154,SC2034
K8S=$SOURCE/tests/lab/k8s-lab

# cluster_up and cluster_down are for a file's setup_file and teardown_file.
# The file's tests skip on a machine that cannot run the cluster.
cluster_up() {
    export K8S_LAB_DIR=/var/tmp/muster-k8s-$$ K8S_LAB_MOUNTS=$BUILD
    if "$K8S" check >/dev/null; then "$K8S" up 3>&-; fi
}

cluster_down() {
    if "$K8S" check >/dev/null; then "$K8S" down; fi
}

need_cluster() {
    local why
    why=$("$K8S" check) || lacks kubernetes "$why"
    cd "$BATS_TEST_TMPDIR" || return
}

setup() { need_cluster; }

kubectl() {
    limited "$K8S" run kubectl "$@"
}

# Runs mpirun outside the cluster, with an administrator's kubeconfig.
kube_mpirun() {
    limited "$K8S" run "$STAGE/bin/mpirun" "$@"
}

# Succeeds if the pods run nothing but their first process. It reaps nothing, so zombies do not count.
pods_are_idle() {
    local pod
    for pod; do
        [[ $(kubectl exec "$pod" -- /busybox ps -o stat | grep -cv '^Z\|^STAT') == 2 ]] || return 1
    done
}

# container FIELDS - prints a patch of a lab pod's container.
container() {
    echo "spec: {containers: [{name: worker, $1}]}"
}

# runs WORD... - prints a patch that makes this command the pod's first process. Kubernetes reads $$ as $.
runs() {
    local word list=
    for word; do
        word=${word//\\/\\\\} word=${word//\"/\\\"} word=${word//$'\n'/\\n}
        list+="\"${word//\$/\$\$}\", "
    done
    container "command: [$list]"
}

# pod NAME [PATCH...] - starts a lab pod, and does not wait for it.
pod() {
    limited "$K8S" pod "$@"
}

await_pods() {
    kubectl wait --for condition=Ready --timeout 50s "${@/#/pod/}" >/dev/null
}

# has_field POD JSONPATH VALUE
has_field() {
    [[ $(kubectl get pod "$1" -o "jsonpath={$2}") == "$3" ]]
}

api_is_down() {
    ! kubectl get --raw /livez &>/dev/null
}

# account USER VERBS - lets that user exec, and use those verbs on pods.
account() {
    kubectl delete role,rolebinding "$1" "$1-exec" --ignore-not-found
    kubectl create role "$1" --verb "$2" --resource pods
    kubectl create role "$1-exec" --verb create --resource pods/exec
    kubectl create rolebinding "$1" --role "$1" --user "$1"
    kubectl create rolebinding "$1-exec" --role "$1-exec" --user "$1"
}

# logged_kubectl [OPTION...] - writes ./kubectl, which adds its first three arguments to the file
# "calls", and then waits for as long as the file "held" exists.
logged_kubectl() {
    # shellcheck disable=SC2016
    printf '#!/bin/sh\necho "$1 $2 $3" >>calls\neventually test ! -e held\nexec kubectl %s "$@"\n' "$*" >kubectl
    chmod +x kubectl
}

# pod_says POD PATTERN
pod_says() {
    kubectl logs "$1" 2>/dev/null | grep -q -- "$2"
}

# Waits for a pod's container to end, and prints its status.
pod_status() {
    local state='{.status.containerStatuses[0].state.terminated.exitCode}'
    kubectl wait --for "jsonpath=$state" --timeout 50s "pod/$1" >/dev/null ||
        { kubectl describe "pod/$1" && kubectl logs "$1" && return 1; } >&2
    kubectl get "pod/$1" -o "jsonpath=$state"
}

# Sets $status and $output from a pod, once it ends. Its stdout and stderr come in no fixed order.
finish_pod() {
    status=$(pod_status "$1")
    output=$(kubectl logs "$1")
}

# start_launcher PATCH... -- ARGUMENT... - starts mpirun as the first process of a new pod, $launcher.
start_launcher() {
    local patches=('spec: {restartPolicy: Never}')
    while [[ $1 != -- ]]; do patches+=("$1") && shift; done
    launcher=launcher-$((++launchers))
    pod "$launcher" "${patches[@]}" "$(runs "$STAGE/bin/mpirun" "${@:2}")"
}

run_launcher() {
    start_launcher "$@"
    finish_pod "$launcher"
}

# What examples/ping_pong prints.
LATENCIES=({"      1","     32","   1024","  32768",1048576}" bytes: * us one way")
