#!/usr/bin/env bats
# mpirun and the library work whatever they inherit: descriptors, signals and resource limits.
# shellcheck disable=SC2016,SC2154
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
