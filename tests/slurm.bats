#!/usr/bin/env bats
# Starting agents with srun, on a real Slurm, and what happens when Slurm acts on the job.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers
load slurm

setup_file() { SLURM_LAB_CPUS=4 slurm_up 3; }
teardown_file() { slurm_down; }

setup() {
    need_slurm
    cd "$BATS_TEST_TMPDIR" || return
    # An ssh that fails, and an srun that notes each call.
    mkdir bin
    ln -s /bin/false bin/ssh
    printf '#!/bin/sh\necho "$*" >>%s/sruns\nexec %s "$@"\n' "$PWD" "$(command -v srun)" >bin/srun
    chmod +x bin/srun
    PATH=$PWD/bin:$PATH
}

@test "one srun starts all the agents inside the job, and its command has nothing of the job's" {
    PLAIN=plain-value run in_salloc -N3 -n5 mpirun sh -c 'cat; echo $SLURMD_NODENAME $(hostname) $PLAIN' <<<in
    expect_sorted 0 in "n1 n1 plain-value"{,,} "n2 n2 plain-value" "n3 n3 plain-value"
    [[ $(wc -l <sruns) == 1 ]]
    run -1 grep -i -e plain -e hostname sruns
    sed -i 's/^exec \(.*\)/\1; echo $? >srun-status/' bin/srun
    run in_salloc -N3 -n6 mpirun -H n3,n1 -n 2 hostname
    expect_sorted 0 n1 n3
    [[ $(<srun-status) == 0 ]] # and so Slurm records the step as completed
    run in_salloc -N3 -n5 mpirun "$PROGRAMS/scenario" die
    expect 137 "mpirun: rank 4 on n3 was killed by SIGKILL"
    eventually queue_is_empty
}

@test "credentials stay on mpirun's own node, and the failure of a job names them" {
    eventually queue_is_empty
    HF_TOKEN=hunter2 APPTAINER_DOCKER_PASSWORD=hunter2 slurm_run sbatch --quiet --wait -N2 -o log --wrap \
        "mpirun sh -c 'echo \$(hostname) \$HF_TOKEN \$APPTAINER_DOCKER_PASSWORD'; mpirun -H n2 false; true"
    status=0 output=$(<log)
    expect_sorted 0 "mpirun: not sent to other hosts*HF_TOKEN*" "mpirun: rank 0 on n2 exited with status 1" \
        "n1 hunter2 hunter2" n2
}

@test "an agent gets all the CPUs and GPUs that the job has on its node, however they were asked for" {
    local show=(sh -c 'echo $(hostname) $SLURM_CPUS_ON_NODE $CUDA_VISIBLE_DEVICES')
    run in_salloc -N2 -n4 -c2 --gpus=4 env SLURM_STDOUTMODE=none SLURM_EXPORT_ENV=NONE mpirun -N 1 "${show[@]}"
    expect_sorted 0 n{1,2}" 4 0,1"
    run in_salloc -N2 -n3 -c2 --gpus=3 mpirun -N 1 "${show[@]}"
    expect_sorted 0 "n1 4 0,1" "n2 2 0"
    run in_salloc -N2 -n4 -c2 --gpus=4 mpirun -H n2 -n 1 "${show[@]}"
    expect 0 "n2 4 0,1"
    run in_salloc -N2 -n3 -c2 --gpus-per-task=1 mpirun "${show[@]}"
    expect_sorted 0 "n1 4 0" "n1 4 1" "n2 2 0"
}

@test "if scontrol cannot count the job's GPUs no agent starts, and a dry run does not ask it" {
    printf '#!/bin/sh\ntouch %s/asked\nexec %s show job 99999\n' "$PWD" "$(command -v scontrol)" >bin/scontrol
    chmod +x bin/scontrol
    run in_salloc -N2 -n2 --gpus=2 sh -c 'mpirun --dry-run true >map && ! test -e asked && mpirun true'
    expect 126 "mpirun: scontrol cannot count the job's GPUs: *Invalid job id specified"
    [[ ! -e sruns ]]
}

@test "a node that lacks the agent, or cannot connect back, gets an srun of its own" {
    "$LAB" run cp "$STAGE/bin/mpirun" /dev/shm # which only the head can see
    "$LAB" on n1 cp "$STAGE/bin/mpirun" /dev/shm
    run in_salloc -N2 env PATH="$PWD/bin:/usr/bin" /dev/shm/mpirun hostname
    expect_sorted 0 n1 n2
    [[ $(wc -l <sruns) == 2 ]]
    head -c 1000000 /dev/urandom >in
    in_salloc -N1 mpirun --mca oob_tcp_if_include lo cat <in >out
    cmp in out
}

@test "a launch agent wraps each agent, and srun's refusal is given in its own words" {
    printf '#!/bin/sh\nINSIDE=yes exec "$@"\n' >wrap
    chmod +x wrap
    run in_salloc -N2 mpirun --mca orte_launch_agent "$PWD/wrap orted" sh -c 'echo $INSIDE'
    expect 0 yes yes
    run in_salloc -N2 mpirun --mca plm_slurm_args --bad true
    expect 125 "mpirun: cannot reach n1: *srun: unrecognized option '--bad'"
    run in_salloc -N2 mpirun --mca plm_slurm_args --gres=absent:1 true
    expect 125 "mpirun: cannot reach n1: srun: error: *nvalid generic resource*"
}

@test "scancel gives each rank SIGTERM once, and mpirun says what happened" {
    local submitter
    for submitter in salloc sbatch; do
        start_in $submitter python3 -c 'import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1])
os.write(1, b"ready\n")
signal.sigwait([signal.SIGUSR1]); os.write(1, b"warned\n")
signal.sigwait([signal.SIGTERM]); os.write(1, b"saved\n")
sys.exit(4 if signal.sigtimedwait([signal.SIGTERM, signal.SIGUSR1], 0.3) else 3)'
        slurm_run scancel --signal=USR1 "$id"
        eventually has_lines 2 warned
        slurm_run scancel "$id"
        finish_in
        expect 3 "mpirun: rank ? on n? exited with status 3" "mpirun: the job was cancelled in Slurm" \
            saved saved warned warned
    done
}

@test "SIGTERM to one node's agent, from anyone but Slurm, is a preemption" {
    start_in salloc sh -c 'echo $PPID >agent.$PMI_RANK; trap "echo saved; exit" TERM; echo ready; sleep 600 & wait'
    kill -TERM "$(<agent.1)"
    finish_in
    expect 125 "mpirun: n2 was preempted: its agent got SIGTERM" saved saved
}

@test "the ranks of a batch job on one node get Slurm's signals, and outlive the script to save" {
    eventually queue_is_empty
    : >log
    cat >rank <<'RANK'
trap 'echo warned' USR1
trap 'eventually test -e go; echo saved >>saved; exit' TERM
echo ready $$
while :; do sleep 0.1 & wait; done
RANK
    id=$(slurm_run sbatch --parsable -N1 -n2 -o log --wrap 'sh -c "echo \$\$ >pid; exec mpirun bash rank"; true')
    eventually has_lines 2 ready
    slurm_run scancel --signal=USR1 "$id"
    eventually has_lines 2 warned
    # Where Slurm tracks processes by cgroup, it kills all of the batch step's once the script has died.
    mapfile -t doomed < <(pgrep -P "$(<pid)" | xargs -I{} sh -c 'pgrep -P {}; echo {}'; cat pid)
    kill -STOP "${doomed[@]}"
    slurm_run scancel "$id"
    kill -KILL "${doomed[@]}" || true
    sleep 1 # longer than an agent waits for Slurm's signal
    touch go
    eventually no_marked_processes
    [[ $(xargs <saved) == "saved saved" ]]
}

# bats test_tags=unsanitized
@test "a job that Slurm suspends for longer than the host timeout goes on afterwards" {
    start_in salloc --host-timeout 1 sh -c 'echo ready $$; eventually test -e go; echo finished'
    slurm_run scontrol suspend "$id"
    local agent
    agent=$(ps -o ppid= -p "$(grep -om1 '[0-9]*$' log)")
    eventually is_stopped "${agent// }"
    sleep 1.5
    slurm_run scontrol resume "$id"
    touch go
    finish_in
    expect 0 finished finished
}

@test "nothing outlives a killed mpirun" {
    start_in salloc sh -c 'sleep 600 & echo ready; wait'
    kill -KILL "$(pgrep -P "$(pgrep -P "$job" -x script)")"
    finish_in
    eventually no_marked_processes
}

# bats test_tags=unsanitized
@test "a node that goes silent ends the job, and is named" {
    start_in salloc --host-timeout 1 sh -c 'echo ready; sleep 600'
    "$LAB" cut n2
    eventually test -s status
    "$LAB" mend n2
    status=$(<status) output=$(grep ^mpirun log)
    expect 125 "mpirun: lost n2: nothing was heard from it for 1 s"
    eventually no_marked_processes
}
