#!/usr/bin/env bats
# Other MPIs look at Slurm's variables to tell how they were started, and must still form one job.
# shellcheck disable=SC2154
load ../helpers
load ../slurm
load ../srun

setup_file() { slurm_up 3; }
teardown_file() { slurm_down; }

setup() {
    need_slurm
    need_peers
    cd "$BATS_TEST_TMPDIR" || return
    export MPICH_CC=cc OMPI_CC=cc
}

forms_one_job() {
    run in_each_slurm_case --timeout 30 --mca pml ob1 "$@" ./program describe
    local job=("1 cases passed on 3 ranks" "rank "{0..2}" of 3, 1 here, program 0")
    expect 0 "${job[@]}" "${job[@]}" "${job[@]}"
}

@test "Open MPI 4's programs form one job inside Slurm" {
    mpicc.openmpi "$SOURCE/tests/mpi/other_mpi.c" -o program
    forms_one_job
}

@test "Open MPI 5's programs form one job inside Slurm" {
    need_conda ompi5
    "$CONDA/ompi5/bin/mpicc" "$SOURCE/tests/mpi/other_mpi.c" "-Wl,-rpath,$CONDA/ompi5/lib" -o program
    forms_one_job
}

@test "MPICH 4's programs form one job inside Slurm" {
    mpicc.mpich "$SOURCE/tests/mpi/other_mpi.c" -o program
    forms_one_job
}

@test "MPICH 5's programs form one job inside Slurm" {
    need_conda mpich5
    "$MPICH5/bin/mpicc" "$SOURCE/tests/mpi/other_mpi.c" "-Wl,-rpath,$MPICH5/lib" -o program
    forms_one_job -x UCX_TLS=tcp,self
}

@test "Intel MPI's programs form one job inside Slurm" {
    need_conda impi
    local home=$CONDA/impi
    mpicc.mpich -c "$SOURCE/tests/mpi/other_mpi.c"
    cc other_mpi.o "$home/lib/libmpi.so.12" "-Wl,-rpath,$home/lib" -o program
    forms_one_job -x "I_MPI_ROOT=$home" -x "FI_PROVIDER_PATH=$home/lib" -x FI_PROVIDER=tcp
}
