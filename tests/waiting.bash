# How tests wait for an event, and the events that they often wait for.
# helpers.bash loads this file for the tests themselves, and bin/eventually for their ranks.

# eventually COMMAND... - repeats the command until it succeeds. Fails after 30 seconds.
eventually() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.02
    done
}

# has_lines COUNT PATTERN - at least that many lines of the file "log" match.
has_lines() {
    [[ $(grep -c "$2" log) -ge $1 ]]
}

# Standard input has data, or has ended. Nothing is read from it.
has_input() {
    read -rt 0
}

# state_of STAT_FILE - sets $state to the letter that `ps` shows, or to nothing if the task is gone.
state_of() {
    state=
    { read -r state <"$1"; } 2>/dev/null || true
    state=${state##*) } state=${state%% *}
}

# has_ended PID - the process has exited, though its parent may not know yet.
has_ended() {
    local state
    state_of "/proc/$1/stat"
    [[ -z $state || $state == Z ]]
}

# is_reaped PID - the process has exited, and its parent has taken its status.
is_reaped() {
    [[ $1 && ! -e /proc/$1 ]]
}

is_stopped() {
    local state
    state_of "/proc/$1/stat"
    [[ $state == T ]]
}

# are_asleep PID... - each thread waits for an event. One that only waits for a CPU does not count.
are_asleep() {
    local pid task state
    for pid; do
        for task in "/proc/$pid"/task/*; do
            state_of "$task/stat"
            [[ $state == S ]] || return 1
        done
    done
}
