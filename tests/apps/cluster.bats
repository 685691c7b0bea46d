#!/usr/bin/env bats
# The recipe that cloud providers give for Open MPI, on 128 hosts of two slots.
# shellcheck disable=SC2154,SC2086
load ../helpers

setup_file() {
    export OMPI_MCA_plm_rsh_agent=ssh OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    seq -f '10.77.0.%g slots=2' 128 >"$BATS_FILE_TMPDIR/hosts"
    lab_up 128
}

teardown_file() { lab_down; }

# each_rank_prints PROGRAM LINE - the line is what awk prints, given `rank` and `host`.
each_rank_prints() {
    LIMIT=300 lab_mpirun -np 256 -hostfile "$BATS_FILE_TMPDIR/hosts" "$1" >printed 2>&1 ||
        { cat printed; return 1; }
    diff <(sort printed) <(seq 0 255 | awk "{ rank = \$1; host = \"n\" int(rank / 2) + 1; print $2 }" | sort)
    eventually lab_is_idle n{1..128}
}

@test "256 ranks on 128 hosts run hostname" {
    each_rank_prints hostname host
}

@test "256 ranks on 128 hosts run a program from mpicc" {
    mpicc ${TEST_CFLAGS:-} "$SOURCE/examples/hello_mpi.c" -o hello
    each_rank_prints ./hello '"Hello from rank", rank, "of 256 on", host'
}

@test "256 ranks on 128 hosts run a program from mpic++" {
    cat >gather.cpp <<'CPP'
#include <iostream>
#include <mpi.h>
#include <numeric>
#include <vector>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    std::vector<int> ranks(size);
    MPI_Allgather(&rank, 1, MPI_INT, ranks.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::cout << ranks[rank] << ' ' << std::accumulate(ranks.begin(), ranks.end(), 0) << '\n';
    MPI_Finalize();
}
CPP
    mpic++ ${TEST_CFLAGS:-} gather.cpp -o gather
    each_rank_prints ./gather 'rank, 255 * 256 / 2'
}

@test "256 ranks on 128 hosts run a program from mpifort" {
    [[ -e $STAGE/bin/mpifort ]] || lacks fortran "Muster was configured without gfortran"
    cat >scan.f90 <<'FORTRAN'
program scan
  use mpi
  implicit none
  character(MPI_MAX_PROCESSOR_NAME) :: host
  integer :: rank, total, length, ierror
  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Get_processor_name(host, length, ierror)
  call MPI_Scan(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  print '(a, 2(1x, i0))', host(:length), rank, total
  call MPI_Finalize(ierror)
end program
FORTRAN
    mpifort ${TEST_CFLAGS:-} scan.f90 -o scan
    each_rank_prints ./scan 'host, rank, rank * (rank + 1) / 2'
}
