# The tests that a program of any other MPI must pass under our mpirun.
# shellcheck disable=SC2154,SC2034

# other_mpi_runs_here PROGRAM OPTION...
other_mpi_runs_here() {
    local program=$1
    shift
    run mpirun "$@" -n 2 "$program" describe : -n 1 "$program" describe
    expect_sorted 0 "1 cases passed on 3 ranks" "rank "{0,1}" of 3, 3 here, program 0" \
        "rank 2 of 3, 3 here, program 1"
    other_mpi_failures_are_blamed mpirun localhost "$program" "$@" -n 2
}

# other_mpi_runs_across PROGRAM OPTION...
other_mpi_runs_across() {
    local program=$1
    shift
    need_lab
    run lab_mpirun "$@" -H n1:2,n2 --map-by node "$program" describe
    expect_sorted 0 "1 cases passed on 3 ranks" "rank 0 of 3, 2 here, program 0" \
        "rank 1 of 3, 1 here, program 0" "rank 2 of 3, 2 here, program 0"
    other_mpi_failures_are_blamed lab_mpirun n2 "$program" "$@" -H n1,n2
    eventually lab_is_idle n1 n2
}

# An abort and an early exit are each blamed. The other MPI prints lines too, but mpirun's is last.
other_mpi_failures_are_blamed() {
    local launch=$1 host=$2 program=$3
    shift 3
    run "$launch" "$@" "$program" abort_7
    output=${lines[-1]}
    expect 7 "mpirun: rank 1 on $host aborted the job with code 7"
    run "$launch" "$@" "$program" leave
    output=${lines[-1]}
    expect 1 "mpirun: rank 1 on $host exited without calling MPI_Finalize"
}
