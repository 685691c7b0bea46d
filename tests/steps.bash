# Runs jobs of tests/mpi/steps on lab hosts. Each job has a name, so several can run at once.
# shellcheck disable=SC2154,SC2034

# begin NAME HOST,HOST 'STEPS OF RANK 0' 'STEPS OF RANK 1' [VARIABLE=VALUE...]
# Returns once both ranks have reached the step "ready". The variables are for the ranks alone.
begin() {
    local name=$1 hosts=$2 rank=(env "${@:5}" "$PROGRAMS/steps")
    # shellcheck disable=SC2086
    start_named "$name" lab_mpirun --mca grace 1 -H "$hosts" -np 1 "${rank[@]}" $3 : -np 1 "${rank[@]}" $4
    eventually are_ready "$name"
}

are_ready() {
    [[ $(grep -c "is ready" "$1.log") == 2 ]]
}

# pid_of NAME RANK
pid_of() {
    grep -oP "^rank $2 is ready as \K\d+" "$1.log"
}

# finish NAME - like finish_named, but leaves out the lines of the step "ready".
finish() {
    finish_named "$1"
    output=$(sed '/is ready/d' "$1.log")
}

# expect_done NAME... - each of those jobs succeeds.
expect_done() {
    local name
    for name; do
        finish "$name"
        expect 0 "done" || return
    done
}

# ports_of HOST PID - prints the TCP ports at which that process listens.
ports_of() {
    "$LAB" on "$1" ss -Hltnp | awk -v pid="pid=$2," 'index($0, pid) { sub(/.*:/, "", $4); print $4 }'
}

# has_socket HOST FILTER... - some TCP socket there matches that filter of `ss`.
has_socket() {
    [[ -n $("$LAB" on "$1" ss -Htn "${@:2}") ]]
}
