#!/usr/bin/env bats
# --max-restarts and --min-np. The tests that wait for time limits are in apps/restarts.bats.
# shellcheck disable=SC2016,SC2154
load helpers
load restarts

setup_file() { lab_up 3; }
teardown_file() { lab_down; }
setup() { cd "$BATS_TEST_TMPDIR" || return; } # Only some of the tests need the lab.

export MUSTER_RESTART_BACKOFF=0
FAILS_ONCE='[ $MUSTER_RESTART_COUNT$PMI_RANK != 00 ] || exit 3'

@test "a failed rank restarts the job, with one line each time, until the restarts are used up" {
    run mpirun -n 1 --max-restarts 2 --summary summary sh -c 'echo $MUSTER_RESTART_COUNT; exit $((3 + MUSTER_RESTART_COUNT))'
    expect 5 0 "mpirun: rank 0 on localhost exited with status 3; restart 1 of 2" \
        1 "mpirun: rank 0 on localhost exited with status 4; restart 2 of 2" \
        2 "mpirun: rank 0 on localhost exited with status 5"
    run python3 -c 'import json; s = json.load(open("summary"))
print(s["format"], s["status"], s["ranks"][0]["exit_code"], s["first_failure"] == s["attempts"][2]["first_failure"])
print(*((a["size"], a["status"], a["first_failure"]["cause"]) for a in s["attempts"]))'
    expect 0 "1 5 5 True" "(1, 3, 'exit') (1, 4, 'exit') (1, 5, 'exit')"
}

@test "settings ask for restarts too, and --torch-env tells of them under one run id" {
    OMPI_MCA_orte_enable_recovery=1 OMPI_MCA_orte_max_restarts=4 run mpirun -n 1 --torch-env sh -c \
        'echo $TORCHELASTIC_RUN_ID >>ids; echo $TORCHELASTIC_RESTART_COUNT $TORCHELASTIC_MAX_RESTARTS;'"$FAILS_ONCE"
    expect 0 "0 4" "mpirun: * restart 1 of 4" "1 4"
    [[ $(uniq ids | wc -l) == 1 ]]
}

@test "a missing program, a closed output and hosts that never answered are not restarted" {
    run -127 mpirun -n 1 --max-restarts 2 ./missing
    expect 127 "mpirun: cannot start ./missing on localhost: *"
    run -127 mpirun -n 1 --max-restarts 2 sh -c './missing 2>/dev/null'
    expect 127 "mpirun: rank 0 on localhost exited with status 127"
    mpirun -n 1 --max-restarts 2 yes 2>errors | head -1
    [[ ! -s errors ]]
    need_lab
    run lab_mpirun -H stranger@n1 --max-restarts 2 true
    expect 125 "mpirun: cannot reach stranger@n1: *"
}

@test "a signal ends the job, both while it runs and while it backs off" {
    start_job "$STAGE/bin/mpirun" -n 1 --max-restarts 9 sh -c 'trap "exit 3" TERM; echo ready; sleep 600 & wait'
    eventually has_lines 1 ready
    kill -TERM "$job"
    finish_job
    expect 3 ready "mpirun: rank 0 on localhost exited with status 3"

    MUSTER_RESTART_BACKOFF=30 start_job "$STAGE/bin/mpirun" -n 1 --max-restarts 9 false
    eventually has_lines 1 'restart 1'
    is_backing_off() { kill -QUIT "$job" && has_lines 1 'more to restart'; }
    eventually is_backing_off
    kill -INT "$job"
    finish_job
    [[ $status == 130 && $output == *$'status 1\nmpirun: the job was ended by SIGINT' ]]
}

@test "options that a restart cannot follow are refused at once" {
    echo 'rank 0=localhost' >ranks
    while IFS='|' read -r options words; do
        # shellcheck disable=SC2086
        run mpirun $options true </dev/null
        expect 2 "mpirun: *$words*"
    done <<'END'
--max-restarts -1|takes a number
--max-restarts 1 --host-timeout 0|needs a --host-timeout
--min-np 1|needs --max-restarts
--enable-recovery|needs --max-restarts
--max-restarts 1 --min-np 3 -n 2|more than the job's ranks
--max-restarts 1 --min-np 1 true :|several programs or a rankfile
--max-restarts 1 --min-np 1 --rankfile ranks|several programs or a rankfile
--max-restarts 1 --min-np 1 -n 2 --stdin 1|that --stdin names
END
}

@test "output files keep the earlier attempts, and not an earlier job" {
    echo old >out.0
    mpirun -n 1 --max-restarts 1 --output-filename copies -outfile-pattern out.%r sh -c 'echo $MUSTER_RESTART_COUNT;'"$FAILS_ONCE"
    [[ $(xargs <out.0) == "0 1" && $(xargs <copies/1/rank.0/stdout) == "0 1" ]]
}

@test "each attempt reads a file on stdin anew, and finds the end of a pipe that has been read" {
    printf 'skipped\nkept\n' >input
    after_a_line() { read -r && mpirun "$@"; }
    run after_a_line -n 1 --max-restarts 1 sh -c "cat; $FAILS_ONCE" <input
    expect 0 kept "mpirun: *" kept
    run mpirun -n 1 --max-restarts 1 sh -c "cat; $FAILS_ONCE" < <(echo once)
    expect 0 once "mpirun: *"
}

@test "a restart follows a new hostfile or rankfile, and keeps the old one if that is damaged or a pipe" {
    need_lab
    echo n1 >hosts
    run lab_mpirun -n 1 --max-restarts 3 --hostfile hosts sh -c 'hostname; case $MUSTER_RESTART_COUNT in
        0) echo n2 >hosts ;; 1) echo n3 slo >hosts ;; 2) rm hosts ;; 3) exit ;; esac; false'
    expect 0 n1 "mpirun: * restart 1 of 3" n2 "mpirun: * restart 2 of 3, on the hosts as last listed: hosts:1: *" \
        n2 "mpirun: * restart 3 of 3, on the hosts as last listed: cannot read the hostfile hosts: *" n2

    echo 'rank 0=n1' >ranks
    run lab_mpirun --max-restarts 1 --rankfile ranks sh -c "hostname; echo rank 0=n2 >ranks; $FAILS_ONCE"
    expect 0 n1 "mpirun: * restart 1 of 1" n2

    mkfifo pipe
    echo localhost >pipe 3>&- &
    run mpirun -n 1 --max-restarts 1 --hostfile pipe sh -c "$FAILS_ONCE"
    expect 0 "mpirun: * restart 1 of 1"
}

@test "after an orderly shutdown, the example goes on at once on a spare host" {
    need_lab
    start_checkpointing -H n1,n2,n3 -n 2
    kill -TERM "$(<agent.n1)"
    finish_job
    step=$(sed -n 's/^saved step //p' log)
    expect 0 "2 ranks start at step 0" "saved step $step" \
        "mpirun: n1 was preempted: its agent got SIGTERM; restart 1 of 3" \
        "2 ranks start at step $step" "the result of *"
    [[ $(hosts_of 1) == "n2 n3" ]]
    has_uninterrupted_result
}
