#!/usr/bin/env bats
# The library's side of dynamic processes: jobs that meet, work together and part.
# shellcheck disable=SC2154,SC2030,SC2031
load helpers

DYNAMIC=$PROGRAMS/dynamic
TCP=(--mca btl 'self,tcp')

setup_file() { lab_up 2; }
teardown_file() { lab_down; }

# meet CASE 'SERVER COMMAND' 'CLIENT COMMAND' [OPTION...] - runs two jobs, which both get the options.
# It leaves the client's status in $client, and the server's in $status and $output.
# shellcheck disable=SC2086
meet() {
    rm -f port data
    start_named server $2 "${@:4}" "$DYNAMIC" "$1" server
    run $3 "${@:4}" "$DYNAMIC" "$1" client
    client=$status
    echo "$output"
    finish_named server
    echo "$output"
}

both_pass() {
    meet "$@"
    [[ $client == 0 ]] && expect 0 ''
}

@test "two mpiruns on a host work together, through shared memory unless btl forbids it" {
    SHARES_MEMORY=1 both_pass everything 'mpirun -n 2' 'mpirun -n 3'
    SHARES_MEMORY=0 both_pass everything 'mpirun -n 2' 'mpirun -n 2' "${TCP[@]}"
    SHARES_MEMORY=0 both_pass everything 'mpirun -n 2' "mpirun -n 1 ${TCP[*]}"
}

@test "MPI_Comm_disconnect completes the requests that were freed" {
    both_pass disconnect_completes_freed_requests limited limited
    both_pass disconnect_completes_freed_requests 'mpirun -n 1' 'mpirun -n 1' "${TCP[@]}"
}

@test "two programs with no launcher meet by a port, and by a socket" {
    SHARES_MEMORY=1 both_pass everything limited limited
    both_pass join limited limited
}

@test "jobs on different hosts work together, however their launchers number those" {
    export HOSTS=2
    SHARES_MEMORY=0 both_pass everything 'lab_mpirun -H n1:2' 'lab_mpirun -H n2:2'
    both_pass everything 'lab_mpirun -H n1:2,n2' 'lab_mpirun -H n2:2,n1'
}

@test "MPI_Intercomm_create passes on the addresses of jobs that have never met" {
    export HOSTS=2
    start_named third lab_mpirun -H n2:2 "$DYNAMIC" strangers_are_introduced third
    both_pass strangers_are_introduced 'lab_mpirun -H n1:2' 'lab_mpirun -H n1'
    finish_named third
    expect 0 ''
}

@test "jobs connect and part again and again, and leak nothing" {
    both_pass nothing_leaks 'mpirun -n 2' 'mpirun -n 2'
    both_pass nothing_leaks 'mpirun -n 2' 'mpirun -n 2' "${TCP[@]}"
}

@test "MPI_Finalize waits for every connected process" {
    both_pass finalize_waits 'mpirun -n 2' 'mpirun -n 3'
}

@test "a wait does not spin if the jobs together outnumber the CPUs" {
    local pinned
    pinned="limited taskset -c $(any_cpu) $STAGE/bin/mpirun -n 1"
    both_pass server_sleeps "$pinned" "$pinned" --mca spin_us 60000000
}

# in_folder NAME COMMAND... - runs a case that mostly waits, beside others.
in_folder() {
    (mkdir "$1" && cd "$1" && "${@:2}") 3>&- &
    waiting+=($!)
}

# server_fails CASE WHY OPTION...
server_fails() {
    meet "$1" 'mpirun -n 1' 'mpirun -n 1' --grace 0 "${@:3}"
    expect 16 "muster: rank 0: cannot reach rank 0 of another job: $2" 'mpirun: rank 0 *'
}

server_passes() {
    meet "$1" 'mpirun -n 1' 'mpirun -n 1' --grace 0 "${@:2}"
    expect 0 ''
}

wait_is_described() {
    meet both_wait 'mpirun -n 1 --timeout 2' 'mpirun -n 1 --timeout 3'
    [[ $output == *'MPI_Recv to receive from rank 0 of another job, tag 7'* ]]
}

@test "a wait fails if a connected job dies or finalizes, and a disconnected one may die" {
    local waiting=() id
    in_folder 1 server_fails client_dies '*'
    in_folder 2 server_fails client_dies '*' "${TCP[@]}"
    in_folder 3 server_fails client_finalizes 'it has finalized*MPI_Recv*tag 7*'
    in_folder 4 server_passes disconnected_client_dies
    in_folder 5 server_passes disconnected_client_dies "${TCP[@]}"
    in_folder 6 wait_is_described
    for id in "${waiting[@]}"; do wait "$id"; done
}

@test "settings that leave no way between two jobs are refused by both" {
    meet everything 'lab_mpirun -H n1' 'lab_mpirun -H n2 --mca btl self,vader'
    [[ $client == 16 && $status == 16 ]]
    [[ $output == *'MPI_Comm_accept: the settings pml and btl of the other job leave no way'* ]]
}

@test "a bad or closed port and a timeout are errors at every rank" {
    run mpirun -n 3 "$DYNAMIC" bad_ports
    expect 0 ''
}

@test "an accept goes on while another thread sleeps in MPI" {
    run mpirun -n 2 "$DYNAMIC" accept_beside_a_thread
    expect 0 ''
}

@test "strangers, a wrong secret and a client that gave up neither get in nor hold up a client" {
    start_named server lab_mpirun -H n1 "$DYNAMIC" only_the_secret_gets_in server
    eventually test -e port
    start_named stranger limited "$LAB" run python3 "$SOURCE/tests/stranger.py" \
        "$(cut -d/ -f5 port)" "$(cut -d/ -f4 port)"
    eventually grep -q ready stranger.log
    run lab_mpirun -H n2 "$DYNAMIC" only_the_secret_gets_in client
    touch leave
    expect 0 ''
    finish_named stranger
    finish_named server
    expect 0 ''
}

@test "spawned jobs work with their parents, with mpirun and without" {
    for launcher in 'mpirun -n 2 --oversubscribe' limited; do
        for case in everything finalize_waits; do
            rm -f data finalizing
            # shellcheck disable=SC2086
            SHARES_MEMORY=1 run $launcher "$DYNAMIC" "$case"
            expect 0 ''
        done
        # shellcheck disable=SC2086
        run $launcher "$DYNAMIC" spawn_arguments
        expect 0 'mpirun: cannot spawn*./missing*'
    done
}

@test "spawns in a row leak nothing" {
    run mpirun -n 1 --oversubscribe "$DYNAMIC" nothing_leaks
    expect 0 ''
}

@test "a spawned job finds a name that its parent has published" {
    run mpirun -n 1 --oversubscribe "$DYNAMIC" names
    expect 0 ''
    run limited "$DYNAMIC" names
    expect 0 ''
}
