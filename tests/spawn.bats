#!/usr/bin/env bats
# How mpirun places and supervises spawned jobs. apps/spawn.bats has pods, Slurm and long runs.
# shellcheck disable=SC2016,SC2154
load helpers

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

SPAWNER=$PROGRAMS/spawner

# expect_refusals CAUSE... - mpirun has given those causes, and the parent has had as many errors.
expect_refusals() {
    [[ $(grep -c '^spawn failed: MPI_ERR_SPAWN' <<<"$output") == "$#" ]]
    output=$(grep -v '^spawn failed' <<<"$output")
    expect 0 "${@/#/mpirun: cannot spawn for rank 0: }"
}

# A child that has not disconnected waits in MPI_Finalize, and so keeps its slots.
@test "spawned ranks take the free slots, and then go to the least loaded hosts" {
    run lab_mpirun -n 1 -H n1:2,n2:2 "$SPAWNER" universe spawn 2 where,a spawn 1 where,b,universe \
        spawn 2 where,c spawn 1 where,d
    expect_sorted 0 "a 0 on n1" "a 1 on n2" "b 0 on n2" "c 0 on n1" "c 1 on n1" "d 0 on n2" "universe 4" "universe 4"
}

@test "a job's slots are free again once it has ended" {
    run limited "$LAB" run sh -c 'export HEAD=$$; exec "$@"' sh "$STAGE/bin/mpirun" -n 1 -H head,n1,n2 "$SPAWNER" \
        spawn 1 where,a,leave leave sh 'while pgrep -P $HEAD -x ssh >/dev/null; do sleep 0.02; done' spawn 1 where,b
    expect 0 "a 0 on n1" "b 0 on n1"
}

@test "without oversubscription, a spawn waits for the slots of a child that is leaving" {
    run mpirun -n 1 -H localhost:3 --nooversubscribe "$SPAWNER" spawn 2 'leave,sh,sleep 0.2' leave \
        spawn 2 'leave,sh,sleep 0.2' leave info soft 1:2 spawn 2 where,a
    expect_sorted 0 "a 0 on *" "a 1 on *"
}

@test "the keys for hosts choose them" {
    echo "n3 slots=2" >hosts
    run lab_mpirun -n 1 -H n1,head "$SPAWNER" info host n2,head spawn 2 where,a info hostfile hosts spawn 2 where,b \
        info add-host n2:2,n3:2 info map_by node spawn 2 where,c info host localhost spawn 1 where,d
    expect_sorted 0 "a 0 on n2" "a 1 on head" "b 0 on n3" "b 1 on n3" "c 0 on n2" "c 1 on n3" "d 0 on n1"
}

@test "a rank cannot reach mpirun's host, or any other, unless mpirun's is one of the job's" {
    echo n1 >hosts
    run lab_mpirun -H n1 "$SPAWNER" info host head spawn 1 '' info hostfile hosts spawn 1 '' info host n1 spawn 1 ''
    expect_refusals "the info key host: head is not one of the job's hosts" "*ranks may not name its files*"
}

@test "soft takes the most ranks that are allowed" {
    for soft in "1:9:2 3" "9:1:-4,2 2" "-4:20:8,7 4"; do
        run mpirun -n 1 -H localhost:5 --nooversubscribe "$SPAWNER" info soft "${soft% *}" spawn 9 where,a
        [[ $status == 0 && ${#lines[@]} == "${soft#* }" ]]
    done
    run mpirun -n 1 -H localhost:2 "$SPAWNER" info soft 1:4 spawn 5 where,a
    [[ $status == 0 && ${#lines[@]} == 4 ]]
    run mpirun -n 1 "$SPAWNER" info soft 3:4 spawn 2 '' info soft 1:x spawn 2 ''
    expect_refusals "*'3:4' allows no count up to maxprocs" "*'1:x' is not a list of ranges*"
}

@test "children get the parent's directory, variables and arguments, and no stdin" {
    mkdir -p sub/deeper bin
    ln -s "$SPAWNER" bin/linked
    run mpirun -n 1 --wdir sub -x A=a "$SPAWNER" spawn 1 $'sh,cat\necho "${PWD##*/} $A$B \'q\'",leave' leave \
        info wdir deeper info env $'B=b\nA=c' spawn 1 'sh,echo "${PWD##*/} $A$B",leave' leave \
        info path "$PWD/bin" run 1 linked <<<input
    expect_sorted 0 "deeper cb" "sub a 'q'"
}

@test "a job that cannot start is an error of the spawn, after which the parent goes on" {
    run lab_mpirun -n 2 -H n1:2,n2 --nooversubscribe "$SPAWNER" run 1 ./missing run 1 true run 1 false spawn 2 '' \
        info wdir /missing spawn 1 '' spawn 1 meet meet
    expect_refusals "cannot start ./missing on n2: No such file*" "its ranks exited without calling MPI_Init" \
        "rank 0 on n2 exited with status 1" "*oversubscription is turned off" "*cannot enter /missing*"
    eventually lab_is_idle n1 n2
}

@test "a child's failure ends every job, and is named in the report and the summary" {
    run lab_mpirun -n 1 -H n1,n2,n3 --summary summary "$SPAWNER" spawn 1 'spawn,1,exit;7,wait' wait
    output=$(tail -1 <<<"$output")
    expect 7 "mpirun: spawned job 3: rank 0 on n3 exited with status 7"
    python3 - <<'END'
import json
summary = json.load(open("summary"))
assert (summary["first_failure"]["job"], summary["first_failure"]["host"]) == (3, "n3")
jobs = {job["job"]: (job["parent_job"], job["ranks"][0]["host"]) for job in summary["spawned"]}
assert jobs == {2: (1, "n2"), 3: (2, "n3")}
END
    eventually lab_is_idle n1 n2 n3
}

@test "a parent's failure ends its children, even those that have disconnected" {
    run mpirun -n 1 "$SPAWNER" spawn 2 'leave,sh,sleep 600' leave exit 5
    expect 5 "mpirun: rank 0 on localhost exited with status 5"
}

@test "mpirun waits for a child that outlives its parent, up to the time limit, and says what it does" {
    run mpirun -n 1 "$SPAWNER" spawn 1 'leave,sh,sleep 0.2 && echo late' leave
    expect 0 late
    run mpirun -n 1 --timeout 1 "$SPAWNER" spawn 2 'leave,sh,sleep 600' leave
    expect_sorted 124 "mpirun: rank 0 on localhost: exited" "mpirun: spawned job 2: ranks 0-1 on localhost: running, and *" \
        "mpirun: the job was ended at its time limit of 1 s"
}

@test "signals reach spawned ranks" {
    printf '#!/bin/sh\ntrap "echo got USR1" USR1\n(trap "" USR1; exec "%s" where a wait) &\nwait; wait\n' "$SPAWNER" >child
    chmod +x child
    start_job "$STAGE/bin/mpirun" -n 1 sh -c 'trap "" USR1; exec "$0" run 1 ./child wait' "$SPAWNER"
    eventually has_lines 1 '^a 0'
    kill -USR1 "$job"
    eventually has_lines 1 'got USR1'
    kill -TERM "$job"
    finish_job
    [[ $status == 143 && $output == *"the job was ended by SIGTERM" ]]
}

@test "each job's output has its own label, and files that jobs share lose nothing" {
    echo stale | tee out.0 >out.1
    run mpirun -n 1 --tag-output --output-filename copies -outfile-pattern out.%r "$SPAWNER" where p \
        spawn 2 where,a,leave leave spawn 2 where,b,leave leave
    [[ $(sort out.0 | cut -d' ' -f1 | xargs) == "[1,0]<stdout>:p [2,0]<stdout>:a [3,0]<stdout>:b" ]]
    [[ $(wc -l <out.1) == 2 && $(<copies/3/rank.1/stdout) == *"b 1 on"* ]]
}

@test "a child's lines do not mix with its parent's" {
    run mpirun -n 1 "$SPAWNER" spawn 1 'meet,sh,printf child,leave' sh 'printf par' meet leave sh 'echo ent'
    expect_sorted 0 child parent
}

@test "names are shared by all the jobs" {
    run mpirun -n 1 "$SPAWNER" publish 'a name' spawn 1 'lookup,a name,publish,b,meet,meet' meet lookup b meet
    expect_sorted 0 "a name is a port" "b is a port"
}

@test "a program with no launcher spawns, and waits for its children when it finalizes" {
    run limited "$SPAWNER" publish a spawn 2 'meet,lookup,a,leave,sh,sleep 0.2 && echo late' meet leave
    expect_sorted 0 "a is a port" "a is a port" late late
    run limited taskset -c "$(any_cpu)" "$SPAWNER" universe
    expect 0 "universe 1"
    run limited "$SPAWNER" spawn 1 'leave,sh,sleep 0.2,exit,3' leave
    expect 3 "mpirun: spawned job 2: rank 0 on localhost exited with status 3"
}

@test "it ends when a child fails, and its children end when it is killed" {
    run limited "$SPAWNER" spawn 1 leave,exit,3 leave sh 'while kill -0 $PPID 2>/dev/null; do sleep 0.05; done'
    expect 143 "mpirun: spawned job 2: rank 0 on localhost exited with status 3"
    start_job "$SPAWNER" spawn 2 'where,a,sh,sleep 600' wait
    eventually has_lines 2 '^a '
    kill -KILL "$job"
    eventually no_marked_processes
}

@test "its mpirun holds none of its descriptors, and is not kept going by a process that it forks" {
    start_job sh -c 'exec "$@" 9>lock' sh "$SPAWNER" sh 'flock 9' spawn 1 'sh,echo child $PPID,wait' close 9 \
        fork over where a wait
    eventually has_lines 2 '^a \|^child'
    flock -n lock true
    kill -KILL "$job"
    eventually has_ended "$(sed -n 's/^child //p' log)"
    touch over
    eventually no_marked_processes
}

@test "it gets its children's status though it ignores SIGCHLD" {
    run limited "$SPAWNER" ignore "$(kill -l CHLD)" spawn 1 'leave,sh,sleep 0.2,exit,3' leave
    expect 3 "mpirun: spawned job 2: rank 0 on localhost exited with status 3"
}

@test "it can spawn again after a Ctrl-C, which ends any children" {
    local interrupt='kill -INT $(pgrep -P $PPID -x muster-agent)'
    run limited "$SPAWNER" publish a sh "$interrupt" lookup a spawn 1 'leave,sh,exec sleep 600' leave \
        sh "$interrupt"'; until ps -o stat= --ppid $PPID | grep -q Z; do kill -0 $PPID || exit; sleep 0.02; done' spawn 1 where,b
    expect 0 "a is a port" "mpirun: *" "b 0 on *"
}

@test "it spawns on the default hosts" {
    printf 'n1 slots=1\nn2 slots=1\n' >hosts
    MUSTER_ORTE_DEFAULT_HOSTFILE=hosts run limited "$LAB" run "$SPAWNER" spawn 2 where,a,meet meet
    expect_sorted 0 "a 0 on n1" "a 1 on n2"
}

@test "a restart ends the children, and the next attempt spawns afresh" {
    run mpirun -n 1 --max-restarts 1 "$SPAWNER" spawn 1 'sh,[ $MUSTER_RESTART_COUNT = 1 ] || kill -KILL $PPID,meet' meet
    output=$(grep ^mpirun <<<"$output")
    expect 0 "mpirun: spawned job 2: rank 0 on localhost was killed by SIGKILL; restart 1 of 1"
}
