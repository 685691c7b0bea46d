#!/usr/bin/env bats
# The ways in which Slurm ends a job that take too long for `make check`.
# shellcheck disable=SC2016,SC2154
load ../helpers
load ../slurm

setup_file() { slurm_up 2; }
teardown_file() { slurm_down; }

@test "at the time limit the ranks can save their work, and mpirun names the limit" {
    need_slurm
    start_in sbatch sh -c 'trap "sleep 1; echo saved; exit" TERM; echo ready; sleep 600 & wait'
    slurm_run scontrol update "JobId=$id" EndTime=now+2
    eventually test -s status || eventually test -s status || true # Slurm checks every 30 s
    finish_in
    [[ $output == *"mpirun: Slurm ended the job: TIME LIMIT"*saved*saved ]]
}

@test "a node that Slurm takes down ends the job, and mpirun says so" {
    need_slurm
    start_in salloc sh -c 'echo ready; exec sleep 600'
    slurm_run scontrol update NodeName=n2 State=down Reason=test
    finish_in
    expect 143 "mpirun: Slurm ended the job: NODE FAILURE" "mpirun: * SIGTERM"
}
