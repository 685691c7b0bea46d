#!/usr/bin/env bats
# Restarts that wait for time limits, or that need another MPI or Slurm. See also ../restarts.bats.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load ../helpers
load ../restarts
load ../slurm

setup_file() {
    slurm_up 3
    lab_up 4
}

teardown_file() {
    slurm_down
    lab_down
}

setup() {
    need_lab
    for host in n1 n2 n3 n4; do "$LAB" mend $host; done
    cd "$BATS_TEST_TMPDIR" || return
}

# start_sleepers OPTION... - each rank says where it is. Those of the attempt $LAST_ATTEMPT then exit.
start_sleepers() {
    start_job "$LAB" run "$STAGE/bin/mpirun" --max-restarts 3 "$@" sh -c 'echo $PPID >agent.$(hostname)
        echo $$ >rank.$PMI_RANK; echo $MUSTER_RESTART_COUNT $(hostname) >>started
        [ $MUSTER_RESTART_COUNT = ${LAST_ATTEMPT:-1} ] || exec sleep 600'
}

# has_started ATTEMPT RANKS
has_started() {
    [[ $(grep -sc "^$1 " started) == "$2" ]]
}

@test "after a pulled cable, the example goes on, and no rank of the old attempt still runs" {
    write_rank
    # A rank holds its lock until it dies, so one that cannot take it overlaps an older one.
    start_job "$LAB" run "$STAGE/bin/mpirun" --max-restarts 3 -H n1,n2,n3 -n 2 --host-timeout 3 --grace 0 \
        sh -c 'exec 9>lock.$PMI_RANK; flock -n 9 || touch overlap; exec ./rank'
    eventually test -s state
    "$LAB" cut n2
    finish_job
    expect 0 "2 ranks start at step 0" "mpirun: lost n2: *; restart 1 of 3" \
        "2 ranks start at step [1-9]*000" "the result of *"
    [[ $(hosts_of 1) == "n1 n3" && ! -e overlap ]]
    has_uninterrupted_result
}

@test "a host that still hears mpirun, but is not heard, has ended its ranks before the restart" {
    cat >ssh <<'END'
#!/bin/sh
case "$*" in *' n4 '*) [ ! -e relay ] || exec sleep 600 ;; esac
/usr/bin/ssh "$@" | sh -c 'echo $$ >relay; exec cat'
END
    chmod +x ssh
    start_job "$LAB" run "$STAGE/bin/mpirun" --rsh "$PWD/ssh" --max-restarts 1 -H n4,n3 -n 1 --host-timeout 8 sh -c \
        'exec 9>lock; flock -n 9 || echo overlap; hostname; [ $MUSTER_RESTART_COUNT = 1 ] || exec sleep 600'
    eventually has_lines 1 n4
    kill -STOP "$(<relay)"
    finish_job
    expect 0 n4 "mpirun: lost n4: *; restart 1 of 1" n3
}

ONE_AT_A_TIME=(sh -c 'exec 9>lock; flock -n 9 || echo overlap; hostname; [ $MUSTER_RESTART_COUNT = 1 ] || exec sleep 600')

@test "a channel that has connected back, and is reset on one side, is waited out before the restart" {
    start_job "$LAB" run "$STAGE/bin/mpirun" --mca plm_rsh_args -n --max-restarts 1 -H n1,n2 -n 1 --host-timeout 3 \
        "${ONE_AT_A_TIME[@]}"
    eventually has_lines 1 n1
    "$LAB" cut n1
    "$LAB" run ss -K dst 10.77.0.1 >/dev/null
    finish_job
    expect 0 n1 "mpirun: lost n1: *; restart 1 of 1" n2
}

# Starts a job of one rank on n1, and stops it as Ctrl-Z would.
start_stopped() {
    set -m # without job control the process group is orphaned, and the kernel ignores SIGTSTP
    start_job "$LAB" run "$STAGE/bin/mpirun" --max-restarts 1 -H n1,n2 -n 1 --host-timeout 3 "${ONE_AT_A_TIME[@]}"
    set +m
    eventually has_lines 1 n1
    kill -TSTP "$job"
    eventually is_stopped "$job"
}

@test "a host that is lost during Ctrl-Z forbids a restart, and one that is lost later does not" {
    start_stopped
    "$LAB" cut n1
    kill -CONT "$job"
    finish_job
    expect 125 n1 "mpirun: lost n1: *" "mpirun: the job cannot restart: n1 was lost around *"
    "$LAB" mend n1
    "$LAB" pids n1 | xargs -r kill -KILL
    eventually lab_is_idle n1

    start_stopped
    kill -CONT "$job"
    sleep 1 # for several heartbeats
    "$LAB" cut n1
    finish_job
    expect 0 n1 "mpirun: lost n1: *; restart 1 of 1" n2
}

@test "a spare replaces a host that was slow to save, or that no longer answers after a rank's failure" {
    local host
    for host in n1 n3; do "$LAB" sshd $host 2401; done
    "$LAB" sshd n2 2401 -o "PidFile=$PWD/sshd.pid"
    start_sleepers -H n1,n2,n3 -n 2 --mca plm_rsh_args '-p 2401'
    eventually has_started 0 2
    kill "$(<sshd.pid)" "$(<rank.1)"
    finish_job
    [[ $status == 0 && $(hosts_of 1) == "n1 n3" ]]

    rm started
    start_job "$LAB" run "$STAGE/bin/mpirun" --max-restarts 1 -H n1,n2,n3 -n 2 --grace 31 sh -c 'trap "" TERM
        echo $PPID >agent.$(hostname); echo $MUSTER_RESTART_COUNT $(hostname) >>started
        [ $MUSTER_RESTART_COUNT = 1 ] || exec sleep 600'
    eventually has_started 0 2
    kill "$(<agent.n2)"
    sleep 30 # longer than a host is taken to need for shutting down
    finish_job
    [[ $status == 0 && $(hosts_of 1) == "n1 n3" ]]
}

@test "Ctrl-Z does not count against the wait for hosts" {
    echo n1 >hosts
    set -m
    start_sleepers -hostfile hosts -n 1 --launch-timeout 3
    set +m
    eventually has_started 0 1
    echo absent >hosts
    kill "$(<rank.0)"
    eventually lab_is_idle n1
    kill -TSTP "$job"
    eventually is_stopped "$job"
    echo n2 >hosts
    sleep 4 # longer than the timeout
    kill -CONT "$job"
    finish_job
    [[ $status == 0 && $(hosts_of 1) == n2 ]]
}

@test "with no spare, the example shrinks from three hosts to two" {
    start_checkpointing -H n1,n2,n3 --min-np 2 --launch-timeout 3
    kill -TERM "$(<agent.n2)"
    finish_job
    expect 0 "3 ranks start at step 0" "saved step *" \
        "mpirun: n2 was preempted: *; restart 1 of 3, with 2 ranks instead of 3" \
        "2 ranks start at step [1-9]*" "the result of *"
    [[ $(hosts_of 1) == "n1 n3" ]]
    has_uninterrupted_result
}

@test "a dead spare does not hold up a healthy one, and a lost host comes after both" {
    "$LAB" cut n3
    start_sleepers -H n1,n2,n3,n4 -n 2
    eventually has_started 0 2
    SECONDS=0
    kill -KILL "$(<agent.n1)"
    finish_job
    expect 0 "mpirun: lost n1: *; restart 1 of 3"
    [[ $(hosts_of 1) == "n2 n4" ]]
    ((SECONDS < 15))
}

@test "a host that is added to the hostfile during the wait is taken" {
    printf 'n1 slots=2\nn2 slots=2\n' >hosts
    start_sleepers --hostfile hosts
    eventually has_started 0 4
    kill -TERM "$(<agent.n2)"
    eventually has_lines 1 'n2 was preempted.*waiting up to'
    printf 'n3 slots=2\nn4 slots=2\n' >>hosts
    finish_job
    expect 0 "mpirun: n2 was preempted: *; waiting up to *" "mpirun: n2 was preempted: *; restart 1 of 3"
    [[ $(hosts_of 1) == "n1 n1 n3 n3" ]]
}

@test "a host that falls silent during the wait is not counted" {
    printf 'n1\nn2\n' >hosts
    start_sleepers --hostfile hosts -N 1 --host-timeout 2
    eventually has_started 0 2
    kill -TERM "$(<agent.n2)"
    eventually has_lines 1 'waiting up to'
    "$LAB" cut n1
    is_missed() { kill -QUIT "$job" && has_lines 1 'lost n1: nothing was heard'; }
    eventually is_missed
    kill -TERM "$job"
    finish_job
    [[ $status == 143 ]]
}

@test "a preempted host that goes on answering is the last resort" {
    start_sleepers -H n1,n2 --launch-timeout 3
    eventually has_started 0 2
    SECONDS=0
    kill -TERM "$(<agent.n2)"
    finish_job
    expect 0 "mpirun: n2 was preempted: *; restart 1 of 3"
    ((SECONDS >= 3))
}

@test "a job shrinks without crowding the hosts that are left, and grows back" {
    printf 'n%s slots=4\n' 1 2 3 >hosts
    LAST_ATTEMPT=3 MUSTER_RESTART_BACKOFF=0 start_sleepers -q --hostfile hosts -n 6 --map-by node --min-np 3 \
        --host-timeout 2 --launch-timeout 4
    eventually has_started 0 6
    "$LAB" cut n1
    eventually has_started 1 4
    kill -KILL "$(<rank.0)"
    eventually has_started 2 4
    "$LAB" mend n1
    eventually limited "$LAB" run ssh n1 true
    kill -KILL "$(<rank.0)"
    finish_job
    expect 0 "mpirun: lost n1: *; restart 1 of 3, with 4 ranks instead of 6" "mpirun: rank 0 on n2 *; restart 2 of 3" \
        "mpirun: rank 0 on n2 *; restart 3 of 3, with 6 ranks instead of 4"
    [[ $(hosts_of 1) == "n2 n2 n3 n3" && $(hosts_of 3) == "n1 n1 n2 n2 n3 n3" ]]
}

@test "a job ends if too few hosts answer, and a refused key is tried once" {
    printf '#!/bin/sh\necho "$@" >>logins\nexec /usr/bin/ssh "$@"\n' >ssh
    chmod +x ssh
    printf 'n1\nn2\n' >hosts
    run lab_mpirun -q --rsh "$PWD/ssh" --hostfile hosts -N 1 --max-restarts 3 --summary summary --timeout 6 \
        sh -c 'printf "n1\nstranger@n2\n" >hosts; exit $PMI_RANK'
    expect 124 "mpirun: rank 1 on n2 *; waiting up to *; cannot reach stranger@n2: *" \
        "mpirun: rank 1 on n2 exited with status 1" "mpirun: the job was ended at its time limit of 6 s"
    [[ $(grep -c stranger@ logins) == 1 ]]

    start_sleepers -q -H n1,n2,n3 --min-np 2 --host-timeout 2 --launch-timeout 3 --summary summary
    eventually has_started 0 3
    "$LAB" cut n2
    "$LAB" cut n3
    finish_job
    expect 125 "mpirun: lost n[23]: *" "mpirun: cannot restart: after 3 s there is room for 1 of the 2 ranks needed; *n[23]*"
    grep -q '"size": 0, "status": 125' summary
}

@test "programs that have hosts of their own stay on them" {
    printf '%s\n' '-n 1 -H n1 ./rank' '-n 1 -H n2 ./rank' >programs
    printf '#!/bin/sh\necho $MUSTER_RESTART_COUNT $PMI_RANK$(hostname) >>started\n[ $MUSTER_RESTART_COUNT$PMI_RANK != 01 ]' >rank
    chmod +x rank
    run lab_mpirun --max-restarts 1 -H n3 --app programs
    expect 0 "mpirun: rank 1 on n2 exited with status 1; restart 1 of 1"
    [[ $(hosts_of 1) == "0n1 1n2" ]]
}

@test "each attempt copies the preloaded files again" {
    mkdir source there && echo packed >source/file && tar -C source -czf files.tgz file
    run lab_mpirun -H n1 --max-restarts 1 --wdir "$PWD/there" --preload-files files.tgz sh -c \
        'cat file; rm file; [ $MUSTER_RESTART_COUNT = 1 ]'
    expect 0 packed "mpirun: * restart 1 of 1" packed
}

@test "quick failures back off, and --timeout covers all the attempts" {
    run mpirun -n 1 --max-restarts 99 --timeout 5 false
    expect 124 "mpirun: * restart "{1,2,3}" of 99" "mpirun: * waiting up to *" \
        "mpirun: rank 0 on localhost exited with status 1" "mpirun: the job was ended at its time limit of 5 s"
}

@test "1,000 restarts take no more memory or descriptors than 100" {
    MUSTER_RESTART_BACKOFF=0 LIMIT=300 run limited sh -c 'echo $$ >head; exec "$@"' sh \
        env ASAN_OPTIONS=quarantine_size_mb=0 "$STAGE/bin/mpirun" -n 1 --max-restarts 1000 --output-filename copies \
        sh -c 'echo out; case $MUSTER_RESTART_COUNT in 100 | 1000)
            echo $(ls /proc/$(cat head)/fd | wc -l) $(grep RssAnon /proc/$(cat head)/status) >>sizes ;; esac
            [ $MUSTER_RESTART_COUNT = 1000 ]'
    [[ $status == 0 && $(wc -l <copies/1/rank.0/stdout) == 1001 ]]
    cat sizes
    awk 'NR == 1 { fds = $1; kib = $3 } END { exit NR != 2 || $1 > fds + 2 || $3 > kib + 64 }' sizes
}

@test "Open MPI's and MPICH's programs restart, and leave no files" {
    need_peers
    for peer in openmpi mpich; do
        rm -f state other-state started
        "mpicc.$peer" "$SOURCE/examples/checkpoint.c" -o theirs
        CHECKPOINT=./theirs write_rank
        start_job "$LAB" run "$STAGE/bin/mpirun" --max-restarts 1 -H n1:2,n2:2 -n 2 --grace 1 ./rank
        eventually test -s state
        kill -KILL "$(pgrep -P "$(<agent.n1)" | tail -1)"
        finish_job
        [[ $status == 0 && $output == *"killed by SIGKILL; restart 1 of 1"* ]]
        has_uninterrupted_result
        [[ -z $(limited "$LAB" on n1 ls /dev/shm) ]]
    done
}

@test "in Slurm, a job restarts on the allocation's other nodes" {
    need_slurm
    write_rank
    start_job "$LAB" run salloc --quiet --no-kill -N3 "$STAGE/bin/mpirun" -q -N 1 --max-restarts 2 --min-np 2 \
        --host-timeout 3 --launch-timeout 8 --grace 0 ./rank
    eventually test -s state
    "$LAB" cut n2
    slurm_run scontrol update nodename=n2 state=down reason=test
    eventually has_lines 1 'restart 1'
    finish_job
    [[ $status == 0 && $output == *"restart 1 of 2, with 2 ranks instead of 3"* && $(hosts_of 1) == "n1 n3" ]]
    output=$(grep result log)
    has_uninterrupted_result
}

@test "a job that Slurm has cancelled is not restarted" {
    need_slurm
    start_in salloc --max-restarts 2 sh -c 'echo ready; exec sleep 600'
    slurm_run scancel "$id"
    finish_in
    expect 143 "mpirun: rank ? on n? was killed by SIGTERM" "mpirun: the job was cancelled in Slurm"
}
