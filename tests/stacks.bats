#!/usr/bin/env bats
# Backtraces of ranks that crash, and --get-stack-traces.
# The sanitizers have handlers of their own, and cannot be traced as they exit.
# bats file_tags=unsanitized
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers
load bare-hosts

setup_file() {
    export CRASHES=$BATS_FILE_TMPDIR/crashes
    mpicc -g -O1 -pthread "$SOURCE/tests/mpi/crashes.c" -o "$CRASHES"
    lab_up 3
    make_bare n3
    ulimit -Sc 0
}

teardown_file() { lab_down; }

need_libdw() {
    grep -q 'HAVE_LIBDW 1' "$BUILD/config.h" || lacks libdw "this needs libdw's headers (libdw-dev)"
}

hide_libdw() {
    mkdir hidden
    touch hidden/libdw.so.1
    export LD_LIBRARY_PATH=$PWD/hidden${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# frame FUNCTION - prints its line of a stack, with the number of the line whose comment names it.
frame() {
    echo "mpirun:     $1 at crashes.c:$(grep -n "; /\* $1 \*/" "$SOURCE/tests/mpi/crashes.c" | cut -d: -f1)"
}

# Drops the frames that are not the program's or MPI's, since they depend on the C library.
own_frames() {
    output=$(awk '!/^mpirun:     / || /crashes|MPI_/' <<<"$output")
}

# expect_crash STATUS SIGNAL FRAME... - checks the output of a job of one rank.
expect_crash() {
    expect "$1" "mpirun: rank 0 on *: crashed with $2:" "${@:3}" "mpirun: rank 0 on * was killed by $2"
}

@test "ranks on several hosts show each crash once, with its lines, before the report" {
    need_libdw
    run lab_mpirun -H n1:2,n2:3 "$CRASHES" init together
    own_frames
    expect 139 "mpirun: ranks 0-1,3-4: crashed with SIGSEGV:" \
        "$(frame store)" "$(frame segv)" "$(frame together)" "$(frame main)" \
        "mpirun: rank 2 on n2: crashed with SIGABRT:" "mpirun:     together at crashes.c:*" "$(frame main)" \
        "mpirun: rank [0134] on n[12] was killed by SIGSEGV"
}

@test "each signal gives a backtrace and keeps its status, also inside malloc" {
    need_libdw
    local way
    for way in bus:135:SIGBUS fpe:136:SIGFPE ill:132:SIGILL in_malloc:134:SIGABRT; do
        IFS=: read -r way code signal <<<"$way"
        run mpirun -n 1 "$CRASHES" init "$way"
        own_frames
        output=$(grep -v free <<<"$output") # glibc's own words
        expect_crash "$code" "$signal" "mpirun:     $way at crashes.c:*" "$(frame main)"
    done
}

@test "a crash in threads, an overflow of the stack and a call of a null pointer have backtraces" {
    need_libdw
    run mpirun -n 1 "$CRASHES" init threads
    own_frames
    expect_crash 139 SIGSEGV "$(frame store)" "$(frame segv)" "mpirun:     in_thread at crashes.c:*"
    ulimit -Ss 8192
    run mpirun -n 1 "$CRASHES" init overflow
    output=$(sed '2{/repeatedly/!d}' <<<"$output") # the fault may be at the call, or before it
    expect_crash 139 SIGSEGV "mpirun:     overflow at crashes.c:*, repeatedly" "mpirun:     ..."
    run mpirun -n 1 "$CRASHES" init bad_call
    expect_crash 139 SIGSEGV "mpirun:     an address in no known file" "$(frame bad_call)" "$(frame main)"
}

@test "a smashed stack or a locked loader only shortens the backtrace" {
    local way
    for way in smashed locked; do
        run mpirun -n 1 "$CRASHES" init "$way"
        output=$(grep -v '^mpirun:     ' <<<"$output")
        expect_crash 139 SIGSEGV
    done
}

@test "a wrapper's program has a backtrace, even after MPI_Finalize, but a forked child has none" {
    need_libdw
    run mpirun -n 1 sh -c 'exec 2>&-; "$0" init finalize segv; "$0" init in_child finalize; exit 3' "$CRASHES"
    expect 3 "child: 11" "mpirun: rank 0 on *: crashed with SIGSEGV:" "$(frame store)" "$(frame segv)" \
        "$(frame main)" "mpirun: rank 0 on * exited with status 3"
    run mpirun -n 1 "$CRASHES" init in_child finalize
    expect 0 "child: 11"
}

@test "the program's own handler is left alone, and the setting backtrace turns Muster's off" {
    run mpirun -n 1 "$CRASHES" handled init segv
    expect 9 "own handler" "mpirun: rank 0 on * exited with status 9"
    run mpirun -n 1 "$CRASHES" init handled segv # this one passes the signal on
    [[ $status == 139 && $output == "own handler"*"crashed with SIGSEGV:"*"was killed by SIGSEGV" ]]
    run mpirun -n 1 "$CRASHES" init restored segv
    [[ $status == 139 && $output == "mpirun: rank 0 on "*"crashed with SIGSEGV:"*"was killed by SIGSEGV" ]]
    run mpirun -n 1 --mca backtrace 0 "$CRASHES" init segv
    expect 139 "mpirun: rank 0 on * was killed by SIGSEGV"
}

# bats test_tags=slow
@test "a core file has the fault, and not the handler" {
    [[ $(</proc/sys/kernel/core_pattern) == core && $(ulimit -Hc) == unlimited ]] || skip "cores go elsewhere"
    type gdb &>/dev/null || skip "this needs gdb"
    ulimit -Sc unlimited
    run -139 mpirun -n 1 "$CRASHES" init segv
    DEBUGINFOD_URLS='' run limited gdb -batch -ex backtrace -ex 'print $_siginfo.si_code' "$CRASHES" core*
    output=$(tail -4 <<<"$output")
    expect 0 "#0 *store *" "#1 *segv *" "#2 *main *" '$1 = 1'
}

@test "without libdw or without mpirun, a backtrace has addresses that addr2line takes" {
    run limited "$CRASHES" init segv
    [[ $status == 139 && ${lines[0]} == "muster: rank 0: crashed with signal 11; "* ]]
    [[ ${lines[1]} == "muster: rank 0:     ?? in $CRASHES 0x"* ]]
    local address=${lines[1]##* }
    [[ $(addr2line -fe "$CRASHES" "$address") == store* ]]
    hide_libdw
    run -139 mpirun -n 1 "$CRASHES" init segv
    [[ ${lines[1]} == "mpirun:     crashes+$address" ]]
}

@test "a program that has been replaced gets no names from the new file" {
    cp "$CRASHES" old
    cp "$CRASHES" new
    run -139 mpirun -n 1 sh -c 'exec 2>&-; ./old init segv; mv new old; exit 139'
    [[ ${lines[1]} == "mpirun:     old+0x"* ]]
}

@test "C++ names are demangled" {
    need_libdw
    echo '#include <mpi.h>
        namespace grid { void step(volatile int *cell) { *cell = 1; } }
        int main() { MPI_Init(0, 0); grid::step(0); }' >a.cc
    mpicxx a.cc -o plain
    run mpirun -n 1 ./plain
    expect_crash 139 SIGSEGV "mpirun:     grid::step(int volatile\*) in plain" "mpirun:     main in plain"
}

# bats test_tags=slow
@test "Fortran has gfortran's backtrace, or else Muster's" {
    need_libdw
    [[ -e $STAGE/bin/mpifort ]] || lacks fortran "Muster was configured without gfortran"
    printf '%s\n' 'use mpi_f08' 'integer, pointer :: p => null()' 'call MPI_Init()' 'p = 1' end >a.f90
    mpifort -g a.f90 -o own
    run -139 mpirun -n 1 ./own
    [[ $output == *"Program received signal SIGSEGV"* && $output != *"crashed with"* ]]
    mpifort -g -fno-backtrace a.f90 -o plain
    run mpirun -n 1 ./plain
    expect_crash 139 SIGSEGV "mpirun:     MAIN__ at a.f90:4" "mpirun:     main at a.f90:*"
}

# start_hang RANKS COMMAND... - starts the job, and waits until its ranks are in the hang.
start_hang() {
    start_job "${@:2}" init hang finalize
    eventually has_lines "$1" ^ready
}

# shows_stacks LINE... - asks for one report, and compares its stacks with the lines. A rank may not
# have reached its wait yet, so tests ask `eventually`. The file "mismatch" has any difference.
shows_stacks() {
    local before headings
    before=$(wc -l <log) headings=$(grep -c stack log)
    kill -QUIT "$job"
    eventually has_lines $((headings + 1)) stack && eventually are_asleep "$job" || return
    status=0
    output=$(tail -n +$((before + 1)) log | grep -E 'stack|^mpirun:     ')
    own_frames
    output=$(grep -v 'ranks 0-3 .* another thread' <<<"$output") # MPICH's UCX has one in each rank
    expect 0 "$@" >mismatch
}

# expect_hang HOST MPI_FILE - checks the stacks of four ranks, of which the first two are on HOST.
expect_hang() {
    eventually shows_stacks "mpirun: ranks 0,2-3*: stack of the main thread:" \
        "mpirun:     MPI_Barrier in $2" "$(frame hang)" "$(frame main)" \
        "mpirun: rank 1 on $1: stack of the main thread:" "mpirun:     hang at crashes.c:*" "$(frame main)" \
        "mpirun: rank 0 on $1: stack of another thread:" "mpirun:     wait_in_epoll at crashes.c:*" ||
        { cat mismatch && false; }
}

end_hang() {
    touch go
    finish_job
    [[ $status == 0 ]]
}

@test "--get-stack-traces folds the stacks over hosts, and leaves the ranks as they were" {
    need_libdw
    start_hang 4 "$LAB" run "$STAGE/bin/mpirun" -H n1:2,n2:2 --get-stack-traces sh -c '"$@"; exit' sh "$CRASHES"
    expect_hang n1 'libmpi_abi.so*'
    local stopped
    stopped=$(sed -n 's/^ready 3 //p' log)
    kill -STOP "$stopped"
    eventually is_stopped "$stopped"
    expect_hang n1 'libmpi_abi.so*'
    eventually is_stopped "$stopped"
    kill -CONT "$stopped"
    end_hang
    [[ $(uname -m) != x86_64 || $output != *Interrupted* ]]
}

# bats test_tags=slow
@test "a bare host has backtraces and stacks" {
    need_libdw
    need_lab
    # Its /tmp is its own, so the program is copied there.
    run lab_mpirun -H n3 --wdir / --preload-binary "$CRASHES" init segv
    expect_crash 139 SIGSEGV "$(frame store)" "$(frame segv)" "$(frame main)"
    start_hang 1 "$LAB" run "$STAGE/bin/mpirun" -H n3:2 --get-stack-traces --wdir / --preload-binary "$CRASHES"
    eventually shows_stacks "mpirun: rank 0 on n3: stack of the main thread:" "mpirun:     MPI_Barrier in *" \
        "$(frame hang)" "$(frame main)" "mpirun: rank 1 on n3: *" "*" "*" "mpirun: rank 0 on n3: *" "*" ||
        { cat mismatch && false; }
    kill "$job"
    finish_job
}

# bats test_tags=slow
@test "programs of another MPI have stacks on its library and on a front, and backtraces on a front" {
    need_libdw
    need_peers
    [[ -e $STAGE/lib/muster/libmuster_mpich.so ]] || lacks fronts "Muster was configured without the fronts"
    mpicc.mpich -g -O1 -pthread "$SOURCE/tests/mpi/crashes.c" -o crashes
    run mpirun -n 1 --library muster ./crashes init segv
    expect_crash 139 SIGSEGV "$(frame store)" "$(frame segv)" "$(frame main)"
    local library
    for library in muster:libmuster_mpich.so 'own:libmpich.so*'; do
        rm -f go
        start_hang 4 "$STAGE/bin/mpirun" -n 4 --get-stack-traces --library "${library%:*}" ./crashes
        expect_hang '*' "${library#*:}"
        end_hang
    done
}

@test "--get-stack-traces says why a rank has no stack" {
    need_libdw
    if type strace &>/dev/null; then
        start_hang 2 "$STAGE/bin/mpirun" -n 2 --get-stack-traces strace -o /dev/null "$CRASHES"
        eventually shows_stacks "mpirun: ranks 0-1 on *: no stack, since it has a debugger, or *"
        end_hang
        rm go
    fi
    hide_libdw
    start_hang 2 "$STAGE/bin/mpirun" -n 2 --get-stack-traces "$CRASHES"
    eventually shows_stacks "mpirun: ranks 0-1 on *: no stack, since the host needs elfutils' libdw (*)"
    end_hang
}

@test "--get-stack-traces does not cut a blocked write short" {
    need_libdw
    start_job "$STAGE/bin/mpirun" -n 1 --get-stack-traces "$CRASHES" init long_write
    eventually has_lines 1 ready
    eventually are_asleep "$(cut -d' ' -f2 log)"
    kill -QUIT "$job"
    eventually has_lines 1 'no stack, since it is in the middle of a transfer'
    touch go
    eventually has_lines 1 'wrote 1048576'
    finish_job
}
