#!/usr/bin/env bash
# Runs the jobs of cgroup-v2.bats in the VM lab. Each leaves NAME.log and NAME.status.
# The host n1 is an sshd on the guest's loopback, which gives each login a scope as systemd does.
# shellcheck disable=SC2016
set -eu
slice=/sys/fs/cgroup/slice

# enter_scope IS_WHOLE PID... - moves the processes into a new cgroup with little memory.
enter_scope() {
    local scope=$slice/scope-$BASHPID pid
    mkdir "$scope"
    echo 48M >"$scope/memory.max"
    echo "$1" >"$scope/memory.oom.group"
    for pid in "${@:2}"; do echo "$pid" >"$scope/cgroup.procs"; done
}

# As sshd's ForceCommand. The file /run/login has the words that describe the scope.
if [[ ${1:-} == login ]]; then
    read -r is_whole members fate </run/login
    [[ $fate == stays ]] || until [[ -z $(compgen -G "$slice/scope-*") ]] || rmdir "$slice"/scope-*; do sleep 0.1; done
    if [[ $members == with-sshd ]]; then enter_scope "$is_whole" $$ $PPID; else enter_scope "$is_whole" $$; fi
    exec sh -c "$SSH_ORIGINAL_COMMAND"
fi

mkdir "$slice" /run/sshd
for group in /sys/fs/cgroup "$slice"; do echo +memory >"$group/cgroup.subtree_control"; done
ssh-keygen -q -t ed25519 -N '' -f /run/key
/usr/sbin/sshd -f /dev/null -h /run/key -o ListenAddress=127.0.0.1 -o AuthorizedKeysFile=/run/key.pub \
    -o StrictModes=no -o PidFile=none -o SetEnv=HOME=/run -o "ForceCommand=$(printf %q "$0") login"
printf '%s\n' 'HostName 127.0.0.1' 'IdentityFile /run/key' 'StrictHostKeyChecking no' \
    'UserKnownHostsFile /dev/null' 'KexAlgorithms curve25519-sha256' 'LogLevel ERROR' >/run/config
export MUSTER_PLM_RSH_ARGS='-F /run/config' MUSTER_HOST_TIMEOUT=60

# job NAME LOGIN COMMAND... - also waits until no process is left in a scope.
job() {
    local status=0
    echo "$2" >/run/login
    timeout 100 "${@:3}" >"$1.log" 2>&1 || status=$?
    eventually grep -qx 'populated 0' "$slice/cgroup.events" || status=leftovers
    echo "$status" >"$1.status"
    rmdir "$slice"/scope-*
}

hog=(tail /dev/zero)
kill_scope=(sh -c 'echo 1 >"/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/cgroup.kill"')
job rank '0 with-sshd stays' mpirun --summary rank.json -H n1 "${hog[@]}"
job agent '1 alone stays' mpirun --summary agent.json -H n1 "${hog[@]}"
job session '1 with-sshd stays' mpirun --summary session.json -H n1 "${hog[@]}"
job removed '1 with-sshd removed' mpirun --summary removed.json -H n1 "${hog[@]}"
job killed '1 with-sshd removed' mpirun --summary killed.json -H n1 "${kill_scope[@]}"

export -f enter_scope
export slice
# The watchdog dies with mpirun, so the other host's agent ends only at the timeout.
export MUSTER_HOST_TIMEOUT=15
job mpirun '0 alone stays' bash -c 'enter_scope 1 $$; exec "$@"' - \
    mpirun -H guest,n1 sh -c '[ $PMI_RANK = 0 ] || { touch /run/up; exec sleep 300; }; eventually test -e /run/up; exec "$@"' - "${hog[@]}"
