#!/usr/bin/env bats
# How jobs across hosts fail, and what they leave behind.
# shellcheck disable=SC2016,SC2154
load helpers

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

# Prints what a Python expression makes of the summary `s` in the file "summary".
from_summary() {
    python3 -c "import json; s = json.load(open('summary')); print($1)"
}

@test "a failing rank ends the job on every host, and is blamed in one line" {
    run lab_mpirun -H n1:2,n2:2,n3:2 "$PROGRAMS/scenario" die
    expect 137 "mpirun: rank 5 on n3 was killed by SIGKILL"
    run lab_mpirun -H n1:2,n2:2 "$PROGRAMS/scenario" abort_7
    expect 7 "last words" "mpirun: rank 3 on n2 aborted the job with code 7"
    run lab_mpirun -H n1,n2 sh -c '[ $PMI_RANK = 1 ] || exec "$0"' "$EXAMPLES/hello_mpi"
    expect 1 "mpirun: rank 1 on n2 exited without calling MPI_Finalize"
    eventually lab_is_idle n1 n2 n3
}

@test "a death is blamed, and not the peer whose reaction is reported sooner" {
    # Rank 1 dies while its agent is stopped, and rank 0 reacts. SIGTERM then shows that mpirun has
    # heard of the reaction, and only at that point does a child of rank 0 let the agent go on.
    mkfifo line
    die_and_react() {
        run lab_mpirun -H n1,n2 bash -c 'if [ $PMI_RANK = 1 ]; then
                exec 7>line; echo $PPID >&7; kill -STOP $PPID; eval "$1"
            fi
            agent=$(<line)
            read -r < <(sleep 600 & trap "kill -CONT $agent" TERM; echo armed; wait)
            eval "$2"; exec sleep 600' bash "$@"
    }
    die_and_react 'kill -SEGV $$' 'exit 1'
    expect 139 "mpirun: rank 1 on n2 was killed by SIGSEGV"
    die_and_react 'exit 3' 'echo cmd=abort exitcode=1010421263 >&$PMI_FD'
    expect 3 "mpirun: rank 1 on n2 exited with status 3"
}

@test "an abort is blamed, and not the peer that exits on noticing it" {
    # The agent is stopped while both things happen, so it learns of them at the same moment.
    mkfifo line
    run lab_mpirun -H n1:2 bash -c 'if [ $PMI_RANK = 1 ]; then echo $$ >peer; cat line; exit 1; fi
        exec 7>line; kill -STOP $PPID; eventually is_stopped $PPID
        echo cmd=abort exitcode=7 >&$PMI_FD; exec 7>&-
        eventually has_ended $(<peer); kill -CONT $PPID; exec sleep 600'
    expect 7 "mpirun: rank 0 on n1 aborted the job with code 7"
}

@test "a wrapper script that outlives its program gives the rank's status" {
    # The 1.5 s are what is tested: rank 0 has lost its peer, and must not complain meanwhile.
    run lab_mpirun -H n1,n2 bash -c '"$0" die & wait $! 2>&-; sleep 1.5; exit 3' "$PROGRAMS/scenario"
    expect 3 "mpirun: rank 1 on n2 exited with status 3"
}

@test "the earlier failure is blamed, though it is reported later" {
    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1,n2 sh -c \
        'echo $$ >pid$PMI_RANK; echo ready; eventually test -e go$PMI_RANK; echo last; exit 1$PMI_RANK'
    eventually has_lines 2 ready
    "$LAB" cut n2
    touch go1
    eventually is_reaped "$(<pid1)"
    sleep 0.3 # how much earlier it failed; mpirun knows a host's clock only to within a frame's delay
    touch go0
    eventually is_reaped "$(<pid0)"
    eventually has_lines 1 last
    "$LAB" mend n2
    finish_job
    expect 11 ready ready last last "mpirun: rank 1 on n2 exited with status 11"
}

@test "all output from before a failure arrives, even if it is read after the grace period" {
    lab_mpirun -H n1,n2 --grace 0 sh -c 'seq 100000 >&$((PMI_RANK + 1)); echo $$ >done$PMI_RANK
        [ $PMI_RANK = 0 ] && exec sleep 600; eventually test -s done0; exit 3' 2>errors |
        { eventually test -s done0 && eventually is_reaped "$(<done0)" && eventually job_is_blocked && cat; } >out
    seq 100000 | cmp - out
    { seq 100000 && echo "mpirun: rank 1 on n2 exited with status 3"; } | cmp - errors
}

@test "a rank that is killed for lack of memory is reported as out of memory" {
    local group limit=memory.limit_in_bytes
    group=/sys/fs/cgroup/memory$(grep -oP ':memory:\K.*' /proc/self/cgroup)/muster-test-$$
    mkdir "$group" || skip "this needs to make a cgroup of version 1; a unit test reads version 2's counts"
    echo 100M >"$group/$limit"
    [[ ! -e $group/memory.memsw.limit_in_bytes ]] || echo 100M >"$group/memory.memsw.limit_in_bytes"
    wrap_ssh "echo \$\$ >$group/cgroup.procs"
    local hog=(python3 -c 'b"x" * (400 << 20)' ) first
    run lab_mpirun -H n1 --mca plm_rsh_agent ./rsh --summary summary "${hog[@]}"
    first="$status $output"
    run lab_mpirun -H n1 --mca plm_rsh_agent ./rsh sh -c '"$@" 2>&-; exit' sh "${hog[@]}"
    first+=$'\n'"$status ${output##*$'\n'}"
    run lab_mpirun -H n1 --mca plm_rsh_agent ./rsh sh -c 'kill -KILL $$'
    eventually rmdir "$group"
    output=$first$'\n'$output
    expect 137 "137 mpirun: rank 0 on n1 was killed by SIGKILL: out of memory, with * MiB in use" \
        "137 mpirun: rank 0 on n1 exited with status 137, after a process there was killed: out of memory" \
        "mpirun: rank 0 on n1 was killed by SIGKILL"
    [[ $(from_summary 's["first_failure"]["cause"]') == out_of_memory ]]
}

@test "signals reach every rank, which may take the grace period to save its work" {
    for signal in TERM INT HUP; do
        start_job "$LAB" run "$STAGE/bin/mpirun" -H head,n1,n2 bash -c 'trap "echo one" USR1; trap "echo two" USR2
            trap "echo saving; eventually test -e saved; exit 0" $0
            echo ready; while :; do { sleep 0.05; } 2>/dev/null; done' $signal
        eventually has_lines 3 ready
        kill -USR1 "$job"
        eventually has_lines 3 one
        kill -USR2 "$job"
        eventually has_lines 3 two
        kill -$signal "$job"
        eventually has_lines 3 saving
        touch saved
        finish_job
        expect 0 ready{,,} one{,,} two{,,} saving{,,}
        rm saved
    done
}

@test "ranks are killed at the end of the grace period, or at a second Ctrl-C" {
    local stubborn=(bash -c 'trap "echo no" INT TERM; echo ready; while :; do { sleep 0.05; } 2>/dev/null; done')
    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1,n2 --grace 1 "${stubborn[@]}"
    eventually has_lines 2 ready
    kill -TERM "$job"
    finish_job
    expect 137 ready ready no no "mpirun: rank ? on n? was killed by SIGKILL, as it outlasted the grace period (--grace)"

    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1,n2 --grace 600 "${stubborn[@]}"
    eventually has_lines 2 ready
    kill -INT "$job"
    eventually has_lines 2 no
    kill -INT "$job"
    finish_job
    expect 137 ready ready no no "mpirun: rank ? on n? was killed by SIGKILL, at another Ctrl-C"
}

@test "no process outlives a killed head, agent or reaper" {
    local victim
    for victim in job head n1 reaper; do
        start_job "$LAB" run "$STAGE/bin/mpirun" -H head,n1,n2 sh -c 'echo $PPID >$(hostname)
            setsid sh -c "setsid sleep 600 & sleep 600" & sleep 600 & echo ready; wait'
        eventually has_lines 3 ready
        echo "$job" >job
        ps -o ppid= -p "$(<n2)" >reaper
        kill -KILL $(($(<$victim)))
        finish_job
        case $victim in
        job) expect 137 ready{,,} ;;
        reaper) expect 125 ready{,,} "mpirun: lost n2: *" ;;
        *) expect 125 ready{,,} "mpirun: lost $victim: its agent was killed by SIGKILL" ;;
        esac
        eventually lab_is_idle n1 n2
        eventually no_marked_processes
    done
}

@test "the summary has the placement, how each rank ended and the first failure" {
    run lab_mpirun -H n1:2,n2 --summary summary python3 -c 'import os, subprocess, sys, time
rank = int(os.environ["PMI_RANK"])
if rank == 2:
    held = b"x" * (200 << 20)
    time.sleep(0.3)  # a duration for the summary to report
    subprocess.check_call("eventually test -s pid && eventually is_reaped $(cat pid)", shell=True)
    sys.exit(3)
print(os.getpid(), file=open("pid", "w")) if rank == 0 else time.sleep(600)'
    run from_summary 's["format"], s["status"], s["first_failure"]'
    expect 0 "1 3 {'cause': 'exit', 'rank': 2, 'host': 'n2', 'message': 'rank 2 on n2 exited with status 3'}"
    run from_summary '*(tuple(r[k] for k in ("rank", "host", "local_rank", "exit_code", "signal")) for r in s["ranks"])'
    expect 0 "(0, 'n1', 0, 0, None) (1, 'n1', 1, None, 'SIGTERM') (2, 'n2', 0, 3, None)"
    run from_summary '*(r["peak_memory_bytes"] // (200 << 20) for r in s["ranks"]), s["seconds"] > s["ranks"][2]["seconds"] > 0.3'
    expect 0 "0 0 1 True"
}

@test "the summary is valid JSON whatever happens, and a path that cannot be written stops the job" {
    run mpirun -np 1 --summary summary true
    [[ $(from_summary 's["status"], s["first_failure"], len(s["ranks"])') == "0 None 1" ]]
    run -127 mpirun -np 1 --summary summary $'./"\\\t\xff\xed\xa0\x80é'
    [[ $(from_summary 'ascii(s["ranks"][0]["program"]), s["ranks"][0]["exit_code"]') == \
        "'./\"\\\\\\t\\ufffd\\ufffd\\ufffd\\ufffd\\xe9' None" ]]
    run lab_mpirun -H stranger@n1 --summary summary true
    [[ $(from_summary 's["status"], s["first_failure"]["cause"], s["first_failure"]["host"]') == "125 host stranger@n1" ]]
    mpirun -np 1 --summary /dev/stdout sh -c 'echo first; exit 3' >both 2>&1 || true
    [[ $(<both) == $'first\n{'*$'}\nmpirun: rank 0 on localhost exited with status 3' ]]
    run mpirun --summary summary -hostfile absent true
    [[ $(from_summary 's["status"], s["first_failure"]["cause"]') == "2 usage" ]]
    run mpirun -np 1 --summary absent/summary touch started
    expect 2 "mpirun: cannot write the summary to absent/summary: No such file or directory"
    run mpirun -np 1 --summary /dev/full true
    expect 1 "mpirun: cannot write the summary to /dev/full: No space left on device"
    [[ ! -e started ]]
}
