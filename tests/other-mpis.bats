#!/usr/bin/env bats
# Programs of other MPIs under our mpirun, and ours under theirs.
# bats file_tags=unsanitized
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers
load other-mpis

setup_file() { lab_up 2; }
teardown_file() { lab_down; }

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    need_peers
}

# The lab's hosts share a kernel, so UCX would use shared memory between them.
UCX_HERE=(-genv UCX_TLS "sm,self")
UCX_ACROSS=(-x "UCX_TLS=tcp,self")
OB1_HERE=(--mca pml ob1 --mca btl "self,vader")
OB1_ACROSS=(--mca pml ob1 --mca btl "self,vader,tcp")

build() {
    MPICH_CC=cc OMPI_CC=cc "$@" "$SOURCE/tests/mpi/other_mpi.c" -o program
}

@test "Open MPI 4's programs run on one host" {
    build mpicc.openmpi
    other_mpi_runs_here ./program "${OB1_HERE[@]}"
    run mpirun -n 2 "${OB1_HERE[@]}" ./program spawn
    expect_sorted 0 "1 cases passed on 2 ranks" \
        "mpirun: cannot spawn for rank "{0,1}": its ranks exited without calling MPI_Init"
    SLURM_JOBID=1 SLURM_NODELIST=localhost run mpirun -n 2 -H localhost:2 "${OB1_HERE[@]}" ./program names
    expect 0 "1 cases passed on 2 ranks"
}

@test "Open MPI 4's programs run one after another in a rank" {
    build mpicc.openmpi
    run mpirun -n 2 "${OB1_HERE[@]}" sh -c './program names && ./program names'
    expect 0 "1 cases passed on 2 ranks" "1 cases passed on 2 ranks"
}

@test "a crash in the first of a rank's two programs ends the job, by PMIx and by PMI-1" {
    for mpicc in mpicc.{openmpi,mpich}; do
        build "$mpicc"
        run mpirun -n 2 "${OB1_HERE[@]}" "${UCX_HERE[@]}" sh -c './program die; ./program names'
        output=${lines[-1]}
        expect 1 "mpirun: rank 1 on localhost started another MPI program, but its last one never *"
    done
}

@test "a running program of Open MPI 4 may start another" {
    build mpicc.openmpi
    run mpirun -n 1 "${OB1_HERE[@]}" ./program run_child
    expect 0 "rank 0 of 1, *" "1 cases passed on 1 ranks" "1 cases passed on 1 ranks"
}

@test "Open MPI 4's programs run across hosts, by direct modex too" {
    build mpicc.openmpi
    other_mpi_runs_across ./program "${OB1_ACROSS[@]}"
    run lab_mpirun -H n1,n2 --mca pmix_base_async_modex 1 --mca pmix_base_collect_data 0 ./program describe
    expect_sorted 0 "1 cases passed on 2 ranks" "rank "{0,1}" of 2, 1 here, program 0"
}

# leaves_no_file OPTION... - /dev/shm and TMPDIR are empty after a rank or an agent is killed.
leaves_no_file() {
    local host case
    mkdir tmp
    wrap_ssh "export TMPDIR=$PWD/tmp"
    for host in head n1; do
        for case in die kill_agent; do
            TMPDIR=$PWD/tmp run lab_mpirun -H $host:3 --mca plm_rsh_agent ./rsh "$@" ./program $case
            [[ ${lines[-1]} == *" killed by SIGKILL" ]]
            run "$LAB" on $host find /dev/shm tmp -mindepth 1
            expect 0
        done
    done
}

@test "Open MPI 4 leaves no file when a rank or an agent is killed" {
    need_lab
    build mpicc.openmpi
    leaves_no_file "${OB1_HERE[@]}"
}

@test "Open MPI 5's programs run on one host" {
    need_conda ompi5
    build "$CONDA/ompi5/bin/mpicc"
    other_mpi_runs_here ./program "${OB1_HERE[@]}"
}

@test "Open MPI 5's programs run across hosts" {
    need_conda ompi5
    build "$CONDA/ompi5/bin/mpicc"
    other_mpi_runs_across ./program "${OB1_ACROSS[@]}"
    run lab_mpirun -H n1:2 "${OB1_HERE[@]}" ./program kill_agent
    [[ $status == 125 && -z $("$LAB" on n1 ls -A /dev/shm) ]]
}

# On one host, this also shows that the ranks' libpmix serves, and not the system's older one.
@test "Open MPI 5's sessions make communicators" {
    need_conda ompi5
    [[ ${MUSTER_PMIX_LIBRARY:-ompi5} == *ompi5* ]] || skip "groups need one version on both sides"
    OMPI_CC=cc "$CONDA/ompi5/bin/mpicc" "$SOURCE/tests/mpi/other_sessions.c" -o program
    run mpirun -n 3 "${OB1_HERE[@]}" ./program
    expect 0 "sessions work on 3 ranks"
}

@test "a host without libpmix or hwloc borrows a rank's, and a rank its launcher's" {
    need_lab # for the right to make a mount namespace
    need_conda ompi5
    build "$CONDA/ompi5/bin/mpicc"
    local hidden=(limited unshare --mount sh -ec 'for file in "$0" "$1"; do mount --bind /dev/null "$file"; done
        shift; exec "$@"' "$(pkg-config --variable=libdir pmix)/libpmix.so.2"
        "$(pkg-config --variable=libdir hwloc)/libhwloc.so.15")
    run "${hidden[@]}" mpirun -n 2 --bind-to hwthread:overload-allowed "${OB1_HERE[@]}" ./program names
    expect 0 "1 cases passed on 2 ranks"
    run "${hidden[@]}" "$CONDA/ompi5/bin/mpirun" --allow-run-as-root --oversubscribe -n 2 \
        "$EXAMPLES/reduce_sum"
    expect 0 "2 ranks say *"
}

@test "MPICH 4's programs run on one host" {
    build mpicc.mpich
    other_mpi_runs_here ./program "${UCX_HERE[@]}"
}

# Over UCX's TCP alone, MPICH 4.0 often hangs in MPI_Finalize, under its own launcher too.
@test "MPICH 4's programs run across hosts, and publish names" {
    build mpicc.mpich
    other_mpi_runs_across ./program
    run lab_mpirun -H n1,n2 ./program names
    expect 0 "1 cases passed on 2 ranks"
}

@test "MPICH 5's programs run on one host" {
    need_conda mpich5
    build "$CONDA/mpich5/bin/mpicc" "-Wl,-rpath,$CONDA/mpich5/lib"
    other_mpi_runs_here ./program "${UCX_HERE[@]}"
    run mpirun -n 1 "${UCX_HERE[@]}" ./program spawn
    expect_sorted 0 "1 cases passed on 1 ranks" "mpirun: cannot spawn for rank 0: its ranks exited without calling MPI_Init"
}

@test "MPICH 5's programs run across hosts" {
    need_conda mpich5
    build "$CONDA/mpich5/bin/mpicc" "-Wl,-rpath,$CONDA/mpich5/lib"
    other_mpi_runs_across ./program "${UCX_ACROSS[@]}"
}

@test "MPICH 5 leaves no file when a rank or an agent is killed" {
    need_lab
    need_conda mpich5
    build "$CONDA/mpich5/bin/mpicc" "-Wl,-rpath,$CONDA/mpich5/lib"
    leaves_no_file "${UCX_HERE[@]}"
}

@test "the map of ranks is spelt out, as Intel MPI needs" {
    need_lab
    run lab_mpirun -H n1:2,n2 --map-by node bash -c \
        'echo "cmd=get key=PMI_process_mapping" >&$PMI_FD; head -1 <&$PMI_FD'
    output=$(uniq <<<"$output")
    expect 0 "cmd=get_result * value=(vector,(0,2,1),(0,1,1))"
}

# hosts_our_programs COMMAND... - the command is another launcher's, and ends in its -n.
hosts_our_programs() {
    run limited "$@" 3 "$PROGRAMS/scenario" show_sharing
    expect_sorted 0 "1 cases passed on 3 ranks" "rank "{0..2}" shares"
    MUSTER_BTL=tcp run limited "$@" 3 "$PROGRAMS/comms"
    expect 0 "* cases passed on 3 ranks"
    run limited "$@" 2 "$PROGRAMS/scenario" abort_7
    [[ $status == 7 ]]
}

# On a busy machine, Open MPI's mpirun loses a race with its own ssh, and warns of it.
in_lab() {
    limited "$LAB" run "$@" 2>&1 | grep -v ' plm:[rs]sh: Warning: setpgid('
    return "${PIPESTATUS[0]}"
}

# Like hosts_our_programs, for a launcher that has two slots on n1 and one on n2.
hosts_our_programs_across() {
    need_lab
    run in_lab "$@" 3 "$PROGRAMS/scenario" show_sharing
    expect_sorted 0 "1 cases passed on 3 ranks" "rank "{0,1}" shares" "rank 2 does not share"
    run in_lab "$@" 3 "$PROGRAMS/collectives"
    expect 0 "* cases passed on 3 ranks"
    eventually lab_is_idle n1 n2
}

@test "ranks that another launcher has bound do not take their host to be oversubscribed" {
    need_peers
    (($(nproc) > 1)) || skip "this needs two CPUs"
    # Rank 1 is 20 ms late for each barrier. On an oversubscribed host, rank 0 would sleep meanwhile.
    cat >waits.c <<'C'
#include <mpi.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>
static long sleeps(void) { struct rusage usage; getrusage(RUSAGE_THREAD, &usage); return usage.ru_nvcsw; }
int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    long before = sleeps();
    for (int i = 0; i < 20; i++) { if (rank) usleep(20000); MPI_Barrier(MPI_COMM_WORLD); }
    if (!rank) puts(sleeps() - before < 5 ? "spun" : "slept");
    return MPI_Finalize();
}
C
    mpicc -D_GNU_SOURCE waits.c -o waits
    MUSTER_SPIN_US=60000000 run limited mpirun.mpich -bind-to core -n 2 ./waits
    expect 0 spun
}

@test "our programs run under Hydra" {
    hosts_our_programs mpirun.mpich -n
    hosts_our_programs_across mpirun.mpich -hosts n1:2,n2:1 -n
}

@test "our programs run under Open MPI 4's mpirun" {
    local theirs=(mpirun.openmpi --allow-run-as-root --oversubscribe)
    hosts_our_programs "${theirs[@]}" -n
    # Its daemons would share a session folder, since the lab's hosts share /tmp.
    hosts_our_programs_across "${theirs[@]}" --mca orte_tmpdir_base /dev/shm -H n1:2,n2:1 -n
}

@test "our programs run under Open MPI 4's mpirun with a newer libpmix of their own" {
    need_conda ompi5
    hosts_our_programs_across mpirun.openmpi --allow-run-as-root --mca orte_tmpdir_base /dev/shm \
        -x "MUSTER_PMIX_LIBRARY=$CONDA/ompi5/lib/libpmix.so.2" -H n1:2,n2:1 -n
}

@test "our programs run under Open MPI 5's mpirun" {
    need_conda ompi5
    local theirs=("$CONDA/ompi5/bin/mpirun" --allow-run-as-root)
    hosts_our_programs "${theirs[@]}" --oversubscribe -n
    hosts_our_programs_across "${theirs[@]}" --prefix "$CONDA/ompi5" -H n1:2,n2:1 -n
}

@test "Debian's mpi4py runs on one host and across hosts" {
    local script='from mpi4py import MPI; print(MPI.COMM_WORLD.allreduce(1), MPI.get_vendor()[0])'
    run mpirun -n 2 "${OB1_HERE[@]}" /usr/bin/python3 -c "$script"
    expect 0 "2 Open MPI" "2 Open MPI"
    need_lab
    run lab_mpirun -H n1,n2 /usr/bin/python3 -c "$script"
    expect 0 "2 Open MPI" "2 Open MPI"
}
