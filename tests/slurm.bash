# Slurm's variables, and the lab for the tests that need a real Slurm. Load it after helpers.
# shellcheck disable=SC2154,SC2034
SLURM_LAB=$SOURCE/tests/lab/slurm-lab

# allocate NODES TASKS_PER_NODE CPUS_PER_NODE [NTASKS] - sets the variables as salloc does.
allocate() {
    export SLURM_JOB_ID=7 SLURM_JOB_NODELIST=$1 SLURM_TASKS_PER_NODE=$2 SLURM_JOB_CPUS_PER_NODE=$3
    unset SLURM_NTASKS
    [[ -z ${4:-} ]] || export SLURM_NTASKS=$4
}

# slurm_up NODES and slurm_down are for a file's setup_file and teardown_file. They leave SSH_LAB
# unset, so that on a machine without Slurm only the tests that call need_slurm are skipped.
slurm_up() {
    export NAME_OF_SLURM_LAB=muster-slurm-$$
    if "$SLURM_LAB" check >/dev/null; then SSH_LAB=$NAME_OF_SLURM_LAB "$SLURM_LAB" up "$1" 3>&-; fi
}

slurm_down() {
    if "$SLURM_LAB" check >/dev/null; then SSH_LAB=$NAME_OF_SLURM_LAB "$SLURM_LAB" down; fi
}

# A test calls this first. The SSH lab's helpers then work on the same hosts.
need_slurm() {
    local why
    why=$("$SLURM_LAB" check) || lacks slurm "$why"
    export SSH_LAB=$NAME_OF_SLURM_LAB
}

# Runs a command, such as salloc, on the head node.
slurm_run() {
    limited "$SLURM_LAB" run "$@"
}

# expect_as_srun COMMAND... - in the job that salloc or `sbatch --wait` starts with these options,
# a bare mpirun puts each rank where a bare srun does.
expect_as_srun() {
    # shellcheck disable=SC2016
    printf '%s\n' '#!/bin/sh' '[ "${SLURM_PROCID:-0}" = 0 ] || exit 0' \
        'srun --overlap sh -c "echo \$SLURM_PROCID \$(hostname)" | sort -n >theirs' \
        'mpirun sh -c "echo \$PMI_RANK \$(hostname)" 2>&1 | sort -n >ours' >compare
    chmod +x compare
    rm -f theirs ours
    slurm_run "$@" ./compare
    [[ -s theirs ]]
    diff theirs ours
}

# A job that is submitted while the last one is still completing would wait for 3 s.
in_salloc() {
    eventually queue_is_empty
    slurm_run salloc --quiet "$@"
}

# start_in SUBMITTER OPTION... - starts mpirun on two nodes, in salloc or sbatch, and sets $id.
# It waits until each of two ranks has said "ready".
start_in() {
    printf '#!/bin/bash\ntrap : TERM HUP\n%s\necho $? >status\n' "$(printf '%q ' mpirun "${@:2}")" >script
    chmod +x script
    rm -f status
    eventually queue_is_empty
    if [[ $1 == salloc ]]; then
        start_job "$LAB" run salloc --quiet -N2 ./script
    else
        : >log
        slurm_run sbatch --quiet -N2 -o log script
    fi
    eventually has_lines 2 ready
    id=$(slurm_run squeue -h -t running -o %i)
}

# Waits for that mpirun to end, and sets $status and $output.
finish_in() {
    eventually test -s status
    status=$(<status) output=$(grep -v '^ready\|^salloc\|^slurmstepd' log | LC_ALL=C sort)
}

queue_is_empty() {
    [[ -z $(slurm_run squeue -h) ]]
}
