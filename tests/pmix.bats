#!/usr/bin/env bats
# The PMIx server, as a plain client of libpmix sees it. Set MUSTER_PMIX_LIBRARY to test with another
# libpmix as the server, and CLIENT_LIBS to link the client with another.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154
load helpers

setup_file() {
    export CLIENT=$BATS_FILE_TMPDIR/client
    # shellcheck disable=SC2046,SC2086
    cc -D_GNU_SOURCE "$SOURCE/tests/pmix/client.c" $(pkg-config --cflags pmix) \
        ${CLIENT_LIBS:-$(pkg-config --libs pmix)} -o "$CLIENT"
    lab_up 3
}

teardown_file() { lab_down; }

setup() { cd "$BATS_TEST_TMPDIR" || return; }

@test "PMIx on one host: put, commit, fence, get and names" {
    for case in exchange big direct groups names no_such_job process_sets; do
        run mpirun -np 5 "$CLIENT" $case
        expect 0
    done
}

@test "PMIx across hosts: put, commit, fence, get and names" {
    need_lab
    for case in exchange big direct groups names; do
        run lab_mpirun -H n1,head:2,n2:2,n3 "$CLIENT" $case
        expect 0
    done
}

@test "a PMIx get or fence fails if the rank that it needs has left" {
    need_lab
    for case in never_committed fence_alone; do
        run lab_mpirun -H n1,n2 "$CLIENT" $case
        expect 0
    done
}

@test "PMIx describes the job, its programs and its hosts" {
    need_lab
    "$LAB" name n1 w.b.example
    "$LAB" name n2 w.a.example
    run lab_mpirun -H w.b.example:2,10.77.0.3,w.a.example --map-by node -n 3 "$CLIENT" describe : \
        -n 1 "$CLIENT" describe
    expect_sorted 0 "0/4 program 0.0 of 2, local 0/2 (0,3) on w.b.example 0/3, next on 10.77.0.3" \
        "1/4 program 0.1 of 2, local 0/1 (1) on 10.77.0.3 1/3, next on w.a.example" \
        "2/4 program 0.2 of 2, local 0/1 (2) on w.a.example 2/3, next on w.b.example" \
        "3/4 program 1.0 of 2, local 1/2 (0,3) on w.b.example 0/3, next on w.b.example"
}

@test "PMIx shares the topology, and says what is bound or oversubscribed" {
    run mpirun -np 1 --bind-to hwthread "$CLIENT" locality
    expect 0 "not-oversubscribed *HT[0-9]*"
    run limited taskset -c "$(any_cpu)" "$STAGE/bin/mpirun" -np 2 "$CLIENT" locality
    expect 0 "oversubscribed unbound" "oversubscribed unbound"
}

@test "other libraries are told of binding and oversubscription, and a nested job starts afresh" {
    local show='echo ${OMPI_MCA_orte_bound_at_launch-} ${OMPI_MCA_mpi_oversubscribe-} ${I_MPI_WAIT_MODE-} .'
    local one_cpu=(taskset -c "$(any_cpu)" "$STAGE/bin/mpirun" -np 2)
    run mpirun -np 1 --bind-to core sh -c "$show"
    expect 0 "1 ."
    run limited "${one_cpu[@]}" -x I_MPI_WAIT_MODE=0 sh -c "$show"
    expect 0 "1 0 ." "1 0 ."
    run limited "${one_cpu[@]}" mpirun -np 1 sh -c 'echo ${OMPI_MCA_mpi_oversubscribe-no}'
    expect 0 no no
}

expect_refusals() {
    output=$(sed '/PMIX ERROR: PMIX_ERR_NOT_SUPPORTED/d' <<<"$output") # libpmix 6 says so too
    expect_sorted 0 "mpirun: warning: a rank asked PMIx "{"about anything but process sets","for a group *",\
"to change the job's allocation","to signal or control other ranks"}", which is not supported"
}

@test "PMIx logs to the rank's streams, aborts, and refuses the rest at once" {
    run --separate-stderr mpirun -np 2 -l "$CLIENT" log
    [[ $status == 0 && $output == "[1] to stdout" && $stderr == "[1] to stderr" ]]
    run mpirun -np 2 "$CLIENT" abort_7
    expect 7 "mpirun: rank 1 on localhost aborted the job with code 7"
    run mpirun -np 2 "$CLIENT" unserved
    expect_refusals
}

@test "libpmix 5 as the server refuses a group to all its members, and mpirun says so once" {
    need_conda ompi5
    need_lab
    MUSTER_PMIX_LIBRARY=$CONDA/ompi5/lib/libpmix.so.2 run lab_mpirun -H n1:2,n2 "$CLIENT" unserved
    expect_refusals
}

@test "PMIx spawns, connects jobs, and gives each group of any job its own context id" {
    need_lab
    [[ ${CLIENT_LIBS:-} || -z ${MUSTER_PMIX_LIBRARY:-} ]] || skip "groups need one version on both sides"
    for hosts in head:2 n1,n2; do
        run lab_mpirun -H $hosts "$CLIENT" family
        expect_sorted 0 "both 3"{,,,} "child [12]"{,} "parent [12]"{,}
        [[ $(cut -d' ' -f2 <<<"$output" | sort | xargs) == "1 1 2 2 3 3 3 3" ]]
    done
}

# bats test_tags=slow
@test "400 local PMIx clients work, with more descriptors in the agent than select can take" {
    LIMIT=200 run mpirun -np 400 "$CLIENT" exchange
    expect 0
}

@test "neither our port nor libpmix's lets another user in" {
    need_lab
    start_job "$LAB" on n1 "$STAGE/bin/mpirun" -np 1 sh -c 'env >variables; exec "$0" stay_connected' "$CLIENT"
    eventually has_lines 1 ready
    local port ports
    ports=$("$LAB" on n1 ss -Hltn src 127.0.0.1 | grep -oP '127.0.0.1:\K\d+')
    [[ $(wc -l <<<"$ports") == 2 ]]
    # Any user's client can claim to be root, as this one does.
    echo 'int geteuid(void) { return 0; } int getegid(void) { return 0; }
        int getuid(void) { return 0; } int getgid(void) { return 0; }' | cc -shared -x c - -o liar.so
    stranger() {
        # shellcheck disable=SC2046
        limited "$LAB" on n1 setpriv --reuid "$1" --regid "$1" --clear-groups env LD_PRELOAD=/dev/fd/8 \
            $(sed -n "/^PMIX_/ { s/127.0.0.1:.*/127.0.0.1:$2/; p }" variables) /dev/fd/9 describe \
            8<liar.so 9<"$CLIENT"
    }
    for port in $ports; do
        run stranger 65534 "$port"
        [[ $status == 1 && $output == *"not true: (PMIx_Init"* ]]
    done
    run stranger 0 "$(grep -oP '^PMIX_SERVER_URI4=.*:\K\d+' variables)"
    expect 0 "0/1 program *"
    touch go
    finish_job
    expect_sorted 0 "mpirun: warning: on localhost, a PMIx connection from user 65534 was refused" "ready *"
}

@test "the PMIx server's folder goes, even when mpirun is killed" {
    mkdir tmp
    TMPDIR=$PWD/tmp start_job "$STAGE/bin/mpirun" -np 1 "$CLIENT" stay_connected
    eventually has_lines 1 "ready .* $PWD/tmp/muster"
    touch "$(cut -d' ' -f3 log)/left"
    kill -KILL "$job"
    eventually no_marked_processes
    rmdir tmp
}

@test "libpmix is loaded only when a rank needs it, and is named if it is missing" {
    export MUSTER_PMIX_LIBRARY=/no/libpmix.so
    run mpirun -np 2 "$EXAMPLES/reduce_sum"
    expect 0 "2 ranks say *"
    run mpirun -np 2 "$CLIENT" exchange
    expect 126 "mpirun: cannot serve PMIx, which a rank needs, on localhost: libpmix cannot be loaded (/no/*; an MPI program needs no PMIx with --library muster"
    run mpirun -q -np 2 --library muster "$CLIENT" exchange
    expect 126 "mpirun: cannot serve PMIx, * name it in the setting pmix_library"
}

# bats test_tags=unsanitized
@test "libpmix runs on a small stack, and one that is too small is an error" {
    run limited prlimit --stack=$((256 << 10)) mpirun -np 2 "$CLIENT" exchange
    expect 0
    run limited prlimit --stack=$((128 << 10)) mpirun -np 2 "$CLIENT" exchange
    expect 126 "mpirun: cannot serve PMIx, * libpmix needs a stack (ulimit -s) of 256 KiB; an MPI program needs no PMIx with --library muster"
}

@test "settings meant for another PMIx server do no harm" {
    PMIX_MCA_gds=ds21 PMIX_MCA_psec=none PMIX_MCA_ptl=tcp run mpirun -np 2 "$CLIENT" exchange
    expect 0
}

@test "across hosts, the system's libpmix serves if the ranks' own is too old" {
    need_lab
    [[ -z ${CLIENT_LIBS:-}${MUSTER_PMIX_LIBRARY:-} ]] || skip "this is about the system's libpmix"
    mkdir old
    sed 's/PMIx_server_dmodex_request/PMIx_server_dmodex_requesT/g' \
        "$(pkg-config --variable=libdir pmix)/libpmix.so.2" >old/libpmix.so.2
    run lab_mpirun -H n1,n2 -x "LD_LIBRARY_PATH=$PWD/old" "$CLIENT" exchange
    expect 0
}

@test "the choice of libpmix reaches other hosts" {
    need_lab
    run lab_mpirun -H n1 --mca pmix_library /no/libpmix.so "$CLIENT" exchange
    expect 126 "mpirun: cannot serve PMIx, which a rank needs, on n1: libpmix cannot be loaded (/no/*"
}

@test "ranks that speak different protocols get a warning" {
    start_job "$STAGE/bin/mpirun" -np 1 "$CLIENT" exchange : -np 1 \
        bash -c 'echo cmd=init pmi_version=1 >&$PMI_FD; exec sleep 600'
    eventually has_lines 1 "warning: some ranks speak PMIx and others PMI-1"
    kill "$job"
    finish_job
}

@test "muster-info says where the topology and libpmix come from, and whether the fronts are there" {
    report() {
        limited MUSTER_{OFI,UCX}_LIBRARY=none "$@" | sed -n '/^Topology:/,/^GPUs:/ { /^ /p }'
    }
    unset MUSTER_PMIX_LIBRARY
    run report muster-info
    expect 0 "  from hwloc" "  pmix: built; * loads" "  fronts, for --library muster: built; installed"
    mkdir -p alone/bin hidden
    cp "$STAGE/bin/muster-info" alone/bin
    touch hidden/{libhwloc.so.15,libpmix.so.2}
    run report LD_LIBRARY_PATH="$PWD/hidden" alone/bin/muster-info
    expect 0 "  from sysfs, since hwloc cannot be loaded (*/hidden/libhwloc.so.15: *)" \
        "  pmix: built; needs a rank's own libpmix, since * (*/hidden/libpmix.so.2: *)" \
        "  fronts, for --library muster: built; not installed: */libmuster_audit.so: No such file *"
    run report MUSTER_PMIX_LIBRARY=/no/libpmix.so muster-info
    expect 0 "  from hwloc" "  pmix: built; does not work: /no/libpmix.so: *" "  fronts*"
}
