# Jobs on many hosts, which are all the lab's head node, and what they cost mpirun itself.
# shellcheck disable=SC2154,SC2034

build_keys() {
    export PUTTER=$BATS_FILE_TMPDIR/keys
    cc "$SOURCE/bench/keys.c" -o "$PUTTER"
}

# on_many HOSTS SLOTS ARGUMENT... - runs mpirun, which must succeed. Sets $memory, in KiB, and $bytes,
# and leaves the job's own lines in $output.
on_many() {
    run -0 limited "$LAB" run python3 -B "$SOURCE/bench/head_cost.py" "$1" "$2" "$STAGE/bin/mpirun" "${@:3}"
    memory=$(sed -n 's/^measured memory //p' <<<"$output")
    bytes=$(sed -n 's/^measured bytes //p' <<<"$output")
    output=$(sed '/^measured /d' <<<"$output")
    echo "$1 hosts: $memory KiB of memory, $bytes bytes"
    ((memory > 0 && bytes > 0))
}

# grows_linearly FEW MANY SLOTS ARGUMENT... - mpirun's cost for each host rises by at most a fifth.
grows_linearly() {
    on_many "$1" "${@:3}"
    local few_memory=$memory few_bytes=$bytes
    on_many "${@:2}"
    ((10 * $1 * memory <= 12 * $2 * few_memory && 10 * $1 * bytes <= 12 * $2 * few_bytes))
}

# fetches_without_stalling OPTION... - each case of tests/mpi/addresses.c passes with those options.
fetches_without_stalling() {
    local name
    for name in other_messages_move_meanwhile a_sleeping_thread_sends_for_another \
        a_burst_arrives_while_its_sender_is_unknown; do
        rm -f sent received stopped
        # shellcheck disable=SC2016
        run limited "$LAB" run sh -c 'HEAD=$$ exec "$@"' sh "$STAGE/bin/mpirun" -x HEAD -H n1,n2,n3,n4 \
            --mca fence_data_limit 0 "$@" "$PROGRAMS/addresses" $name
        expect 0 "1 cases passed on 4 ranks"
    done
}
