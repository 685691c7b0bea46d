#!/usr/bin/env bats
# The slow tests of ssh: retries, and masters that stall. n3 is the jump host.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154
load ../helpers
load ../ssh

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

@test "a jump host's reason is given, and only a host that it cannot reach yet is waited for" {
    start_sshd n3 2202 -o AllowTcpForwarding=no
    configure 'Host n1' 'ProxyJump n3:2202'
    run lab_mpirun -H n1 true
    expect 125 "mpirun: cannot reach n1: its jump host forbids it (channel 0: open failed: administratively*"
    logins 2202 1
    configure 'Host n1' 'ProxyJump n3' 'Port 2203'
    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1 hostname
    eventually has_lines 1 waiting
    start_sshd n1 2203
    finish_job
    expect 0 "mpirun: waiting up to * for n1 (its jump host cannot reach it)" n1
}

@test "a ProxyCommand that gives a reason is run once, in the user's shell, and a silent one is retried" {
    printf '#!/bin/sh\necho "$SHELL" >>runs\necho "ERROR: the token has expired" >&2\n' >proxy
    chmod +x proxy
    configure 'ProxyCommand ./proxy'
    SHELL=/bin/dash run lab_mpirun -H n1 true
    expect 125 "mpirun: cannot reach n1: * its proxy was closed (ERROR: the token has expired; *)"
    [[ $(<runs) == /bin/dash ]]
    # ssh's words for a proxy that has ended before it could write to it
    printf '#!/bin/sh\necho "banner exchange: Connection to UNKNOWN port 65535: Broken pipe" >&2\nexit 255\n' >rsh
    chmod +x rsh
    configure 'ProxyCommand false'
    start_named silent lab_mpirun -H n1 --launch-timeout 2 true
    start_named early lab_mpirun -H n1 --launch-timeout 2 --mca plm_rsh_agent ./rsh true
    for name in silent early; do
        finish_named $name
        expect 125 "mpirun: waiting up to 1 s more for n1 (sshd hung up)" "mpirun: cannot reach n1: * (tried for 2 s)"
    done
}

@test "a key that is installed late is waited for only with a launch timeout, and seldom tried" {
    start_sshd n1 2208 -o "AuthorizedKeysFile=$PWD/keys"
    configure 'Port 2208'
    run lab_mpirun -H n1 true
    expect 125 "mpirun: cannot reach n1: it took no key * (root@n1: Permission denied (publickey,*).)"
    logins 2208 1
    start_named option lab_mpirun -H n1 --launch-timeout 60 hostname
    MUSTER_LAUNCH_TIMEOUT=60 start_named setting lab_mpirun -H n1 hostname
    for name in option setting; do eventually grep -q waiting $name.log; done
    cp "$LAB_FILES/user_key.pub" keys
    for name in option setting; do
        finish_named $name
        expect 0 "mpirun: waiting up to * for n1 (login is refused)" n1
    done
    logins 2208 5
}

@test "a refused key is tried ever less often, and once more before the launch timeout" {
    start_sshd n1 2209 -o AuthorizedKeysFile=none
    configure 'Port 2209'
    LIMIT=40 run lab_mpirun -q -H n1 --launch-timeout 22 true
    expect 125 "mpirun: cannot reach n1: root@n1: Permission denied (publickey,*). (tried for 22 s)"
    logins 2209 4 # after 0, 4, 12 and 18 s
}

@test "a jump host that does not answer is given up at the launch timeout, and its ssh is ended" {
    configure 'Host n1' 'ProxyJump n2'
    "$LAB" cut n2
    LIMIT=40 run lab_mpirun -q -H n1 --launch-timeout 12 true
    "$LAB" mend n2
    expect 125 "mpirun: cannot reach n1: * (tried for 12 s)"
    [[ $output == *'timed out'* || $output == *'No route to host'* ]]
}

# start_waiter OPTION... - starts a job on n1 that runs until expect_attached lets it end.
start_waiter() {
    rm -f end
    start_job "$LAB" run "$STAGE/bin/mpirun" -v -H n1 "$@" sh -c 'echo up; eventually test -e end; echo done'
    eventually has_lines 1 '^up'
}

expect_attached() {
    eventually has_lines 1 'attached to the agent on n1 again'
    touch end
    finish_job
    [[ $status == 0 && $(grep -v ^mpirun log | xargs) == 'up done' ]]
}

@test "when a master stalls, whether the host's or the jump host's, a fresh connection saves the job" {
    for way in n1:none n3:n3; do
        open_master "${way%:*}"
        configure "ControlPath $PWD/master-%h" 'Host n1' "ProxyJump ${way#*:}"
        start_waiter --host-timeout 6 --mca plm_rsh_args "-F $PWD/config -S $PWD/master-n1"
        kill -STOP "$master"
        expect_attached
        kill -CONT "$master"
        close_master "${way%:*}"
    done
    eventually no_marked_processes
}

@test "where an open master is the only way in, a killed ssh is replaced through it" {
    open_master n1
    KEY=none configure "ControlPath $PWD/master-%h"
    start_waiter
    kill -KILL "$(pgrep -P "$job" -x ssh)"
    expect_attached
    close_master n1
    eventually no_marked_processes
}
