#!/usr/bin/env bats
# The MPI library on one host.
# shellcheck disable=SC2154
load helpers

# suite PROGRAM OPTION... - runs it on one rank, and on several, with and without oversubscription.
suite() {
    local program=$1 ranks
    shift
    for ranks in 1 2 3 6 17; do
        run mpirun -np "$ranks" "$@" "$PROGRAMS/$program"
        expect 0 "* cases passed on $ranks ranks"
    done
}

@test "point-to-point over shared memory" { suite p2p; }
@test "point-to-point over TCP" { suite p2p --mca btl tcp,self; }
@test "point-to-point with ranks that never spin" { suite p2p --mca spin_us 0; }

@test "only the tail of a burst of nonblocking sends waits to share a packet" {
    run mpirun -np 2 --mca btl tcp "$PROGRAMS/bursts"
    expect 0 "7 cases passed on 2 ranks"
    run limited taskset -c "$(any_cpu)" "$STAGE/bin/mpirun" -np 2 --mca btl tcp "$PROGRAMS/bursts"
    expect 0 "7 cases passed on 2 ranks"
}

@test "vectorised reductions give the bits that plain ones do" {
    run mpirun -np 1 "$PROGRAMS/simd_reductions"
    expect 0 "2 cases passed on 1 ranks"
}

@test "collectives over shared memory" { suite collectives; }

# bats test_tags=unsanitized
@test "collectives of many ranks with a persistent root, and with a sparse datatype" {
    run mpirun -np 20 "$PROGRAMS/direct"
    expect 0 "2 cases passed on 20 ranks"
}

@test "collectives over TCP" { suite collectives --mca btl ^vader; }
@test "collectives with no eager messages" { suite collectives --mca eager_budget 0; }
@test "datatypes over shared memory" { suite datatypes; }
@test "datatypes over TCP" { suite datatypes --mca btl tcp; }
@test "communicators are split, duplicated and freed" { suite comms; }
@test "errors that return, over shared memory" { suite errors; }
@test "errors that return, over TCP" { suite errors --mca btl tcp; }

# short_suite PROGRAM - runs it on one rank, over shared memory, and over TCP.
short_suite() {
    local options
    for options in 1 4 "3 --mca btl tcp"; do
        # shellcheck disable=SC2086
        run mpirun -np $options "$PROGRAMS/$1"
        expect 0 "* cases passed on ${options%% *} ranks"
    done
}

@test "send modes and requests" { short_suite requests; }
@test "groups and topologies" { short_suite groups; }
@test "attributes, names, hints and error handlers" { short_suite objects; }
@test "one-sided communication" { short_suite windows; }
@test "MPI-IO" { short_suite files; }

@test "files are accessed with few system calls, in the background, and as the hints say" {
    for options in 3 "2 --mca btl tcp --mca progress_thread 0"; do
        # shellcheck disable=SC2086
        run mpirun -np $options "$PROGRAMS/file_access"
        expect 0 "17 cases passed on ${options%% *} ranks"
    done
}

@test "reductions of 16-bit floating-point numbers round correctly" {
    run mpirun -np 2 "$PROGRAMS/float16"
    expect 0 "2 cases passed on 2 ranks"
}

@test "sessions work without MPI_Init, before it, within it and after MPI_Finalize" {
    local steps
    for steps in "open open close close open close" "open close init finalize" \
        "open init finalize close" "init open close finalize" "init finalize open close"; do
        # shellcheck disable=SC2086
        run mpirun -np 3 "$PROGRAMS/lifetime" $steps
        expect 0 "? steps passed on 3 ranks"
    done
    run mpirun -np 2 --mca btl tcp "$PROGRAMS/lifetime" init finalize open close
    expect 0 "4 steps passed on 2 ranks"
}

@test "MPI_Finalize frees what the program has left" {
    run mpirun -np 2 "$PROGRAMS/lifetime" init leak finalize
    expect 0 "3 steps passed on 2 ranks"
}

@test "a call before MPI_Init or after MPI_Finalize says so" {
    run limited "$PROGRAMS/lifetime" MPI_Type_contiguous
    expect 3 "muster: MPI_Type_contiguous: called before MPI_Init (MPI_ERR_TYPE)"
    run limited "$PROGRAMS/lifetime" open MPI_Barrier
    expect 0 "2 steps passed on 1 ranks" # a session is enough for MPI_COMM_WORLD
    for call in MPI_Wait MPI_Finalize; do
        run limited "$PROGRAMS/lifetime" "$call"
        expect 16 "muster: $call: called before MPI_Init (MPI_ERR_OTHER)"
        run limited "$PROGRAMS/lifetime" init finalize "$call"
        expect 16 "muster: rank 0: $call: called after MPI_Finalize (MPI_ERR_OTHER)"
    done
}

# bats test_tags=unsanitized
@test "a flood leaves a busy receiver's memory bounded" {
    for btl in sm tcp; do
        run mpirun -np 3 --mca btl "$btl" "$PROGRAMS/volume" flood
        expect 0 "1 cases passed on 3 ranks"
        run mpirun -np 2 --mca btl "$btl" "$PROGRAMS/volume" flood_a_window
        expect 0 "1 cases passed on 2 ranks"
    done
}

# bats test_tags=slow
@test "a message can be longer than 4 GiB" {
    for btl in sm tcp; do
        run mpirun -np 2 --mca btl "$btl" "$PROGRAMS/volume" beyond_4_gib
        expect 0 "1 cases passed on 2 ranks"
    done
}

@test "a program with no launcher is a quiet job of one" {
    run limited "$EXAMPLES/hello_mpi"
    expect 0 "Hello from rank 0 of 1 on $HOSTNAME"
}

@test "a launcher that cannot be talked to is an error, not a job of one" {
    run limited env PMIX_NAMESPACE=other "$EXAMPLES/hello_mpi"
    expect 16 "muster: MPI_Init: cannot reach the launcher's PMIx server: *"
    run limited env PMIX_NAMESPACE=other MUSTER_PMIX_LIBRARY=/none "$EXAMPLES/hello_mpi"
    expect 16 "muster: MPI_Init: the launcher speaks PMIx, but libpmix cannot be loaded *"
    run limited env SLURM_STEP_NUM_TASKS=2 "$EXAMPLES/hello_mpi"
    expect 16 "muster: MPI_Init: the launcher sets SLURM_STEP_NUM_TASKS *; give srun --mpi=pmix *"
    run mpirun -np 2 env -u PMI_FD "$EXAMPLES/hello_mpi"
    expect 0 "Hello from rank 0 of 1 *" "Hello from rank 0 of 1 *"
    run limited env PMI_FD=99 PMI_RANK=0 PMI_SIZE=2 "$EXAMPLES/hello_mpi"
    expect 16 "muster: MPI_Init: the launcher's socket (PMI_FD=99) is not open*"
}

@test "smcuda and openib in a btl list leave shared memory for a job on one host" {
    for btl in self,smcuda self,smcuda,tcp ^smcuda self,openib; do
        run mpirun -np 2 --mca pml ob1 --mca btl $btl --report-transports "$EXAMPLES/reduce_sum"
        [[ $status == 0 && $output == *"transports: shm, since all ranks are on one host"* ]]
    done
}

@test "the btl setting chooses the transport" {
    run mpirun -np 2 -mca pml ob1 -mca btl ^openib "$PROGRAMS/scenario" show_sharing
    expect_sorted 0 "1 cases passed*" "rank 0 shares" "rank 1 shares"
    MUSTER_BTL=sm run mpirun -np 2 -mca btl tcp,self "$PROGRAMS/scenario" show_sharing
    expect_sorted 0 "1 cases passed*" "rank 0 does not share" "rank 1 does not share"
}

@test "settings that leave no transport are errors" {
    run mpirun -np 1 --mca pml yalla "$EXAMPLES/hello_mpi"
    expect 16 "muster: rank 0: MPI_Init: the settings pml 'yalla' and mtl '' leave no transport; *" "mpirun: rank 0 *"
    run -16 mpirun -np 2 --mca btl self "$EXAMPLES/hello_mpi"
    [[ $output == *"the setting btl is 'self', which leaves no way to reach the other ranks"* ]]
}

@test "a waiting rank sleeps" {
    for btl in sm tcp; do
        run mpirun -np 2 --mca btl "$btl" "$PROGRAMS/scenario" wait_long
        expect 0 "1 cases passed on 2 ranks"
    done
}

@test "a fatal error names the rank, the call and the cause" {
    run mpirun -np 2 "$PROGRAMS/scenario" bad_rank
    expect 6 "muster: rank 1: MPI_Send: dest is 99, but the communicator has ranks 0 to 1 (MPI_ERR_RANK)" \
        "mpirun: rank 1 on localhost aborted the job with code 6"
    run mpirun -np 2 "$PROGRAMS/scenario" missing_file
    expect 42 "muster: rank 1: MPI_File_open: at rank 0: absent: No such file or directory (*)" "mpirun: *"
    run limited "$PROGRAMS/scenario" before_init
    expect 5 "muster: MPI_Barrier: called before MPI_Init (MPI_ERR_COMM)"
}

@test "a rank can run two MPI programs in turn" {
    # shellcheck disable=SC2016
    run mpirun -np 3 sh -c '"$0" && "$0"' "$EXAMPLES/reduce_sum"
    expect 0 "3 ranks say * = 500000500000" "3 ranks say * = 500000500000"
}

# bats test_tags=unsanitized
@test "400 ranks share one host" {
    LIMIT=200 run mpirun -np 400 "$EXAMPLES/reduce_sum"
    expect 0 "400 ranks say * = 500000500000"
}

@test "the solver and the ping-pong examples run" {
    run mpirun -np 3 "$EXAMPLES/poisson"
    expect 0 "200 x 200 grid on 3 ranks: * iterations, largest error 6.9e-07"
    run mpirun -np 2 "$EXAMPLES/ping_pong"
    expect 0 "*1 bytes: *" "*32 bytes: *" "*1024 bytes: *" "*32768 bytes: *" "1048576 bytes: *"
}

@test "a peer that leaves during the grace period does not cut a checkpoint short" {
    start_job "$STAGE/bin/mpirun" -np 2 --mca btl tcp "$PROGRAMS/scenario" checkpoint
    eventually has_lines 2 ready
    kill "$job"
    finish_job
    expect 0 ready ready "rank 0 saved" "rank 1 saved"
}

@test "resource limits are raised for TCP, and named for shared memory" {
    run limited prlimit --nofile=32: "$STAGE/bin/mpirun" -np 40 --mca btl tcp "$PROGRAMS/p2p" everyone_to_everyone
    expect 0 "1 cases passed on 40 ranks"
    run limited prlimit --fsize=2000000 "$STAGE/bin/mpirun" -np 4 "$EXAMPLES/reduce_sum" # no room for outboxes
    expect 0 "4 ranks say * = 500000500000"
    run limited prlimit --fsize=100000 "$STAGE/bin/mpirun" -np 2 "$EXAMPLES/hello_mpi"
    expect 16 "muster: rank 0: MPI_Init: shm transport: * file size limit (ulimit -f) *" "mpirun: *"
}
