# What the tests on the Kubernetes lab share. Pods see the build folder, at the same path.
# shellcheck disable=SC2154,SC2034
K8S=$SOURCE/tests/lab/k8s-lab

# For a file's setup_file and teardown_file. Its tests then skip where there can be no cluster.
cluster_up() {
    export K8S_LAB_DIR=/var/tmp/muster-k8s-$$ K8S_LAB_MOUNTS=$BUILD
    if "$K8S" check >/dev/null; then "$K8S" up 3>&-; fi
}

cluster_down() {
    if "$K8S" check >/dev/null; then "$K8S" down; fi
}

setup() {
    local why
    why=$("$K8S" check) || lacks kubernetes "$why"
    cd "$BATS_TEST_TMPDIR" || return
}

kubectl() {
    limited "$K8S" run kubectl "$@"
}

# mpirun outside the cluster, with an administrator's kubeconfig.
kube_mpirun() {
    limited "$K8S" run "$STAGE/bin/mpirun" "$@"
}

# Succeeds if the pods run nothing but their first process. The dead do not count: it reaps nothing.
pods_are_idle() {
    local pod
    for pod; do
        [[ $(kubectl exec "$pod" -- /busybox ps -o stat | grep -cv '^Z\|^STAT') == 2 ]] || return 1
    done
}
