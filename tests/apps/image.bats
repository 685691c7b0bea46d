#!/usr/bin/env bats
# The Dockerfile's image, built on a fresh Debian, and the example that needs no operator.
# shellcheck disable=SC2016,SC2154
load ../helpers
load ../kubernetes

EXAMPLE=$SOURCE/examples/kubernetes/without-operator.yaml

# The mirror and the release of this machine's own Debian.
debian_source() {
    apt-get indextargets --format '$(CODENAME) $(REPO_URI)' 'Label: Debian' | grep -m1 '^[a-z]* '
} 2>/dev/null

can_build() {
    type buildah debootstrap &>/dev/null && debian_source >/dev/null
}

builder() {
    LIMIT=1200 limited buildah --root "$PWD/images" --runroot "$PWD/run" --storage-driver vfs "$@"
}

setup_file() {
    local release mirror base
    cluster_up
    "$K8S" check >/dev/null && can_build || return 0
    cd "$BATS_FILE_TMPDIR" || return
    read -r release mirror < <(debian_source)
    LIMIT=600 limited debootstrap --variant=minbase "$release" base "$mirror"
    base=$(builder from scratch)
    builder add "$base" base /
    builder commit --rm "$base" localhost/base
    builder build --isolation chroot --pull-never --build-arg BASE=localhost/base -t localhost/muster \
        -f "$SOURCE/Dockerfile" -f "$BATS_TEST_DIRNAME/image/Dockerfile.user" "$SOURCE"
    builder push localhost/muster docker-archive:image.tar:muster:latest
    limited "$K8S" import <image.tar
}

teardown_file() { cluster_down; }

setup() {
    need_cluster
    can_build || lacks kubernetes "this needs buildah, debootstrap and a Debian mirror"
}

# Applies the example, edited by a sed script, and waits for its launcher to end.
run_example() {
    kubectl delete job muster-launcher --ignore-not-found --cascade=foreground
    sed "$1" "$EXAMPLE" | kubectl apply -f -
    eventually find_launcher
    finish_pod "$launcher"
    output=$(sed '/^mpirun: waiting up to /d' <<<"$output")
}

find_launcher() {
    launcher=$(kubectl get pods -l job-name=muster-launcher -o 'jsonpath={.items[*].metadata.name}')
    [[ -n $launcher ]]
}

@test "the image's sshd serves as an MPIJob's worker, with no root" {
    local name keys='[{key: key, path: id_rsa}, {key: pub, path: id_rsa.pub}, {key: pub, path: authorized_keys}]'
    ssh-keygen -q -t ecdsa -N '' -f key
    kubectl create secret generic keys --from-file key --from-file pub=key.pub
    # start NAME FIELDS-OF-THE-POD FIELDS-OF-ITS-CONTAINER
    start() {
        kubectl create -f - <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1}, spec: {$2, restartPolicy: Never,
            volumes: [{name: keys, secret: {secretName: keys, items: $keys}}],
            containers: [{name: main, image: muster, imagePullPolicy: Never, $3,
                volumeMounts: [{name: keys, mountPath: /home/mpiuser/.ssh}]}]}}"
    }
    local aliases=
    for name in a b; do
        start $name 'terminationGracePeriodSeconds: 1' 'command: [/usr/sbin/sshd, -De]'
        await_pods $name
        aliases+="{ip: $(kubectl get pod $name -o 'jsonpath={.status.podIP}'), hostnames: [$name.job.svc]},"
    done
    start launcher "hostAliases: [$aliases]" 'args: [-q, -H, "a.job.svc,b.job.svc", /usr/local/libexec/muster/ping_pong]'
    finish_pod launcher
    expect 0 "${LATENCIES[@]}"
}

@test "the example runs as shipped, under the restricted Pod Security Standard" {
    kubectl label namespace default pod-security.kubernetes.io/enforce=restricted
    run_example ''
    expect 0 "${LATENCIES[@]}"
}

@test "a program compiled in the devel target runs in the image" {
    run_example 's|/usr/local/libexec/muster/ping_pong|./collectives|'
    expect 0 "* cases passed on 2 ranks"
}

@test "the example's Role needs list, get and create" {
    local verb
    [[ $(grep -oP 'verbs: \K\[.*\]' "$EXAMPLE" | xargs) == "[list] [watch] [get] [create] [get]" ]]
    for verb in list get create; do
        run_example "s/verbs: \[$verb\]/verbs: [none]/"
        expect 125 "mpirun: *RBAC refuses it; *cannot $verb resource*"
    done
}
