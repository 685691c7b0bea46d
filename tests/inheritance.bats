#!/usr/bin/env bats
# mpirun and the library work whatever they inherit: descriptors, signals, variables and limits.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers

SUM="2 ranks say * = 500000500000"
# Runs each of its arguments as a command, with no descriptor but 0, 1 and 2.
CLOSING=(python3 -c 'import subprocess, sys; sys.exit([subprocess.call(c.split()) for c in sys.argv[1:]][-1])')

@test "a wrapper that closes descriptors starts its programs, before and after one that does not" {
    run mpirun -np 2 bash -c '"$@" "$0" "$0" && "$0" && "$@" "$0"' "$EXAMPLES/reduce_sum" "${CLOSING[@]}"
    expect 0 "$SUM" "$SUM" "$SUM" "$SUM"
    run mpirun -np 2 "${CLOSING[@]}" "$PROGRAMS/scenario abort_7"
    expect 7 "last words" "mpirun: rank 1 on localhost aborted the job with code 7"
    run mpirun -np 2 "${CLOSING[@]}" "$PROGRAMS/scenario die" "$EXAMPLES/reduce_sum"
    expect 1 "mpirun: rank 1 on localhost started another MPI program, *"
}

@test "a descriptor that a wrapper has reused is left alone" {
    # Both look like the real ones: a socket, and a memfd with the wait table's seals.
    run mpirun -np 2 python3 -c 'import fcntl, os, select, socket, subprocess, sys
ours, theirs = socket.socketpair()
table = os.memfd_create("other", os.MFD_ALLOW_SEALING)
os.ftruncate(table, 4096)
fcntl.fcntl(table, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
os.dup2(table, int(os.environ["MUSTER_BOARD_FD"]))
if os.environ["PMI_RANK"] == "1":
    os.dup2(theirs.fileno(), int(os.environ["PMI_FD"]))
ours.send(b"cmd=response_to_init rc=-1\n")
subprocess.check_call(sys.argv[1], close_fds=False)
assert not select.select([ours], [], [], 0)[0] and theirs.recv(3) == b"cmd"
assert os.read(table, 4096) == bytes(4096)' "$EXAMPLES/reduce_sum"
    expect 0 "$SUM"
}

@test "a rank that has lost either descriptor still appears in the hang report" {
    start_job "$STAGE/bin/mpirun" -np 2 bash -c 'lost=($PMI_FD $MUSTER_BOARD_FD)
        eval "exec ${lost[PMI_RANK]}>>file"; exec "$0" ring_deadlock' "$PROGRAMS/scenario"
    eventually has_lines 2 ready
    reports() { kill -QUIT "$job" && has_lines 1 "rank 0 on .* in MPI_Recv" && has_lines 1 "rank 1 on .* in MPI_Recv"; }
    eventually reports
    kill "$job"
    finish_job
    [[ $status == 143 && ! -s file ]]
}

@test "a program that a running MPI program starts cannot take over its rank" {
    local refusal="muster: MPI_Init: another program of this rank has called MPI_Init and not MPI_Finalize; *"
    export CHILD=$EXAMPLES/hello_mpi
    run mpirun -np 1 "$PROGRAMS/scenario" run_child
    expect_sorted 0 "1 cases passed on 1 ranks" "$refusal"
    run mpirun -np 1 "${CLOSING[@]}" "$PROGRAMS/scenario run_child"
    expect_sorted 0 "1 cases passed on 1 ranks" "$refusal"
}

@test "mpirun and its ranks work with stdin, stdout and stderr closed" {
    limited sh -c 'exec "$@" <&- >&- 2>&-' sh mpirun -np 2 sh -c 'cat && echo lost && "$0" >>out' "$EXAMPLES/reduce_sum"
    [[ $(<out) == "2 ranks say "* ]]
    for btl in sm tcp; do
        run mpirun -np 2 --mca btl $btl sh -c 'exec "$0" standard_descriptors <&- >&- 2>&-' "$PROGRAMS/scenario"
        expect 0
    done
}

@test "mpirun and its agents work with every signal blocked or ignored, and the ranks get the defaults" {
    local how
    printf '#!/bin/sh\nshift\nexec env "$HOW" sh -c "exec $*"\n' >rsh
    chmod +x rsh
    for how in --{block,ignore}-signal; do
        local job_with=(env "$how" "HOW=$how" "$STAGE/bin/mpirun" -H "localhost,elsewhere" --mca plm_rsh_agent ./rsh)
        # Only the C library's own two signals, 32 and 33, are beyond mpirun's control.
        run limited "${job_with[@]}" grep -cE '^Sig(Blk|Ign):.0000000[01][08]0000000$' /proc/self/status
        expect 0 2 2
        start_job "${job_with[@]}" sh -c 'echo ready; exec sleep 600'
        eventually has_lines 2 ready
        kill -TERM "$job"
        finish_job
        expect 143 ready ready "mpirun: the job was ended by SIGTERM"
    done
}

@test "ranks lose the RANK and WORLD_SIZE of another job, but not what may be meant for them" {
    local show=(sh -c 'echo $PMI_RANK: $RANK $WORLD_SIZE $NODE_RANK $TORCHELASTIC_RUN_ID')
    export RANK=0 NODE_RANK=3 TORCHELASTIC_RUN_ID=old
    for size in 2 8; do
        WORLD_SIZE=$size run mpirun -n 2 "${show[@]}"
        expect_sorted 0 0: 1:
    done
    WORLD_SIZE=8 run mpirun -n 2 -x RANK -x WORLD_SIZE "${show[@]}"
    expect_sorted 0 {0,1}": 0 8"
    WORLD_SIZE=8 run mpirun -n 1 "${show[@]}"
    expect 0 "0: 0 8 3 old"
    run mpirun -n 2 "${show[@]}"
    expect_sorted 0 {0,1}": 0 3 old"
}

@test "--torch-env shares out the CPUs, unless the ranks are bound or OMP_NUM_THREADS is set" {
    local show=(sh -c '[ $PMI_RANK != 0 ] || echo ${OMP_NUM_THREADS-unset} $MUSTER_HOST_CPUS')
    unset OMP_NUM_THREADS
    run mpirun --torch-env -n 1 "${show[@]}"
    expect 0 "unset *"
    local cpus=${output#* }
    run mpirun --torch-env -n 2 "${show[@]}"
    expect 0 "$((cpus > 1 ? cpus / 2 : 1)) *"
    run mpirun --torch-env -n $((cpus + 1)) "${show[@]}"
    expect 0 "1 *"
    OMP_NUM_THREADS=5 run mpirun --torch-env -n 2 "${show[@]}"
    expect 0 "5 *"
    run mpirun --torch-env -n 2 --bind-to core:overload-allowed "${show[@]}"
    expect 0 "unset *"
    run mpirun -n 2 "${show[@]}"
    expect 0 "unset *"
}

# bats test_tags=unsanitized
@test "a job runs under tight or huge resource limits, which its ranks keep" {
    for limit in --nofile=32 --stack={65536,$((1 << 40))} --sigpending=0 --as=$((64 << 20)); do
        run limited prlimit "$limit" mpirun -np 2 sh -c \
            '[ "$(prlimit --raw --noheadings -o SOFT "${1%=*}")" = "${1#*=}" ] && exec "$0"' "$EXAMPLES/reduce_sum" "$limit" <<<input
        expect 0 "$SUM"
    done
    # Nothing can be shared through a file, not even the wait table.
    run limited prlimit --fsize=0 mpirun -np 2 --mca btl tcp "$PROGRAMS/scenario" receive_with_finalized_peer
    expect 16 "mpirun: rank 1 on localhost called MPI_Finalize while *"
}

# bats test_tags=unsanitized
@test "a limit that is too tight is named" {
    run limited prlimit --stack=32768 mpirun -np 2 true
    expect 1 "mpirun: the limit on the stack (ulimit -s) must be at least 64 KiB"
    for files in {8..16}; do
        run limited prlimit --nofile="$files" mpirun -np 4 true 4>&-
        [[ $status != 0 && $output == *"too many open files (ulimit -n)" ]]
    done
    # The limit on processes does not apply to root.
    local user=()
    ((EUID)) || user=(setpriv --reuid 65534)
    run limited "${user[@]}" prlimit --nproc=1 /dev/fd/9 -np 2 true 9<"$STAGE/bin/mpirun"
    expect 126 "mpirun: cannot fork: too many processes and threads (ulimit -u), *"
}

@test "ranks lose the Slurm variables of mpirun's own task, and keep those of its job and node" {
    export SLURM_{PROCID,LOCALID,NODEID,GTIDS,STEP_ID}=0 SLURM_{NTASKS,NPROCS,NTASKS_PER_NODE,STEP_NUM_TASKS}=1
    export SLURM_{ARRAY_TASK_ID,STEP_GPUS,SUBMIT_DIR}=7
    run mpirun -n 2 sh -c 'echo $(env | grep ^SLURM | sort)'
    expect 0 "SLURM_ARRAY_TASK_ID=7 SLURM_STEP_GPUS=7 SLURM_SUBMIT_DIR=7"{,}
    run mpirun -n 1 -x SLURM_NTASKS printenv SLURM_NTASKS
    expect 0 1
}

# bats test_tags=unsanitized
@test "200,000 variables are forwarded or removed in linear time" {
    # A shell would itself take quadratic time over so many.
    printf '#!/usr/bin/env -S -i /bin/sh\nshift\nexec sh -c "$*"\n' >rsh
    chmod +x rsh
    cp "$STAGE/bin/mpirun" . # Away from its libraries, it runs ldd as for a bare host.
    limited prlimit --stack=$((32 << 20)) python3 -c 'import os, sys
counts = {"V": 100000, "MUSTER_": 50000, "PMI_": 50000}
os.execve(sys.argv[1], sys.argv[1:], {**os.environ, **{f"{p}{i}": "" for p in counts for i in range(counts[p])}})' \
        "$PWD/mpirun" -H localhost,elsewhere --mca plm_rsh_agent ./rsh env >all
    [[ $(grep -c '^V[0-9]*=$' all) == 200000 && $(grep -c '^MUSTER_[0-9]*=$' all) == 100000 ]]
    run -1 grep '^PMI_[0-9]' all
}
