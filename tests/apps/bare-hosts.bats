#!/usr/bin/env bats
# Many hosts, and real pods, on which Muster's files do not exist.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031,SC2034
load ../helpers
load ../bare-hosts
load ../kubernetes

setup_file() {
    cluster_up
    export K8S_LAB_MOUNTS= # Pods then see nothing of the build.
    lab_up 16
    make_bare n{1..16}
}

teardown_file() {
    lab_down
    cluster_down
}

setup() {
    need_lab
    need_peers
    cd "$BATS_TEST_TMPDIR" || return
    mpicc.openmpi "$SOURCE/examples/reduce_sum.c" -o sum
}

@test "an Open MPI program runs on Muster's library on 16 bare hosts" {
    run -1 on_host n16 test -e "$STAGE/bin/mpirun"
    run lab_mpirun -H "$(seq -s, -f n%g:2 16)" --library muster --report-transports --preload-binary ./sum
    [[ $status == 0 && $output == *"32 ranks say"* && $output == *"library: Muster's, with"* ]]
    eventually hosts_are_clean n{1..16}
}

@test "a Fortran program runs on bare hosts, through a script" {
    mpifort "$SOURCE/examples/heat.f90" -o heat
    run lab_mpirun -H n1,n2 --wdir /tmp --preload-files heat sh -c './heat && rm heat'
    expect 0 "After *"
}

@test "a large file reaches many hosts, in little memory" {
    head -c 100M /dev/urandom >large
    run limited /usr/bin/time -f %M -o peak "$LAB" run mpirun -H "$(seq -s, -f n%g 8)" --wdir /tmp \
        --preload-files large sh -c 'cksum <large && rm large'
    [[ $status == 0 && $(grep -cx "$(cksum <large)" <<<"$output") == 8 && $(<peak) -lt 32768 ]]
}

@test "a bare host outlasts an outage, which a second copy of the agent finds to be over" {
    start_job "$LAB" run mpirun -H n1 --host-timeout 6 sh -c 'echo ready; sleep 9; echo done'
    eventually has_lines 1 ready
    # With ssh stopped, only a new connection can show that the host is well.
    local ssh
    ssh=$(pgrep -P "$job" -x ssh)
    kill -STOP "$ssh"
    sleep 7.5
    kill -CONT "$ssh"
    finish_job
    expect 0 ready "done"
    eventually hosts_are_clean n1
}

@test "a host whose glibc is too old has its message" {
    local old=$CONDA/glibc2.17/$HOSTTYPE-conda-linux-gnu/sysroot/lib64 loader
    [[ -d $old ]] || lacks conda "build/glibc2.17 is missing"
    loader=$(ldd /bin/sh | awk '/ld-linux/ { print $1 }')
    # Only a static shell and tools still run there.
    ssh_after "mkdir -p /tmp/bin && busybox --install -s /tmp/bin && PATH=/tmp/bin && export LD_LIBRARY_PATH=$old &&
        mount --bind $old/${loader##*/} $(readlink -f "$loader")"
    run lab_mpirun -H n1 true
    expect 125 "mpirun: Muster is missing on n1, * its C library is older than glibc 2.*, which this mpirun needs; *"
    on_host n1 rm -r /tmp/bin
    eventually hosts_are_clean n1
}

pods_keep_nothing() {
    local pod
    for pod; do
        pods_are_idle "$pod" && [[ -z $(kubectl exec "$pod" -- find /tmp /dev -maxdepth 1 -name '*muster*') ]] || return 1
    done
}

@test "an Open MPI program runs on Muster's library in two bare pods, with read-only roots" {
    need_cluster
    local read_only restricted scratch
    read_only=$(container 'securityContext: {readOnlyRootFilesystem: true}, env: [{name: a.b, value: kept}]')
    restricted=$(<"$BATS_TEST_DIRNAME/pods/restricted.yaml")
    scratch='spec: {volumes: [{name: tmp, emptyDir: {}}], containers: [{name: worker, volumeMounts: [{name: tmp, mountPath: /tmp}]}]}'
    pod root "$read_only"
    pod user "$restricted" "$scratch"
    pod stuck "$restricted"
    await_pods root user stuck
    run -1 kubectl exec root -- test -e "$STAGE"
    run kube_mpirun --launcher kubectl -H root:2,user:2 --library muster --report-transports -s ./sum
    [[ $status == 0 && $output == *"4 ranks say"* && $output == *"library: Muster's, with"* ]]
    eventually pods_keep_nothing root user
    run kube_mpirun --launcher kubectl -H root printenv a.b
    expect 0 kept
    run kube_mpirun --launcher kubectl -H stuck true
    expect 125 "mpirun: Muster is missing on stuck, * no folder in which to write and execute files * emptyDir at /tmp"

    start_job "$K8S" run "$STAGE/bin/mpirun" --launcher kubectl -H root,user sh -c 'echo ready; exec sleep 600'
    eventually has_lines 2 ready
    kill -KILL "$job"
    eventually pods_keep_nothing root user
}

@test "a pod with no shell, and one with no glibc, have their messages" {
    need_cluster
    pod empty 'spec: {containers: [{name: worker, volumeMounts: [{mountPath: /usr, $patch: delete}]}]}'
    await_pods empty
    run kube_mpirun --launcher kubectl -H empty true
    expect 125 "mpirun: Muster is missing on empty, and cannot be copied there: it has no shell (sh); *"
    kubectl exec empty -- /busybox sh -c '/busybox mkdir /usr/bin && /busybox --install -s /usr/bin'
    run kube_mpirun --launcher kubectl -H empty true
    expect 125 "mpirun: Muster is missing on empty, * it has another C library than mpirun was built for, or none; *"
    [[ -z $(kubectl exec empty -- ls /tmp) ]]
}
