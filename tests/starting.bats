#!/usr/bin/env bats
# Starting a job on hosts that are not ready yet, or that refuse it.
# shellcheck disable=SC2016,SC2034,SC2154
load helpers

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

@test "hosts are waited for until their names resolve and their sshd listens" {
    start_job "$LAB" run "$STAGE/bin/mpirun" -hostfile <(printf '%s slots=1\n' n1 late 'n3 port=2200') hostname
    eventually has_lines 1 waiting
    "$LAB" name n2 late
    "$LAB" sshd n3 2200 3>&-
    finish_job
    expect_sorted 0 \
        "mpirun: waiting up to 5? s more for late (name does not resolve); n3 (sshd is not listening)" n1 n2 n3
}

@test "a host whose network comes up late is waited for" {
    "$LAB" cut n2
    start_job "$LAB" run "$STAGE/bin/mpirun" -v -H n1,n2 hostname
    eventually has_lines 1 'running .* n2 '
    kill -QUIT "$job"
    eventually has_lines 1 'no rank has started; waiting for.* n2 (no'
    "$LAB" mend n2
    finish_job
    [[ $status == 0 && $(grep -cx 'n[12]' log) == 2 ]]
}

@test "at --launch-timeout the missing hosts are named, with ssh's reason, and no rank starts" {
    run lab_mpirun -q -H n1,nowhere --launch-timeout 2 touch started
    expect 125 "mpirun: cannot reach nowhere: ssh: Could not resolve hostname nowhere* (tried for 2 s)"
    run lab_mpirun -hostfile <(printf 'n%s port=9\n' 1 2 3) --launch-timeout 1 touch started
    expect 125 "mpirun: cannot reach n?: ssh: connect to host n? port 9: Connection refused (tried for 1 s)" \
        "mpirun: also missing: n?, n? (*)"
    [[ ! -e started ]]
    eventually lab_is_idle n1 n2
}

@test "a wrong key, a password prompt, an unknown host key and a missing ssh each fail at once" {
    local LIMIT=15
    "$LAB" sshd n1 2201 -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no 3>&-
    run lab_mpirun -hostfile <(echo stranger@n1 port=2201) true
    expect 125 "mpirun: cannot reach stranger@n1: it refused every key; * (*Permission denied (publickey).)"
    "$LAB" sshd n1 2202 -o PubkeyAuthentication=no 3>&-
    run lab_mpirun -hostfile <(echo n1 port=2202) true
    expect 125 "mpirun: cannot reach n1: it took no key and wants a password, which nobody can type; *"
    run lab_mpirun -H n1 --mca plm_rsh_args '-o StrictHostKeyChecking=yes' true
    expect 125 "mpirun: cannot reach n1: its key is unknown or has changed; *"
    run lab_mpirun -H n1 --mca plm_rsh_agent absent true
    expect 125 "mpirun: cannot reach n1: cannot run absent: No such file or directory"
}

@test "an agent of another version, one that cannot load, and another MPI's mpirun give way to a copy" {
    mkdir -p old/bin
    printf '%s\n' '#!/bin/bash' '[[ $1 == --agent ]] || exit 2' \
        'printf "\0MUSTER\1\0\12\0\0\0\1\0\0\0\3\0\0\0000.1.0\0"; cat >/dev/null' >other-version
    sed 's/libc\.so\.6/libX.so.6/' "$STAGE/bin/mpirun" >cannot-load
    printf '%s\n' '#!/bin/sh' 'echo "unrecognized argument $1" >&2; exit 255' >other-mpi
    "$LAB" run cp "$STAGE/bin/mpirun" /dev/shm # which only the head can see
    for agent in cannot-load other-mpi other-version; do
        install "$agent" old/bin/muster-agent
        run limited "$LAB" run /dev/shm/mpirun -v -H n1 --prefix "$PWD/old" hostname
        expect 0 "mpirun: running * n1 $PWD/old/bin/muster-agent --agent" "mpirun: running * n1 sh" \
            "mpirun: n1 has answered, with a copy of the agent" n1
    done
    run limited "$LAB" run /dev/shm/mpirun -H n1 --prefix "$PWD/old" --mca plm_rsh_agent 'ssh -n' true
    expect 125 "mpirun: n1 has Muster 0.1.0 (protocol 3), which cannot work with this one, * cannot be copied there: *"
}

@test "a login banner and a shell's start-up output do not disturb the channel" {
    echo 'Connection closed by order. Permission denied (to most).' >banner
    "$LAB" sshd n2 2203 -o "Banner=$PWD/banner" 3>&-
    run lab_mpirun -hostfile <(echo n2 slots=1 port=2203) --mca plm_rsh_args '-o LogLevel=INFO' hostname
    expect 0 n2
    wrap_ssh 'echo Welcome; printf no-newline; echo warning >&2'
    run lab_mpirun -H n1 --mca plm_rsh_agent ./rsh hostname
    expect 0 n1
}

# is_writing_to_stderr PID - it is blocked in a system call whose first argument is 2.
is_writing_to_stderr() {
    [[ $(cut -d' ' -f2 "/proc/$1/syscall") == 0x2 ]]
}

@test "a late host is waited for even if ssh is quiet, and stderr is blocked" {
    mkfifo errors
    exec 7<>errors
    run -1 dd if=/dev/zero of=errors oflag=nonblock # fills the pipe
    start_job sh -c 'exec "$@" 2>errors' sh "$LAB" run "$STAGE/bin/mpirun" -H n1,later --host-timeout 2 \
        --mca plm_rsh_args -q hostname
    eventually is_writing_to_stderr "$job"
    sleep 2.3 # longer than the timeout
    "$LAB" name n3 later
    run -1 dd if=errors of=/dev/null iflag=nonblock # empties it
    finish_job
    expect_sorted 0 n1 n3
}
