# Runs examples/checkpoint.c through restarts, and checks its result. Load it after helpers.
# shellcheck disable=SC2016,SC2154

# Writes ./rank. Its first attempt never ends, so a test can interrupt it at leisure, and a later
# one stops 50 steps after the checkpoint. Each rank notes its attempt, host and agent.
write_rank() {
    cat >rank <<END
#!/bin/sh
echo \$PPID >agent.\$(hostname)
echo \$MUSTER_RESTART_COUNT \$(hostname) >>started
steps=1000000000
[ \$MUSTER_RESTART_COUNT -lt \${LAST_ATTEMPT:-1} ] || steps=\$((\$(cut -d' ' -f1 state) + 50))
exec ${CHECKPOINT:-$EXAMPLES/checkpoint} state \$steps
END
    chmod +x rank
}

# start_checkpointing OPTION... - starts the job in the lab, and waits until it is computing.
start_checkpointing() {
    write_rank
    start_job "$LAB" run "$STAGE/bin/mpirun" --max-restarts 3 "$@" ./rank
    eventually has_lines 1 'start at step 0'
}

# hosts_of ATTEMPT - prints the host of each of its ranks.
hosts_of() {
    sed -n "s/^$1 //p" started | sort | xargs
}

# The job's last line is that of a single rank that nothing has interrupted.
has_uninterrupted_result() {
    local result=${output##*$'\n'} words
    read -ra words <<<"$result"
    [[ $(mpirun -n 1 "$EXAMPLES/checkpoint" other-state "${words[3]}" | tail -1) == "$result" ]]
}
