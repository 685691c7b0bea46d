# For the tests that give ssh a configuration of their own. Load it after helpers.
# shellcheck disable=SC2034,SC2119,SC2120
setup() {
    need_lab
    cd "$BATS_TEST_TMPDIR" || return
    LIMIT=20 LAB_FILES=/var/tmp/$SSH_LAB
    export MUSTER_PLM_RSH_ARGS="-F $PWD/config"
    configure
}

# configure LINE... - writes ssh's configuration. Unlike the lab's, it has the default LogLevel.
configure() {
    printf '%s\n' "$@" 'Host *' "IdentityFile ${KEY:-$LAB_FILES/user_key}" 'StrictHostKeyChecking no' \
        'UserKnownHostsFile /dev/null' 'KexAlgorithms curve25519-sha256' >config
}

# start_sshd HOST PORT OPTION... - it logs to PORT.log, and has a banner that looks like a failure.
start_sshd() {
    echo 'Connection closed by order. Permission denied (to most).' >banner
    "$LAB" sshd "$1" "$2" -E "$PWD/$2.log" -o LogLevel=VERBOSE "${@:3}" -o "Banner=$PWD/banner" 3>&-
}

# logins PORT COUNT - exactly that many clients have tried to log in.
logins() {
    [[ $(grep -c '^Connection from' "$1.log") == "$2" ]]
}

# open_master HOST - logs in as a user would before starting jobs, and sets $master to ssh's id.
open_master() {
    configure
    limited "$LAB" run ssh -F config -q -M -S "master-$1" -N "$1" 3>&- &
    eventually test -S "master-$1"
    master=$(limited "$LAB" run ssh -F config -S "master-$1" -O check "$1" 2>&1 | grep -oP 'pid=\K\d+')
}

close_master() {
    limited "$LAB" run ssh -F config -S "master-$1" -O exit "$1"
}
