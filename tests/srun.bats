#!/usr/bin/env bats
# Muster's programs directly under srun, and the Slurm variables that mpirun's ranks see.
# shellcheck disable=SC2016,SC2154
load helpers
load slurm
load srun

setup_file() { slurm_up 3; }
teardown_file() { slurm_down; }

setup() {
    need_slurm
    cd "$BATS_TEST_TMPDIR" || return
}

no_watchdogs() {
    local pid
    for pid in $(for host in n{1..3}; do "$LAB" pids "$host"; done); do
        ! grep -qs muster-watchdog "/proc/$pid/cmdline" || return 1
    done
}

# libpmix leaks a few bytes of its own in PMIx_Init.
# bats test_tags=unsanitized
@test "programs form one job under srun with PMI-2 and with PMIx, and refuse to run with neither" {
    for mpi in pmi2 pmix; do
        run slurm_run srun --mpi=$mpi -N 3 -n 5 "$EXAMPLES/reduce_sum"
        expect 0 "5 ranks say * = 500000500000"
    done
    eventually no_watchdogs
    run slurm_run srun -n 4 "$EXAMPLES/hello_mpi"
    [[ $status == 16 && $output == *"give srun --mpi=pmix or --mpi=pmi2"* && $output != *Hello* ]]
}

@test "a rank that dies under srun --mpi=pmi2 ends the step, even if it is alone on its node" {
    for job in "-N1 -n2 die_with_child" "-N3 -n3 leave"; do
        read -r nodes tasks case <<<"$job"
        LIMIT=9 run slurm_run srun --mpi=pmi2 "$nodes" "$tasks" "$PROGRAMS/scenario" "$case"
        [[ $status == 137 && $output == *CANCELLED* ]]
    done
    eventually no_watchdogs
    eventually no_marked_processes
}

@test "ranks see their Slurm job and their own node, and no task, however their agents start" {
    cat >show <<'SCRIPT'
#!/bin/sh
"$1" >>sums
echo $(hostname) $SLURM_JOB_NODELIST $SLURM_NNODES $SLURM_CPUS_PER_TASK ${SLURM_JOB_ID:+job} \
    ${SLURMD_NODENAME:-outside} $(env | grep -E '^SLURM_(PROCID|LOCALID|NODEID|GTIDS|NTASKS|NPROCS|TASK|STEP|CPU_BIND)')
SCRIPT
    chmod +x show
    run in_each_slurm_case ./show "$EXAMPLES/reduce_sum"
    local job="n\[1-3\] 3 2 job"
    expect 0 "n1 $job n1" "n2 $job n2" "n3 $job n3" "n1 $job n1" "n2 $job outside" "n3 $job outside" \
        "n1 $job n1" "n2 $job n2" "n3 $job n3"
    [[ $(grep -c '^3 ranks say' sums) == 3 ]]
}
