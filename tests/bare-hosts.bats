#!/usr/bin/env bats
# Hosts that have no Muster, or share no folder with mpirun's. apps/bare-hosts.bats has more of them.
# shellcheck disable=SC2016,SC2034,SC2154
load helpers
load bare-hosts

setup_file() {
    lab_up 2
    make_bare n1 n2
}

teardown_file() { lab_down; }

MISSING='mpirun: Muster is missing on n1, and cannot be copied there:'

@test "a bare host gets the agent and the library with one more ssh, and keeps nothing" {
    run lab_mpirun -v -H head,n1 "$EXAMPLES/hello_mpi"
    expect_sorted 0 "Hello from rank 0 of 2 on head" "Hello from rank 1 of 2 on n1" "mpirun: head has answered" \
        "mpirun: n1 has answered, with a copy of the agent" \
        "mpirun: running * ssh * n1 sh" "mpirun: running * ssh * n1 $STAGE/bin/mpirun --agent"
    eventually hosts_are_clean n1
}

@test "a bare host's agent is attached again by another copy, and the host keeps neither" {
    mkfifo input
    start_job sh -c 'exec "$@" <>input' sh "$LAB" run "$STAGE/bin/mpirun" -v -H n1 sh -c 'echo ready; read -r line'
    eventually has_lines 1 ^ready
    kill -KILL "$(pgrep -P "$job" -x ssh)"
    eventually has_lines 1 'attached to the agent on n1 again'
    echo >input
    finish_job
    [[ $status == 0 ]]
    eventually hosts_are_clean n1
}

# bats test_tags=unsanitized
@test "a prebuilt program gets the fronts if it asks, and otherwise no library" {
    need_peers
    mpicc.openmpi "$SOURCE/examples/hello_mpi.c" -o hello
    run lab_mpirun -H n1,n2 --library muster --report-transports -s ./hello
    [[ $status == 0 && $output == *"Hello from rank 1 of 2 on n2"* && $output == *"library: Muster's, with"* ]]
    # MPICH 5 has a library of the same name as Muster's.
    need_conda mpich5
    cc -I"$STAGE/include" "$SOURCE/examples/hello_mpi.c" -o hello "$MPICH5/lib/libmpi_abi.so.1" \
        -Wl,-rpath,"$MPICH5/lib",--enable-new-dtags
    run lab_mpirun -H n1 --report-transports --wdir /tmp --preload-files hello env ./hello
    expect_sorted 0 "Hello from rank 0 of 1 on n1" "mpirun: library: */mpich5/lib/libmpi_abi.so.*"
}

# bats test_tags=unsanitized
@test "the copy is private, and is gone after SIGKILL for mpirun, or for the agent and its keeper" {
    local folder agent keeper
    for victims in '$job' '$agent $keeper'; do
        start_job "$LAB" run "$STAGE/bin/mpirun" -H n1 sh -c \
            'echo ready ${LD_LIBRARY_PATH%%/lib*} $PPID $(ps -o ppid= $PPID); exec sleep 600'
        eventually has_lines 1 ready
        read -r _ folder agent keeper <log
        [[ $(on_host n1 stat -c %a "$folder") == 700 && $(readlink "/proc/$agent/exe") == *' (deleted)' ]]
        [[ -z $(on_host n1 find "$folder" -type f) ]]
        eval "kill -KILL $victims"
        finish_job
        eventually hosts_are_clean n1
    done
}

# bats test_tags=unsanitized,slow
@test "each reason why a host cannot take the copy has its message" {
    ssh_after 'sh() { setarch linux32 sh; }'
    run lab_mpirun -H n1 true
    expect 125 "$MISSING it is Linux *, and mpirun is for Linux $(uname -m); install Muster there"
    ssh_after PATH=/absent
    run lab_mpirun -H n1 true
    expect 125 "$MISSING it has no shell (sh); install Muster there"
    ssh_after 'for f in /tmp /dev; do mount -o remount,bind,noexec $f; done
        for f in /dev/shm /var/tmp /run; do mount -t tmpfs -o ro none $f; done; cd /tmp; HOME='
    run lab_mpirun -H n1 true
    expect 125 "$MISSING it has no folder in which to write and execute files (tried /tmp /dev/shm *); *"
    ssh_after 'mount -t tmpfs -o size=16k none /tmp'
    run lab_mpirun -H n1 true
    expect 125 "$MISSING there is no room for it in /tmp; *"
    ssh_after 'head() { command head "$@" | sed 1s/ELF/FLE/; }; timeout() { false; }
        export -f head timeout; sh() { bash; }'
    run lab_mpirun -H n1 true
    expect 125 "$MISSING the copy that arrived does not match its digest"
    printf '#!/bin/sh\nexec ssh -tt "$@"\n' >bin/terminal && chmod +x bin/terminal
    run lab_mpirun -H n1 --mca plm_rsh_agent bin/terminal true
    expect 125 "$MISSING the remote command gives it a terminal; *"
    run lab_mpirun -H n1 --mca plm_rsh_agent 'ssh -n' true
    expect 125 "$MISSING the remote command does not pass on stdin and stdout; *"
    eventually hosts_are_clean n1
}

# bats test_tags=unsanitized
@test "a host that stops getting the copy gives up by itself, whatever options its bash inherits" {
    # The head's hanging up does not reach this shell, as in an outage.
    ssh_after 'sh() { env SHELLOPTS=noclobber:nounset bash < <(stdbuf -o0 head -c 9000; exec tail -s 0.1 --pid=$$ -f /dev/null); }'
    run lab_mpirun -H n1 --launch-timeout 1 true
    expect 125 "mpirun: cannot reach n1: the agent's copy did not arrive in 1 s; *"
    eventually hosts_are_clean n1
}

@test "a preloaded program finds Muster's library on a host that has it under another prefix" {
    cp -r "$STAGE" "/var/tmp/$SSH_LAB/other"
    run lab_mpirun -H n1 --prefix "/var/tmp/$SSH_LAB/other" -s "$EXAMPLES/hello_mpi"
    expect 0 "Hello from rank 0 of 1 on n1"
}

@test "--preload-binary copies each program that asks, and a missing program's message names it" {
    printf '#!/bin/sh\necho "${0##*/}" $(hostname) "$@"\n' >"it's here"
    chmod +x "it's here"
    run -127 lab_mpirun -H n1 "./it's here"
    expect 127 "mpirun: cannot start ./it's here on n1: *; it exists here, and --preload-binary would copy it"
    mkdir -p venv/bin && touch venv/pyvenv.cfg && cp "it's here" venv/bin/python
    run -127 lab_mpirun -H n1 venv/bin/python
    expect 127 "mpirun: cannot start venv/bin/python on n1: *; that host needs this Python environment too, *"
    run lab_mpirun -H n1 -n 1 echo plain : -H head,n1 --preload-binary "./it's here" a
    expect_sorted 0 "it's here head a" "it's here n1 a" plain
    eventually hosts_are_clean n1
    # It is looked for in --wdir first, is sent once, and stays in its place on mpirun's host.
    mkdir sub
    printf '#!/bin/sh\necho "$0"\n' >program && install program sub && chmod +x program
    on_host n1 mkdir -p "$PWD/sub"
    echo 'echo wrong' >>program
    MUSTER_PRELOAD_BINARY=1 run lab_mpirun -q -H head,n1 --wdir sub ./program : -H n1 --wdir sub ./program
    expect_sorted 0 ./program "/tmp/muster.*/0/program"{,}
    run mpirun -s ./absent
    expect 2 "mpirun: cannot preload ./absent: No such file or directory"
}

# These run on mpirun's own host, where --wdir stands for a folder that lacks the files.

@test "--preload-files delivers files and archives under Open MPI's names, with their modes" {
    mkdir -p there in/tree/{empty,deep} in/sub
    echo a >in/sub/a && echo b >in/b && echo c >in/c && echo d >in/tree/deep/d && : >in/nothing
    head -c 300000 /dev/urandom >in/long
    chmod 751 in/c
    ln -s deep/d in/tree/link
    tar -C in -czf in/x:y.tar.gz tree
    cd in
    for _ in first again; do
        run mpirun -n 2 --wdir ../there --preload-files "./sub/a, ../in/b,$PWD/c,long" --preload-files nothing,x:y.tar.gz \
            cat sub/a in/b c tree/link nothing
        expect_sorted 0 a a b b c c d d
    done
    cmp long ../there/long
    [[ $(stat -c %a ../there/c) == 751 && -d ../there/tree/empty && -L ../there/tree/link ]]
    [[ $(ls -Am ../there) == 'c, in, long, nothing, sub, tree' ]]
}

@test "--preload-files replaces only its own unchanged copies, and leaves an equal file alone" {
    mkdir there
    for text in first second; do
        echo $text >input
        MUSTER_PRELOAD_FILES=input run mpirun -n 1 --wdir there cat input
        expect 0 $text
    done
    for theirs in edited 'and longer'; do
        echo "$theirs" >there/input
        run mpirun -n 1 --wdir there --preload-files input touch started
        expect 126 "mpirun: cannot preload input on localhost: $PWD/there/input exists, with other contents; *"
        [[ $(<there/input) == "$theirs" && $(ls -A there) == input ]]
    done
    mkdir other && echo another >other/input && rm there/input
    run mpirun -n 1 --wdir there --preload-files input,./input true : -n 1 --wdir ./there --preload-files "$PWD/other/input" true
    expect 126 "mpirun: cannot preload input on localhost: *there/input exists, with other contents; *"
    run mpirun -n 1 --preload-files input stat -c %i input
    expect 0 "$(stat -c %i input)"
}

@test "nothing is left of an archive if mpirun is killed while it unpacks" {
    mkdir bin temporary
    printf '#!/bin/sh\ntouch "$5/file"\nkill -KILL $PPID\n' >bin/tar && chmod +x bin/tar
    touch case.tar
    PATH=$PWD/bin:$PATH TMPDIR=$PWD/temporary run -137 mpirun --preload-files case.tar true
    eventually rmdir temporary
    eventually no_marked_processes
}

@test "files that cannot be preloaded are refused before any host is reached" {
    mkdir a b
    touch a/same b/same
    echo 'this is no archive' >bad.tgz
    local case
    for case in 'absent|absent: No such file or directory' 'a|a: it is a folder; *' \
        "a/../b/same|a/../b/same: its '..' could lead out *" 'bad.tgz|bad.tgz: *not *' \
        "$PWD/a/same,$PWD/b/same|both * and *, since each would be same"; do
        run mpirun -H nowhere --mca plm_rsh_agent false --preload-files "${case%%|*}" true
        expect 2 "mpirun: cannot preload ${case#*|}"
    done
}

@test "a fork agent runs the copy of a preloaded program" {
    printf '#!/bin/sh\necho "$(hostname) $INSIDE $0"\n' >program
    chmod +x program
    run lab_mpirun -H n1 --mca orte_fork_agent "env INSIDE=box" --preload-binary ./program
    expect 0 "n1 box /*muster*/program"
}
