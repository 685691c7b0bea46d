#!/usr/bin/env bats
# Heartbeats between mpirun and its agents. A host that stops answering is reported as lost,
# and an outage or a pause that is shorter or deliberate is not.
# shellcheck disable=SC2016,SC2154
load helpers

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

# start_chatter OPTION... - starts a job on three hosts that prints numbered lines until it is told.
start_chatter() {
    start_job "$LAB" run "$STAGE/bin/mpirun" -H head,n1,n2 "$@" "$PROGRAMS/scenario" chatter
    eventually has_lines 3 'says 0'
}

# Ends the job, and checks that no line is missing.
finish_chatter() {
    touch stop
    finish_job
    [[ $status == 0 ]] || { grep -v says log && false; }
    awk '$2 ~ /^sa(ys|id)$/ && $3 != n[$1]++ { exit 1 } $2 == "said" { ends++ } END { exit ends != 3 }' log
}

@test "a host that is cut off is reported as lost, and ends its own ranks" {
    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1,n3 --host-timeout 2 sh -c 'sleep 600 & echo ready; wait'
    eventually has_lines 2 ready
    "$LAB" cut n3
    finish_job
    expect 125 ready ready "mpirun: lost n3: nothing was heard from it for 2 s"
    eventually lab_is_idle n1 n3
}

@test "a stopped agent counts as a lost host, and its ranks are ended" {
    for host in head n2; do
        start_named $host lab_mpirun -H n1,$host --host-timeout 2 \
            sh -c '[ $PMI_RANK = 0 ] || kill -STOP $PPID; sleep 600'
    done
    for host in head n2; do
        finish_named $host
        expect 125 "mpirun: lost $host: nothing was heard from it for 2 s"
    done
    eventually lab_is_idle n1 n2
}

# TCP resends after 3.2 s and then 6.4 s, so the channel is silent for longer than the timeout.
# mpirun must reach the agent through a second ssh.
# bats test_tags=unsanitized
@test "an outage shorter than the timeout loses nothing, whatever the agents are named" {
    start_chatter --host-timeout 6 --mca agent_name orted
    "$LAB" cut n2
    sleep 3.7 # the length of the outage
    "$LAB" mend n2
    finish_chatter
}

@test "a stream that has stalled for good is replaced, also one that has connected back" {
    wrap_ssh 'exec </dev/null'
    start_chatter --host-timeout 2 -v
    kill -STOP "$(pgrep -nP "$job" -x ssh)"
    eventually has_lines 1 'attached to the agent'
    finish_chatter
    rm stop
    start_chatter --host-timeout 2 -v --mca plm_rsh_agent ./rsh
    "$LAB" on n2 ip rule add sport "$("$LAB" on n2 ss -Htnp | awk '/muster-agent/ { sub(/.*:/, "", $4); print $4 }')" blackhole
    eventually has_lines 1 'attached to the agent'
    finish_chatter
}

@test "Ctrl-Z stops every rank, for longer than the timeout, and loses nothing" {
    set -m # without job control the process group is orphaned, and the kernel ignores SIGTSTP
    start_chatter --host-timeout 2
    set +m
    kill -TSTP "$job"
    eventually is_stopped "$job"
    local rank
    rank=$(ps -o pid=,comm= -p "$("$LAB" pids n2 | xargs)" | awk '$2 == "scenario" { print $1 }')
    eventually is_stopped "$rank"
    sleep 2.5 # longer than the timeout
    kill -CONT "$job"
    finish_chatter
}

@test "a blocked stdout and busy hosts do not stop the heartbeats, and lose no output" {
    # Most ranks spin, and the reader takes nothing, for longer than the timeout.
    lab_mpirun -H n1:8,n2:8 --host-timeout 2 bash -c '((PMI_RANK % 8)) || exec seq 500000
        while ((SECONDS < 3)); do :; done' | { eventually has_input && sleep 2.5 && wc -l; } >count
    [[ ${PIPESTATUS[0]} == 0 && $(<count) == 1000000 ]]
}

# bats test_tags=slow
@test "a few jobs with a random fault each end properly" {
    LIMIT=200 limited python3 "$SOURCE/tests/soak.py" "$STAGE/bin/mpirun" "$PROGRAMS/phases" "${SEED:-1}" 8
}
