#!/usr/bin/env bats
# Starting agents through ssh and its stand-ins.
# shellcheck disable=SC2016,SC2154
load helpers

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

write_rsh() {
    printf '#!/bin/bash\n%s\n' "$1" >rsh
    chmod +x rsh
    export OMPI_MCA_plm_rsh_agent=$PWD/rsh
}

@test "a host that never answers is given up" {
    wrap_ssh 'cat >/dev/null; exit'
    run lab_mpirun -H n1 --mca plm_rsh_agent ./rsh --mca launch_timeout 1 true
    expect 125 "mpirun: cannot reach n1: no answer in 1 s"
    run lab_mpirun -H n1 --mca plm_rsh_agent true --mca launch_timeout 1 true
    expect 125 "mpirun: cannot reach n1: no answer in 1 s; the remote command returned, but no agent *"
    eventually lab_is_idle n1
}

# bats test_tags=unsanitized
@test "the agent is found under --prefix, at mpirun's own path, or on the host's PATH" {
    mkdir "it's here"
    cp "$STAGE/bin/mpirun" "it's here"
    run limited "$LAB" run "$PWD/it's here/mpirun" -H n1 hostname
    expect 0 n1
    run limited "$LAB" run "$PWD/it's here/mpirun" -H n1 --prefix "$STAGE" sh -c 'readlink /proc/$PPID/exe'
    expect 0 "$STAGE/bin/mpirun"
    run lab_mpirun -H n1 --prefix /opt/openmpi sh -c 'readlink /proc/$PPID/exe'
    expect 0 "$STAGE/bin/mpirun"

    "$LAB" run cp "$STAGE/bin/mpirun" /dev/shm # which only the head can see
    wrap_ssh "PATH=$STAGE/bin:\$PATH"
    run limited "$LAB" run /dev/shm/mpirun -H n1 --mca plm_rsh_agent ./rsh hostname
    expect 0 n1
    write_rsh "setsid -f ssh -n \$1 PATH=$STAGE/bin \"\${@:2}\" &>/dev/null"
    run limited "$LAB" run /dev/shm/mpirun -H n1 hostname
    expect 0 n1
    wrap_ssh PATH=/absent
    run limited "$LAB" run /dev/shm/mpirun -H n1 hostname
    expect 125 "mpirun: Muster is missing on n1, and cannot be copied there: it has no shell (sh); *"
    eventually no_marked_processes
}

@test "the command and its arguments come from every dialect's variables" {
    local show=(-H n1 sh -c 'echo ${SSH_CONNECTION##* }') name
    for name in OMPI_MCA_plm_rsh_args PRTE_MCA_plm_ssh_args HYDRA_LAUNCHER_EXTRA_ARGS \
        I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS; do
        run limited env "$name=-o 'Port 2222'" "$LAB" run mpirun "${show[@]}"
        expect 0 2222
    done
    for name in OMPI_MCA_orte_rsh_agent PRTE_MCA_plm_ssh_agent HYDRA_LAUNCHER_EXEC \
        I_MPI_HYDRA_BOOTSTRAP_EXEC; do
        run limited env "$name=absent : ssh -p 2222 : rsh" "$LAB" run mpirun "${show[@]}"
        expect 0 2222
    done
    run lab_mpirun --mca plm_rsh_args "-p 22" -hostfile <(echo root@n1 port=2222) "${show[@]}"
    expect 0 22 # -H names another host than root@n1
    run lab_mpirun --mca plm_rsh_args "-p 22" -hostfile <(echo n1 port=2222) "${show[@]}"
    expect 0 2222
}

@test "the remote command line survives no shell, one or two, and holds no argument or variable of the job" {
    export SECRET=hunter2
    for rsh in 'exec "$LAB" on "$@"' 'exec ssh "$@"' 'exec ssh $1 "sh -c \"${*:2}\""'; do
        write_rsh "LAB=$LAB; echo \"\$*\" >words; $rsh"
        run lab_mpirun -v -H n2 -x SECRET sh -c 'echo $(hostname) $SECRET'
        expect 0 "mpirun: running $PWD/rsh n2 $STAGE/bin/mpirun --agent" "mpirun: n2 has answered" "n2 hunter2"
        grep -qxP 'n2 [-\w/. :]+' words
        run -1 grep -e hunter2 -e hostname words
    done
}

@test "an agent with no stdin connects back, and everything works as before" {
    head -c 1000000 /dev/urandom >in
    write_rsh 'sleep 600 | { ssh "$@"; kill 0; }' # a stdin that is open, but silent
    for rsh in "ssh -n" "ssh -f" "$PWD/rsh"; do
        run lab_mpirun -v -H n1:2,n2 --mca plm_rsh_agent "$rsh" "$EXAMPLES/reduce_sum"
        [[ $status == 0 && $(grep -c "by connecting back" <<<"$output") == 2 && $output == *"3 ranks say"* ]]
        lab_mpirun -H n1 --mca plm_rsh_agent "$rsh" cat <in >out
        cmp in out
        run lab_mpirun -H n1,n2 --mca plm_rsh_agent "$rsh" "$PROGRAMS/scenario" die
        expect 137 "mpirun: rank 1 on n2 was killed by SIGKILL"
    done
    eventually lab_is_idle n1 n2
    eventually no_marked_processes
}

@test "connect-back credentials work once, and strangers do not disturb the launch" {
    # n2's command first connects to the head three times: it sends nothing, garbage, and n1's used ticket.
    write_rsh 'if [ $1 = n1 ]; then echo "${@:2}" >used; exec ssh -n "$@"; fi
        exec 7<>/dev/tcp/$7/$6 8<>/dev/tcp/$7/$6 && echo "GET / HTTP/1.1 garbage" >&8
        eventually has_lines 1 "n1 has answered"
        $(<used) </dev/null >/dev/null 2>replayed
        exec ssh -n "$@"'
    start_job "$LAB" run "$STAGE/bin/mpirun" -v -H n1,n2 hostname
    finish_job
    [[ $status == 0 && $(grep -cx 'n[12]' log) == 2 && $(<replayed) == *"10.77.0.254 (not accepted)" ]]
}

@test "a command that passes on neither stdin nor stdout, or holds its output back, is run again" {
    write_rsh 'echo $1 >>runs
        case $1 in
        n1) sleep 600 | { ssh "$@" >/dev/null; kill 0; } ;;
        n2) ssh -n "$@" &>/dev/null; true ;;
        n3) echo "$(ssh -n "$@")" ;;
        esac'
    run lab_mpirun -H n1,n2,n3 hostname
    expect_sorted 0 n1 n2 n3
    [[ $(sort runs | xargs) == "n1 n1 n2 n2 n3 n3" ]]
    eventually no_marked_processes
}

@test "an agent's command line is not enough to pose as it, if the command has stdin or stdout" {
    # Each command is slow, and meanwhile someone runs what a process list shows.
    write_rsh '"${@:2}" </dev/null >/dev/null 2>posed.$1
        case $1 in
        n1) exec ssh "$@" ;;
        n2) exec ssh -n "$@" ;;
        n3) ssh "$@" >/dev/null ;;
        esac'
    run lab_mpirun -H n1,n2,n3 hostname
    expect_sorted 0 n1 n2 n3
    [[ $(cat posed.* | grep -c "(not accepted)") == 3 ]]
}

@test "a capture of the connect-back channel shows nothing of the job" {
    : >log
    "$LAB" on n1 timeout 60 tcpdump -Z root --immediate-mode -U -w capture not port 22 >log 2>&1 3>&- &
    local capturing=$!
    eventually has_lines 1 listening
    NAMED=named-value UNNAMED=unnamed-value run lab_mpirun -H n1 --mca plm_rsh_agent "ssh -n" -x NAMED \
        sh -c 'cat; echo $NAMED $UNNAMED' <<<typed-input
    expect 0 typed-input "named-value unnamed-value"
    "$LAB" run bash -c 'echo in-the-clear >/dev/udp/n1/9'
    eventually grep -q in-the-clear capture
    kill $capturing
    [[ $(stat -c %s capture) -gt $(env | grep ^PATH= | wc -c) && $(tcpdump -nr capture tcp | wc -l) -gt 10 ]]
    run -1 grep -ai -e named -e typed-input -e PATH= -e MUSTER capture
}

@test "a launch agent wraps the agent on other hosts" {
    printf '#!/bin/sh\nexport INSIDE="$1"; shift; exec "$@"\n' >wrap
    chmod +x wrap
    run lab_mpirun -H head,n1 --mca orte_launch_agent "A=b $PWD/wrap 'it (is)' orted" sh -c 'echo $(hostname) $INSIDE $A'
    expect_sorted 0 head "n1 it (is) b"
    write_rsh 'exec ssh "$@"'
    run lab_mpirun -H n1 --mca orte_launch_agent "$PWD/wrap 'it (is)' orted" true
    expect 2 "mpirun: the launch agent's word 'it (is)' is not safe to give to *"
    run lab_mpirun -H n1 --mca orte_launch_agent "source /etc/profile && orted" true
    expect 2 "mpirun: the launch agent must be * no shell syntax, not *"
    run lab_mpirun -H n1 --mca orte_launch_agent "/absent exec a.sif orted" true
    expect 125 "mpirun: the launch agent cannot start * on n1: *: /absent: No such file or directory"
}

@test "under a launch agent the image's programs come before those on mpirun's PATH" {
    mkdir image
    ln -s /bin/hostname image/id
    printf '#!/bin/sh\nPATH=%s/image:$PATH exec "$@"\n' "$PWD" >wrap
    chmod +x wrap
    run lab_mpirun -H n1 --mca orte_launch_agent "$PWD/wrap orted" id
    expect 0 n1
}

# bats test_tags=unsanitized
@test "a command that returns long before its agent starts is awaited, and nobody else is accepted" {
    write_rsh 'echo >>runs; { "${@:2}" &>/dev/null; sleep 4; ssh -n "$@"; } &'
    run lab_mpirun -H n1 hostname
    expect 0 n1
    [[ $(wc -l <runs) == 1 ]]
}

@test "an agent that cannot connect back says where it tried" {
    run lab_mpirun -H n3 --mca plm_rsh_agent "ssh -n" --mca oob_tcp_if_include lo true
    expect 125 "mpirun: cannot reach n3: muster-agent: there is no stdin, and mpirun's port * at 127.0.0.1 *"
}

# bats test_tags=unsanitized
@test "nothing outlives a killed mpirun when the remote command returned at once" {
    write_rsh 'setsid -f ssh -n "$@" &>/dev/null'
    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1,n2 sh -c 'sleep 600 & echo ready; wait'
    eventually has_lines 2 ready
    sleep 6 # longer than any time limit that mpirun sets when a remote command returns
    kill -0 "$job"
    kill -KILL "$job"
    eventually lab_is_idle n1 n2
    eventually no_marked_processes
}
