#!/usr/bin/env bats
# In jobs of many shapes, a bare mpirun puts each rank where a real srun does.
load ../helpers
load ../slurm

setup_file() { SLURM_LAB_CPUS=4 slurm_up 3; }
teardown_file() { slurm_down; }

SHAPES=("-n 1" "-N 1 -n 2" "-n 7" "-N 2" "-N 2 -c 2" "-N 3 -n 4" "-N 3 -n 8" "-n 3 -c 2" "-n 2 -c 3"
    "-N 2 --ntasks-per-node 3" "-n 4 --ntasks-per-node 3" "-N 2 --exclusive" "-N 2 -c 2 --exclusive"
    "-N 2 -n 5 --exclusive" "-N 2 -n 11 --overcommit" "-N 3 -n 7 -m cyclic" "-n 6 -m cyclic:block"
    "-N 2 -n 7 -m plane=2" "-w n1,n3 -n 3")

expect_all_as_srun() {
    need_slurm
    for shape in "${SHAPES[@]}"; do
        echo "$* $shape"
        # shellcheck disable=SC2086
        expect_as_srun "$@" $shape
    done
}

@test "salloc" { expect_all_as_srun salloc -Q; }
@test "sbatch" { expect_all_as_srun sbatch -Q --wait -o /dev/null; }

@test "a shell that srun has started" {
    need_slurm
    expect_as_srun srun -N 2 -n 5
    expect_as_srun srun -N 2 --ntasks-per-node 2
    expect_as_srun srun -n 1 -c 4
    expect_as_srun salloc -Q -N 3 -n 9 srun -N 2 -n 4
}

@test "a heterogeneous job is refused" {
    need_slurm
    run slurm_run salloc -Q -n 2 : -n 1 mpirun true
    expect 2 "mpirun: a heterogeneous Slurm job is not supported; *"
}
