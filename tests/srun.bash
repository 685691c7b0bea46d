# Runs one job in each of the ways in which an agent can stand to a Slurm job.

# in_each_slurm_case MPIRUN_ARGUMENT... - prints the sorted output of three jobs on n1, n2 and n3.
# In the first, mpirun is in a batch script, and the agents are tasks of a step. In the second
# the others are reached by ssh. In the third, mpirun is itself a task of a step.
in_each_slurm_case() {
    cat >./batch <<'SCRIPT'
#!/bin/bash
set -eo pipefail
trap 'echo $? >ended' EXIT
mpirun -H n1,n2,n3 "$@" | sort
mpirun -H n1,n2,n3 --launcher ssh "$@" | sort
srun --overlap --mpi=pmi2 -N1 -n1 -c2 -w n1 mpirun -H n1,n2,n3 -genvnone "$@" | sort
SCRIPT
    chmod +x batch
    # sbatch --wait would poll only every few seconds.
    mkfifo ended
    slurm_run sbatch --quiet --output=batch.log -N 3 -n 3 -c 2 ./batch "$@" || return
    local status
    status=$(limited cat ended) || status=$?
    eventually no_marked_processes
    cat batch.log
    return "$status"
}
