#!/usr/bin/env bats
# mpirun on one host: options, the ranks' environment, and how jobs end.
# shellcheck disable=SC2016,SC2154
load helpers

@test "the usual Open MPI command line runs" {
    run mpirun --allow-run-as-root -np 2 -bind-to none -map-by slot -x NCCL_DEBUG=INFO \
        -x LD_LIBRARY_PATH -x PATH -mca pml ob1 -mca btl ^openib "$EXAMPLES/hello_mpi"
    expect_sorted 0 "Hello from rank 0 of 2 on $HOSTNAME" "Hello from rank 1 of 2 on $HOSTNAME"
}

@test "ranks get both families of variables, and the settings" {
    run mpirun --np=2 -x A='b c' --mca some_name value -- sh -c 'echo $OMPI_COMM_WORLD_RANK \
        $OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK $OMPI_COMM_WORLD_LOCAL_SIZE $PMI_RANK \
        $PMI_SIZE $MPI_LOCALRANKID $MPI_LOCALNRANKS "$A" $OMPI_MCA_some_name'
    expect_sorted 0 "0 2 0 2 0 2 0 2 b c value" "1 2 1 2 1 2 1 2 b c value"
}

@test "with no count there is a rank for each usable core" {
    local first_cpu
    first_cpu=$(awk -F'[-,\t]' '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
    run limited taskset -c "$first_cpu" "$STAGE/bin/mpirun" echo rank
    expect 0 rank
}

@test "going beyond stated slots is a warning, and beyond max_slots an error" {
    run mpirun -np 3 -H localhost:2 true
    expect 0 "mpirun: warning: running 3 ranks on localhost, which has 2 slots"
    run mpirun -np 3 -H localhost true
    expect 0
    run mpirun -np 3 -hostfile <(echo localhost max_slots=2) true
    expect 2 "mpirun: max_slots leaves 1 of the ranks asked for with no place"
}

@test "a mistake in the command line is reported" {
    run mpirun --hostfle hosts true
    expect 2 "mpirun: unknown option '--hostfle'; did you mean --hostfile\?"
    run mpirun --frobnicate true
    expect 2 "mpirun: unknown option '--frobnicate'; see mpirun --help"
    run mpirun -np many true
    expect 2 "mpirun: -np takes a number from 0 to 1000000, not 'many'"
    run mpirun --mca btl
    expect 2 "mpirun: --mca needs NAME VALUE"
    run mpirun --mca grace soon true
    expect 2 "mpirun: the setting grace needs a whole number *, not 'soon'"
    run mpirun -np 2
    expect 2 "mpirun: no program is named; see mpirun --help"
}

@test "a mistake in a hostfile is reported, with its line" {
    printf 'localhost slots=2\nlocalhost slots=two\n' >hosts
    run mpirun -hostfile hosts true
    expect 2 "mpirun: hosts:2: slots must be a number from 0 to 1000000, not 'two'"
    run mpirun -hostfile absent true
    expect 2 "mpirun: cannot read the hostfile absent: No such file or directory"
    run mpirun -hostfile /dev/zero true
    expect 2 "mpirun: the hostfile /dev/zero is larger than 16 MiB"
}

@test "a program that is missing or cannot run is named once" {
    run -127 mpirun -np 4 ./absent
    expect 127 "mpirun: cannot start ./absent on localhost: No such file or directory (* is $PWD)"
    run -127 mpirun -np 4 absent
    expect 127 "mpirun: cannot start absent on localhost: not found on PATH or in $PWD"
    echo data >plain
    run mpirun -np 4 ./plain
    expect 126 "mpirun: cannot start ./plain on localhost: Permission denied"
    chmod +x plain
    run mpirun -np 4 plain
    expect 126 "mpirun: cannot start plain on localhost: it is neither a program * nor a script that starts with #!"
    echo '#!/absent' >plain
    run -127 mpirun -np 4 ./plain
    expect 127 "mpirun: cannot start ./plain on localhost: its interpreter is missing"
}

@test "the first rank to fail ends the job and gives the status" {
    run mpirun -np 3 sh -c '[ $PMI_RANK = 1 ] && echo why >&2 && exit 9; sleep 600'
    expect 9 why "mpirun: rank 1 on localhost exited with status 9"
}

@test "a killed rank is blamed, and not the peers who notice" {
    run mpirun -np 4 --mca btl tcp "$PROGRAMS/scenario" die
    expect 137 "mpirun: rank 3 on localhost was killed by SIGKILL"
}

@test "MPI_Abort's code is the status" {
    run mpirun -np 3 "$PROGRAMS/scenario" abort_7
    expect 7 "last words" "mpirun: rank 2 on localhost aborted the job with code 7"
    run mpirun -np 3 "$PROGRAMS/scenario" abort_256
    expect 1 "mpirun: rank 2 on localhost aborted the job with code 256"
}

@test "a rank that leaves an MPI job early ends it" {
    run mpirun -np 3 "$PROGRAMS/scenario" leave
    expect 1 "mpirun: rank 2 on localhost exited without calling MPI_Finalize"
    run mpirun -np 2 sh -c '[ $PMI_RANK = 1 ] || exec "$0"' "$EXAMPLES/hello_mpi"
    expect 1 "mpirun: rank 1 on localhost exited without calling MPI_Finalize"
    run mpirun -np 2 sh -c '"$0"; [ $PMI_RANK = 1 ] || exec "$0"' "$EXAMPLES/reduce_sum"
    expect 1 "2 ranks say *" "mpirun: rank 1 on localhost exited without finishing as many MPI programs *"
}

@test "a crash in the first of a rank's two MPI programs ends the job" {
    run mpirun -np 3 bash -c '{ "$0" die; } 2>/dev/null; "$0" show_sharing' "$PROGRAMS/scenario"
    expect 1 "mpirun: rank 2 on localhost started another MPI program, but its last one never called MPI_Finalize"
    run mpirun -np 3 sh -c '"$0" abort_7; "$0" show_sharing' "$PROGRAMS/scenario"
    expect 7 "last words" "mpirun: rank 2 on localhost aborted the job with code 7"
}

@test "garbage on the PMI socket ends the job" {
    run mpirun -np 1 bash -c 'echo nonsense >&$PMI_FD; sleep 600'
    expect 1 "mpirun: rank 0 on localhost sent a request that is not PMI-1"
}

@test "a rank that ignores SIGTERM is killed after the grace period" {
    run mpirun -np 2 --mca grace 1 sh -c 'trap "" TERM; touch $PMI_RANK
        [ $PMI_RANK = 0 ] && sleep 600; eventually test -e 0; exit 3'
    expect 3 "mpirun: rank 1 on localhost exited with status 3"
}

@test "background writers get the grace period, and what is left then is ended" {
    # The 2 s are what is tested: the writer outlives its rank by more than one of the agent's checks.
    run mpirun -np 1 bash -c 'setsid sleep 600 >/dev/null 2>&1 & exec > >(sleep 2; cat); echo late'
    expect 0 late
    run mpirun -np 2 --mca grace 1 sh -c 'sleep 600 & echo started'
    expect 0 started started "mpirun: warning: on localhost, killed processes that kept * output open *"
}

@test "a signal reaches the ranks, and their status is returned" {
    start_job "$STAGE/bin/mpirun" -np 2 bash -c 'trap "echo noted" USR1; trap "echo saved; exit 5" TERM
        echo ready; while :; do read -rt 1 <> <(:); done'
    eventually has_lines 2 ready
    kill -USR1 "$job"
    eventually has_lines 2 noted
    kill -TERM "$job"
    finish_job
    expect 5 ready ready noted noted saved saved "mpirun: rank ? on localhost exited with status 5"
}

@test "Ctrl-C ends a job" {
    start_job "$STAGE/bin/mpirun" -np 3 "$PROGRAMS/scenario" hang
    eventually has_lines 1 ready
    kill -INT "$job"
    finish_job
    expect 130 ready "mpirun: the job was ended by SIGINT"
}

@test "nothing outlives a killed mpirun" {
    start_job "$STAGE/bin/mpirun" -np 2 sh -c 'setsid sleep 600 & echo ready; sleep 600'
    eventually has_lines 2 ready
    kill -KILL "$job"
    eventually no_marked_processes
}

@test "mpirun inside a rank is a new job" {
    run mpirun -np 2 "$STAGE/bin/mpirun" -np 3 "$EXAMPLES/reduce_sum"
    expect 0 "3 ranks say *" "3 ranks say *"
}

# bats test_tags=slow
@test "1,000 ranks run under a soft limit of 1,024 open files, and keep that limit" {
    LIMIT=300 run limited prlimit --nofile=1024: "$STAGE/bin/mpirun" -np 1000 \
        sh -c '[ $(ulimit -n) = 1024 ] && [ $PMI_FD -lt 20 ] && exec "$0"' "$EXAMPLES/reduce_sum"
    expect 0 "1000 ranks say * = 500000500000"
}

@test "a job ends at its time limit" {
    MPIEXEC_TIMEOUT=1 run mpirun -np 2 sleep 600
    expect 124 "mpirun: ranks 0-1 on localhost: running, without having called MPI_Init (pids *, *)" \
        "mpirun: the job was ended at its time limit of 1 s"
}
