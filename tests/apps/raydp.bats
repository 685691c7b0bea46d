#!/usr/bin/env bats
# RayDP's MPI jobs on a Ray of two nodes. Ray probes outside addresses, so it runs only in the lab.
# shellcheck disable=SC2154
load ../helpers
load python

RAY=$BUILD/raydp/bin

setup_file() {
    export RAY_USAGE_STATS_ENABLED=0 RAY_ADDRESS=10.77.0.1:6379 RAY_AUTH_MODE=token RAY_AUTH_TOKEN
    RAY_AUTH_TOKEN=$(od -An -N16 -tx1 /dev/urandom | tr -d " ")
    lab_up 2
    "$LAB" check >/dev/null || return 0
    venv_on_muster "$BUILD/raydp" "$APPS/raydp-requirements.txt"
    start_ray 1 --head --include-dashboard=false --disable-usage-stats
    start_ray 2 --address "$RAY_ADDRESS"
}

# This ends Ray too.
teardown_file() { lab_down; }

# start_ray NUMBER OPTION... - each host gets a /tmp/ray of its own, as a real one has.
start_ray() {
    mkdir -p /tmp/ray
    "$LAB" on "n$1" mount -t tmpfs tmpfs /tmp/ray
    timeout 180 "$LAB" on "n$1" "$RAY/ray" start --node-ip-address "10.77.0.$1" --num-cpus 2 \
        --object-store-memory 100000000 "${@:2}" 3>&-
}

# The hosts are never idle, since they run Ray.
job_is_gone() {
    local pid
    for pid in $("$LAB" pids n1) $("$LAB" pids n2); do
        ! grep -qs 'mpirun\|muster-agent\|mpi_worker' "/proc/$pid/cmdline" || return 1
    done
}

# job_runs FORM GREETING - Ray chooses which host comes first.
job_runs() {
    start_job timeout 180 "$LAB" on n1 "$RAY/python" "$APPS/raydp_job.py" "$1"
    until [[ -e results ]] || has_ended "$job"; do sleep 0.1; done # the job has its own time limit
    eventually job_is_gone
    run -1 has_ended "$job"
    touch looked
    finish_job
    [[ $status == 0 && $output != *'mpirun failed'* && $output != *'mpirun: '* ]]
    eventually no_marked_processes
    local first=10.77.0.1 second=10.77.0.2
    grep -qF "rank 0, 0 on $first" results || first=10.77.0.2 second=10.77.0.1
    run cat results
    expect 0 "rank "{"0, 0","1, 1"}" on $first: 6 from Muster, $2" \
        "rank "{"2, 0","3, 1"}" on $second: 6 from Muster, $2"
    for host in n1 n2; do
        run "$LAB" on $host ls -A /dev/shm
        expect 0
    done
}

@test "RayDP runs an allreduce with mpi_type openmpi" { job_runs openmpi None; }
@test "RayDP runs an allreduce with mpi_type mpich" { job_runs mpich None; }
@test "RayDP runs an allreduce with mpi_type intel_mpi" { job_runs intel_mpi None; }
@test "RayDP runs an allreduce with a custom command and variable" { job_runs custom hello; }
