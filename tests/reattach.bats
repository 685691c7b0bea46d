#!/usr/bin/env bats
# A broken stream is not a lost host: mpirun attaches to the agent again. And a host that shuts down
# warns the whole job.
# shellcheck disable=SC2016,SC2154
load helpers

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

# processes_on HOST NAME - lists the lab host's processes of that name.
processes_on() {
    ps -o pid=,comm= -p "$(ip netns pids "$SSH_LAB-$1" | xargs)" | awk -v name="$2" '$2 == name { print $1 }'
}

# Lists sshd's sessions on a host.
sessions_on() {
    ps -o pid=,args= -p "$(ip netns pids "$SSH_LAB-$1" | xargs)" | awk '/sshd.*@/ { print $1 }'
}

has_no_sessions() {
    [[ -z $(sessions_on "$1") ]]
}

kill_clients() {
    pgrep -P "$job" -x ssh | xargs -r kill "-$1" 2>/dev/null || true
}

# break_streams COUNT COMMAND... - runs it, and waits until the job has attached to that many more agents.
break_streams() {
    "${@:2}"
    attached=$((${attached:-0} + $1))
    eventually has_lines "$attached" 'attached to the agent'
}

start_sleepers() {
    start_job "$LAB" run "$STAGE/bin/mpirun" -v "$@" sh -c 'echo ready; sleep 600 & wait'
    eventually has_lines 2 '^ready'
}

# finish_quietly - finishes the job, and leaves the lines of -v out of its output.
finish_quietly() {
    finish_job
    output=$(sed -E '/^mpirun: (running|attached|.* has answered)/d' log)
}

@test "numbered lines pass both ways, whole, while ssh and sshd's sessions are killed" {
    mkfifo input
    { n=0 && until [[ -e stop ]]; do seq $((n + 1)) $((n += 20000)); done && echo $n >count; } >input 3>&- &
    start_job sh -c 'exec "$@" <input >echoed' sh "$LAB" run "$STAGE/bin/mpirun" -v -H n1,n2 --stdin all \
        --tag-output cat
    eventually test -s echoed
    for signal in KILL TERM KILL; do
        break_streams 2 kill_clients $signal
        break_streams 1 kill -$signal "$(sessions_on n2 | tail -1)"
    done
    touch stop
    finish_quietly
    expect 0
    for rank in 0 1; do
        sed -n "s/^\[1,$rank\]<stdout>: *//p" echoed | cmp - <(seq "$(<count)")
    done
    eventually lab_is_idle n1 n2
}

@test "an MPI job goes on while sshd is away, even with no host timeout" {
    "$LAB" sshd n2 2301 -o "PidFile=$PWD/sshd.pid"
    start_job "$LAB" run "$STAGE/bin/mpirun" -v -H head,n2 --host-timeout 0 --mca plm_rsh_args '-p 2301' \
        "$PROGRAMS/scenario" chatter
    eventually has_lines 2 'says 0'
    kill "$(<sshd.pid)"
    kill_clients KILL
    sleep 1 # the length of the outage
    break_streams 1 "$LAB" sshd n2 2301
    touch stop
    finish_job
    [[ $status == 0 ]]
    has_lines 2 said
}

@test "a host that cannot be reached again is lost, with both reasons, and ends its own ranks" {
    "$LAB" sshd n2 2302 -o "PidFile=$PWD/sshd.pid"
    start_sleepers -H head,n2 --host-timeout 2 --mca plm_rsh_args '-p 2302'
    kill "$(<sshd.pid)"
    kill_clients KILL
    finish_quietly
    expect 125 ready ready \
        "mpirun: lost n2: ssh was killed by SIGKILL; it could not be reached again in 2 s: *Connection refused*"
    eventually lab_is_idle n2
}

# bats test_tags=slow
@test "a host that refuses logins for most of the timeout gets a last try" {
    printf '%s\n' '#!/bin/sh' '[ ! -e down ] || { echo "503 from the gateway" >&2; exit 1; }' \
        'exec ssh -W "$1:22" n1' >proxy
    chmod +x proxy
    start_sleepers -H head,n2 --mca plm_rsh_args "-o 'ProxyCommand=$PWD/proxy %h'"
    touch down
    kill_clients KILL
    sleep 14 # the length of the outage
    break_streams 1 rm down
    kill "$job"
    finish_quietly
    expect 143 ready ready "mpirun: the job was ended by SIGTERM"
}

@test "an agent that has gone is not waited for, before or after it was attached again" {
    local reasons=('*' 'its agent has gone')
    for breaks in 0 1; do
        attached=0
        start_sleepers -H n1,n2 --host-timeout 600
        ((!breaks)) || break_streams 2 kill_clients KILL
        # shellcheck disable=SC2046
        kill -KILL $(processes_on n2 muster-keeper) $(processes_on n2 muster-agent)
        finish_quietly
        expect 125 ready ready "mpirun: lost n2: ${reasons[breaks]}"
        processes_on n2 sleep | xargs -r kill # Only the agent or its reaper could have ended it.
        eventually lab_is_idle n1 n2
    done
}

@test "SIGKILL to mpirun ends every rank at once, before or after it has attached again" {
    for breaks in 0 1; do
        attached=0
        start_sleepers -H n1,n2 --host-timeout 600
        ((!breaks)) || break_streams 2 kill_clients KILL
        kill -KILL "$job"
        eventually lab_is_idle n1 n2
        eventually no_marked_processes
    done
}

@test "SIGKILL to mpirun ends the ranks while input and output are held up" {
    start_job sh -c 'exec "$@" </dev/zero' sh "$LAB" run "$STAGE/bin/mpirun" -H n1,n2 --host-timeout 600 \
        --stdin all sh -c 'echo ready; exec cat >/dev/null'
    eventually has_lines 2 ready
    kill -KILL "$job"
    eventually lab_is_idle n1 n2
    eventually no_marked_processes
}

@test "a signal that mpirun gets while a stream is broken reaches the ranks" {
    start_sleepers -H n1,n2
    kill_clients KILL
    kill -TERM "$job"
    finish_quietly
    expect 143 ready ready "mpirun: the job was ended by SIGTERM"
    eventually lab_is_idle n1 n2
}

start_savers() {
    start_job "$LAB" run "$STAGE/bin/mpirun" -H head,n1,n2 --summary summary.json "$@" bash -c '
        trap "echo term; ends=\$((SECONDS + 2))" TERM
        echo ready
        until ((ends && SECONDS >= ends)); do read -t 0.05 <> <(:); done
        touch saved.$PMI_RANK'
    eventually has_lines 3 ready
}

@test "SIGTERM to one agent gives every rank one SIGTERM and the grace period" {
    start_savers
    kill -TERM "$(processes_on n2 muster-agent)"
    finish_job
    expect 125 ready ready ready term term term "mpirun: n2 was preempted: its agent got SIGTERM"
    ls saved.{0,1,2}
    grep '"cause": "preempted", "rank": null, "host": "n2"' summary.json
}

@test "a shutdown is no fault of the rank that it kills first" {
    start_sleepers -H n1,n2
    agent=$(processes_on n2 muster-agent)
    kill -STOP "$agent" # or it could finish between the two signals
    kill -TERM "$(processes_on n2 sh)" "$agent"
    kill -CONT "$agent"
    finish_quietly
    expect 125 ready ready "mpirun: n2 was preempted: its agent got SIGTERM"
}

@test "a shutdown that ends sshd first still warns the whole job, and is not waited out" {
    for host in n1 n2; do "$LAB" sshd $host 2303 -o "PidFile=$PWD/$host.pid"; done
    start_savers --host-timeout 600 --mca plm_rsh_args '-p 2303'
    # shellcheck disable=SC2046
    kill -TERM "$(<n2.pid)" $(sessions_on n2)
    eventually has_no_sessions n2
    kill -TERM "$(processes_on n2 muster-agent)"
    finish_job
    expect 125 ready ready ready term term "mpirun: n2 was preempted: its agent got SIGTERM"
    ls saved.{0,1,2}
    kill -KILL "$(processes_on n2 muster-agent)" # as the end of the shutdown would
    eventually lab_is_idle n1 n2
}

@test "SIGTERM to mpirun and all its descendants is no preemption" {
    start_job "$LAB" run "$STAGE/bin/mpirun" -H head,n1 sh -c 'echo ready; exec sleep 600'
    eventually has_lines 2 ready
    # shellcheck disable=SC2046
    kill -TERM $(pgrep -P "$job") "$job"
    finish_job
    [[ $status == 143 && $output != *preempted* ]]
    eventually lab_is_idle n1
}
