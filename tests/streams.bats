#!/usr/bin/env bats
# The ranks' standard input, output and error.
# shellcheck disable=SC2016,SC2154
load helpers

@test "stdout and stderr stay separate" {
    mpirun -np 2 sh -c 'echo out; echo err >&2' >out 2>err
    [[ $(<out) == $'out\nout' && $(<err) == $'err\nerr' ]]
}

@test "lines written in pieces do not mix" {
    # A PMI barrier makes every rank write one piece before any rank writes the next.
    run mpirun -np 3 bash -c 'barrier() { echo cmd=barrier_in >&$PMI_FD; read -ru $PMI_FD; }
        barrier; printf "$PMI_RANK starts"; barrier; printf " and"; barrier; echo " ends"'
    expect_sorted 0 "0 starts and ends" "1 starts and ends" "2 starts and ends"
}

@test "long lines from many ranks stay whole, even for a slow reader" {
    # The reader stalls for more than twice the second after which mpirun breaks an unfinished line.
    mpirun -np 4 sh -c 'line=$(head -c 100000 /dev/zero | tr "\0" $PMI_RANK)
        for i in $(seq 20); do echo $line; echo $line >&2; done' 2>&1 |
        { eventually has_input && sleep 2.3 && cat; } >out
    run awk '{ seen[$0]++ } END { for (line in seen) print length(line), seen[line] }' out
    expect 0 "100000 40" "100000 40" "100000 40" "100000 40"
}

@test "many ranks' very long lines stay whole" {
    mpirun -np 16 sh -c 'head -c 1000000 /dev/zero | tr "\0" $(printf %x $PMI_RANK) >$PMI_RANK
        echo >>$PMI_RANK; for i in 1 2 3 4; do cat $PMI_RANK; done' | tr -s 0-9a-f | sort | uniq -c >out
    [[ $(grep -cx ' *4 [0-9a-f]' out) == 16 && $(wc -l <out) == 16 ]]
}

@test "an unfinished line is shown at once, and does not hold others back for ever" {
    start_job "$STAGE/bin/mpirun" -np 2 sh -c 'if [ $PMI_RANK = 0 ]; then printf prompt; exec sleep 600; fi
        eventually has_lines 1 prompt && echo other && eventually has_lines 1 other && exit 3'
    finish_job
    expect 3 prompt other "mpirun: rank 1 *"
}

@test "a C program's lines appear as it prints them" {
    start_job "$STAGE/bin/mpirun" -np 1 "$PROGRAMS/scenario" hang
    eventually has_lines 1 ready
    kill "$job"
    finish_job
}

@test "stdin goes to rank 0 alone, and binary data passes intact" {
    head -c 5000000 /dev/urandom >in
    mpirun -np 3 cat <in >out
    cmp in out
    # shellcheck disable=SC2002
    cat in | mpirun -np 3 sh -c 'cat >$PMI_RANK'
    cmp in 0 && [[ ! -s 1 && ! -s 2 ]]
}

@test "a job need not read its stdin, or have one" {
    run mpirun -np 1 head -c 3 < <(yes)
    expect 0 y y
    mpirun -np 1 sh -c 'cat; echo end' <&- >out
    [[ $(<out) == end ]]
}

@test "a reader that stops ends the job" {
    mpirun -np 2 yes 2>err | head -n 1 >out
    [[ ${PIPESTATUS[0]} == 141 && $(<out) == y && ! -s err ]]
}

@test "a full disk is an error" {
    full() { mpirun -np 1 echo lost >/dev/full; }
    run full
    expect 1 "mpirun: cannot write the job's output: No space left on device"
}

@test "a blocked reader holds the ranks back, and does not stop a signal from ending the job" {
    mkfifo blocked
    exec 7<>blocked
    start_job sh -c 'exec "$@" >blocked' sh "$STAGE/bin/mpirun" -np 1 --mca grace 0 \
        sh -c 'echo ready >>log; head -c 30000000 /dev/zero; touch finished'
    eventually has_lines 1 ready
    eventually has_input <&7
    eventually job_is_blocked
    kill "$job"
    finish_job
    [[ $status == 143 || $status == 137 ]] && [[ ! -e finished ]]
}

# bats test_tags=slow
@test "1 GiB passes through stdin and stdout, with the launcher under 32 MiB" {
    LIMIT=300 expect_a_gibibyte_through "$STAGE/bin/mpirun" -np 1
}

@test "lines are labelled in each dialect's form" {
    local speak=(-np 2 sh -c '[ $PMI_RANK = 1 ] && printf "a\n\nb" && echo c >&2; true')
    mpirun --tag-output "${speak[@]}" >out 2>err
    [[ $(<out) == $'[1,1]<stdout>:a\n[1,1]<stdout>:\n[1,1]<stdout>:b' && $(<err) == '[1,1]<stderr>:c' ]]
    [[ $(mpirun -l "${speak[@]}" 2>err) == $'[1] a\n[1] \n[1] b' && $(<err) == '[1] c' ]]
    run mpirun -prepend-pattern '%h/%r/%p/%g%%' -np 1 echo a
    expect 0 "localhost/0/0/0%a"
    run mpirun --output tag,timestamp -np 1 echo a
    expect 0 "??? ??? ?? ??:??:?? 2???\[1,0\]<stdout>:a"
}

@test "tags and timestamps are Open MPI 4's, byte for byte" {
    need_peers
    local options
    for options in --tag-output "--tag-output --timestamp-output" --timestamp-output; do
        read -ra words <<<"--allow-run-as-root $options -np 1"
        diff <(mpirun "${words[@]}" printf 'a\n b\n' | tr 2-9 0 | sed 's/^[^[<]*:.. ..../DATE/') \
            <(limited mpirun.openmpi "${words[@]}" printf 'a\n b\n' | tr 2-9 0 | sed 's/^[^[<]*:.. ..../DATE/')
    done
}

@test "a line that had to be broken is labelled again" {
    start_job "$STAGE/bin/mpirun" -l -np 1 sh -c 'printf a; eventually has_lines 1 b && echo c' : \
        -np 1 sh -c 'eventually has_lines 1 a && echo b'
    finish_job
    expect 0 "\[0\] a" "\[1\] b" "\[0\] c"
}

@test "prompts, progress bars and Python's lines show at once" {
    start_job "$STAGE/bin/mpirun" -np 1 --tag-output python3 -c 'import sys, time
print("line"); sys.stderr.write("\r10%\r20%"); sys.stderr.flush(); time.sleep(600)'
    eventually has_lines 1 line
    eventually has_lines 1 $'\r10%\r20%$'
    kill "$job"
    finish_job
}

# In the next two tests, each of 64 ranks redraws its bar twice a second, and never ends.
shows_64_bars() {
    [[ $(grep -o 'bar[0-9]*\.' log | sort -u | wc -l) == 64 ]]
}

@test "progress bars, however long, hold back neither lines nor each other" {
    start_job "$STAGE/bin/mpirun" -np 64 sh -c 'while :; do
        printf "\r%1100s" "bar$PMI_RANK."; sleep 0.5; [ $PMI_RANK = 1 ] && echo && echo line; done'
    eventually shows_64_bars
    eventually has_lines 1 '^line$'
    kill "$job"
    finish_job
}

@test "many redrawings that arrive in one piece still count as a progress bar" {
    start_job "$STAGE/bin/mpirun" -np 64 sh -c 'while :; do
        printf "\r%1100s" "" "" "" "" "bar$PMI_RANK."; sleep 0.5; done'
    eventually shows_64_bars
    kill "$job"
    finish_job
}

@test "--output-filename copies each stream, and -outfile-pattern and -errfile-pattern redirect them" {
    local speak=(sh -c 'echo out$PMI_RANK; echo err$PMI_RANK >&2')
    run mpirun -np 10 --output-filename logs/run "${speak[@]}"
    [[ $status == 0 && ${#lines[@]} == 20 && $(cat logs/run/1/rank.03/std{out,err}) == $'out3\nerr3' ]]
    run mpirun -np 1 --tag-output --output-filename quiet:node:NOCOPY,nojobid "${speak[@]}"
    expect 0
    [[ $(<quiet:node/rank.0/stdout) == '[1,0]<stdout>:out0' ]]
    run mpirun -np 2 -outfile-pattern o.%r -errfile-pattern all "${speak[@]}"
    expect 0
    [[ $(cat o.0 o.1) == $'out0\nout1' && $(sort all) == $'err0\nerr1' ]]
    mpirun -np 1 -errfile-pattern /dev/stdout -outfile-pattern all "${speak[@]}" >>o.1
    [[ $(<o.1) == $'out1\nerr0' && $(<all) == out0 ]]
    run mpirun -np 1 --output-filename o.0/below touch started
    expect 1 "mpirun: cannot write to o.0/below/1/rank.0/stdout: Not a directory"
    [[ ! -e started ]]
}

@test "--merge-stderr-to-stdout keeps the order" {
    mpirun -np 1 --merge-stderr-to-stdout sh -c 'echo 1; echo 2 >&2; echo 3' >out 2>err
    [[ $(<out) == $'1\n2\n3' && ! -s err ]]
}

@test "--stdin chooses who reads" {
    run mpirun -l -np 3 --stdin 2 cat <<<text
    expect 0 "\[2\] text"
    run mpirun -l -np 2 --stdin all cat <<<text
    expect_sorted 0 "\[0\] text" "\[1\] text"
    { mpirun -np 2 --stdin none cat && cat; } <<<kept >out
    [[ $(<out) == kept ]]
    run mpirun -np 2 --stdin 2 cat
    expect 2 "mpirun: --stdin names rank 2, but the job has 2 ranks"
}
