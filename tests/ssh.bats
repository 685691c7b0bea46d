#!/usr/bin/env bats
# OpenSSH's shared connections and jump hosts, and its reasons for failing. n3 is the jump host.
# shellcheck disable=SC2016,SC2034,SC2154
load helpers
load ssh

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

# Job b starts while job a runs, and must outlast it on the connection that it started with.
expect_jobs_apart() {
    rm -f {a,b}.{up,end}
    for name in a b; do
        start_named $name lab_mpirun -v -H n1 sh -c "touch $name.up; eventually test -e $name.end"
        eventually test -e $name.up
    done
    for name in a b; do
        touch $name.end
        finish_named $name
        expect 0 "mpirun: running *" "mpirun: n1 has answered"
    done
    run -1 compgen -G 'master-*'
}

@test "two jobs under ControlMaster do not harm each other, with or without a jump host" {
    for persist in no 60; do
        for jump in none n3; do
            configure 'ControlMaster auto' "ControlPersist $persist" "ControlPath $PWD/master-%h" \
                'Host n1' "ProxyJump $jump"
            expect_jobs_apart
        done
    done
    configure "ControlPath $PWD/master-%h"
    MUSTER_PLM_RSH_AGENT='ssh -o ControlMaster=auto' expect_jobs_apart
}

@test "a master that is open is used, where it is the only way in, and stays open" {
    open_master n1
    open_master n3
    KEY=none configure 'ControlMaster auto' "ControlPath $PWD/master-%h"
    run lab_mpirun -H n1 hostname
    expect 0 n1
    KEY=none configure 'ControlMaster auto' "ControlPath $PWD/master-%h" \
        'Host n2' 'ProxyJump n3' "IdentityFile $LAB_FILES/user_key"
    run lab_mpirun -H n2 hostname
    expect 0 n2
    close_master n1
    close_master n3
    eventually no_marked_processes
}

@test "a jump host that refuses the key gets one login and no password, and nothing prompts" {
    start_sshd n3 2201
    printf '#!/bin/sh\ntouch %s/prompted\n' "$PWD" >askpass
    chmod +x askpass
    export DISPLAY=:none SSH_ASKPASS=$PWD/askpass
    local count=0
    for way in 'ProxyJump stranger@n3:2201' 'ProxyJump stranger@n3:2201,n2' \
        "ProxyCommand $(command -v ssh) -F $PWD/config -p 2201 -W %h:%p stranger@n3"; do
        configure 'Host n1' "$way"
        run lab_mpirun -H n1 true
        expect 125 "mpirun: cannot reach n1: it took no key * (stranger@n3: Permission denied (publickey,*"
        logins 2201 $((++count))
    done
    run -1 grep 'Failed password' 2201.log
    configure 'Host n1' "ProxyCommand env ssh -F $PWD/config -p 2201 -W %h:%p stranger@n3"
    run -125 lab_mpirun -H n1 true
    [[ ! -e prompted ]]
}

@test "a key that ssh cannot use, too many keys and a refusal by PAM are each named after one login" {
    start_sshd n1 2204
    install -m 644 "$LAB_FILES/user_key" open-key
    KEY=$PWD/open-key configure 'Port 2204'
    run lab_mpirun -H n1 true
    expect 125 "mpirun: cannot reach n1: ssh cannot use a key (Load key \"$PWD/open-key\": bad permissions; *"
    logins 2204 1

    for key in {1..7}; do ssh-keygen -q -t ed25519 -N '' -f "wrong$key"; done
    configure 'Port 2204' "IdentityFile $PWD/wrong"{1..7}
    run lab_mpirun -H n1 --launch-timeout 60 true
    expect 125 "mpirun: cannot reach n1: ssh offers it too many wrong keys; * (*: Too many authentication failures)"
    logins 2204 2

    mkdir pam.d
    printf 'account %s\n' 'optional pam_echo.so Access denied: you have no active jobs' 'required pam_deny.so' >pam.d/sshd
    "$LAB" on n2 mount --bind pam.d /etc/pam.d
    start_sshd n2 2205 -o UsePAM=yes
    configure 'Port 2205'
    run lab_mpirun -H n2 true
    expect 125 "mpirun: cannot reach n2: it refused the login (Access denied: you have no active jobs; *"
    logins 2205 1
}

@test "what a host prints instead of starting the agent is reported, and its banner is not" {
    local advice='Please login as the user "ec2-user" rather than the user "root".'
    echo "command=\"echo '${advice//\"/\\\"}';echo;exit 142\" $(<"$LAB_FILES/user_key.pub")" >keys
    start_sshd n1 2206 -o "AuthorizedKeysFile=$PWD/keys"
    configure 'Port 2206'
    run lab_mpirun -H n1 true
    expect 125 "mpirun: cannot reach n1: $advice"
    logins 2206 1
    "$LAB" sshd n1 2207 -o 'ForceCommand=echo Down for repairs; exit 3' 3>&-
    configure 'Port 2207'
    run lab_mpirun -H n1 true
    expect 125 "mpirun: cannot reach n1: ssh exited with status 3; its last output was: Down for repairs"
}
