#!/usr/bin/env bats
# --show-ranks: which output reaches the console, and the last lines of a hidden rank that fails.
# shellcheck disable=SC2016,SC2154
load helpers

SPEAK='echo out $PMI_RANK; echo err $PMI_RANK >&2'
HIDDEN="mpirun: the last lines of rank 1, which --show-ranks has hidden:"
FAILED="mpirun: rank 1 on localhost exited with status 3"

# failing SCRIPT OPTION... - runs three ranks, of which rank 1 runs the script and then fails.
failing() {
    run mpirun -n 3 "${@:2}" sh -c '[ $PMI_RANK = 1 ] || exec sleep 60; '"$1; exit 3"
}

@test "the console shows only the listed ranks, and files get all" {
    run mpirun -n 5 --show-ranks 0,3-9 --output-filename copies sh -c "$SPEAK"
    expect_sorted 0 err\ {0,3,4} out\ {0,3,4}
    [[ $(cat copies/1/rank.1/std{out,err}) == $'out 1\nerr 1' ]]
    MUSTER_SHOW_RANKS=1 run mpirun -n 3 -outfile-pattern all sh -c "$SPEAK"
    expect 0 "err 1"
    [[ $(sort all) == $'out 0\nout 1\nout 2' ]]
}

@test "a hidden rank that fails first has its last lines of stderr shown, and a shown one only once" {
    failing 'echo out; seq 100000 >&2; printf end >&2' --show-ranks 0
    expect 3 "$HIDDEN" {99982..100000} end "$FAILED"
    failing 'seq -s, 3000 >&2; echo bye >&2' --show-ranks 0
    expect 3 "$HIDDEN" "...*,2999,3000" bye "$FAILED"
    failing "$SPEAK" --show-ranks 0 --merge-stderr-to-stdout -l
    expect 3 "$HIDDEN" '\[1] out 1' '\[1] err 1' "$FAILED"
    failing 'echo err >&2' --show-ranks 1
    expect 3 err "$FAILED"
    failing 'echo out' --show-ranks 0
    expect 3 "$FAILED"
}

@test "only the end of a very long line is kept" {
    failing 'printf %0999999d 7 >&2' --show-ranks 0
    expect 3 "$HIDDEN" "...$(printf %04096d 7)" "$FAILED"
}

@test "each attempt's failure has its own last lines" {
    failing 'echo try $MUSTER_RESTART_COUNT >&2' --show-ranks 0 --max-restarts 1
    expect 3 "$HIDDEN" "try 0" "$FAILED; restart 1 of 1" "$HIDDEN" "try 1" "$FAILED"
}

@test "the list applies to spawned jobs, whose failed rank has its last lines shown" {
    printf '#!/bin/sh\n"%s" where a\n[ $PMI_RANK = 0 ] || { echo oops >&2; exit 3; }\n' "$PROGRAMS/spawner" >child
    chmod +x child
    run mpirun -n 1 --oversubscribe --show-ranks 0 "$PROGRAMS/spawner" run 2 ./child
    expect 3 "a 0 on *" "mpirun: spawned job 2: the last lines of rank 1, which --show-ranks has hidden:" oops \
        "mpirun: spawned job 2: rank 1 on localhost exited with status 3"
}

@test "a bad list, or one with no rank of the job, is refused" {
    for list in "" x "1," ,1 3-1 -1 1- 1-2-3 "1 2" 99999999999; do
        run mpirun -n 2 --show-ranks "$list" true
        expect 2 "mpirun: --show-ranks *"
    done
    run mpirun -n 2 --show-ranks 2-5 true
    expect 2 "mpirun: --show-ranks 2-5 names no rank of the job, whose last is 1"
}
