#!/usr/bin/env bats
# --profile and --trace.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154
load helpers
load fronts

setup_file() { lab_up 2; }
teardown_file() { lab_down; }

PROFILED=$PROGRAMS/profiled
ALL=(--profile --trace trace --summary summary)

holds() { python3 -B "$SOURCE/tests/profile_files.py" "$@"; }

@test "a planted slow rank is named with its host, below the calls and the traffic" {
    run lab_mpirun -H n1:2,n2:2 --profile "$PROFILED" steps 3
    expect 0 "mpirun: profile of 4 ranks: *% of the time in MPI, or * s of * s a rank" \
        "mpirun:   call * count * bytes * seconds * share" \
        "mpirun:   MPI_* *%"{,,} \
        "mpirun:   transport * messages * bytes" "mpirun:   [st][hc][mp] * KiB"{,} \
        "mpirun: imbalance: the others waited for rank 3 on n2, which spent * s outside MPI, against a median of * s"
    grep -E 'MPI_Sendrecv +32 +256.0 KiB' <<<"$output"
}

# bats test_tags=slow
@test "a slow host is told from a slow rank" {
    run -0 lab_mpirun --profile -H n1:2 -n 2 "$PROFILED" steps -1 : -H n2:2 -n 1 "$PROFILED" steps 2 : \
        -H n2:2 -n 1 "$PROFILED" steps 3
    [[ ${lines[-1]} == *"waited for rank "[23]" on n2"*"; also slow: 1 more rank, 1 of them on that host" ]]
}

@test "nobody is named if the ranks are alike, or if one only waits for the rest" {
    run -0 mpirun -n 4 --profile "$PROFILED" workers
    [[ ${lines[-1]} == "mpirun: imbalance: no rank kept the others waiting for long" ]]
    run -0 mpirun -n 2 --profile "$PROFILED" steps -1
    [[ ${lines[-1]} == "mpirun: imbalance: no rank kept the others waiting for long" ]]
}

@test "the summary has each rank's calls, bytes and traffic, and nulls without --profile" {
    run -0 lab_mpirun -H n1,n2 "${ALL[@]}" "$PROFILED" counts 1
    holds 'ranks[0]["transports"] == {"tcp": {"messages": 2, "bytes": 400012}}' \
        '[(c["count"], c["bytes"]) for c in (ranks[0]["calls"]["MPI_Send"], ranks[1]["calls"]["MPI_Recv"])]
            == [(3, 400012), (2, 400012)]' \
        'all(0 < r["mpi_seconds"] < r["seconds"] for r in ranks) and summary["format"] == 1' \
        '[e["args"] for e in events("MPI_Recv")] == [{"bytes": 12, "peer": 0}, {"bytes": 400000, "peer": 0}]'
    run -0 mpirun -n 2 "${ALL[@]}" "$PROFILED" counts
    holds 'all([r["calls"]["MPI_" + c]["bytes"] for c in ("Alltoallv", "Allgather", "Scatterv")] == [16, 20, 8]
        for r in ranks)'
    run mpirun -n 2 --trace trace --summary summary "$PROFILED" counts
    expect 0 ""
    holds 'all(r[name] is None for r in ranks for name in ("mpi_seconds", "calls", "transports"))'
}

# ends_with STATUS REPORT - checks a job of `stuck`, whose rank 0 has died in MPI_Ssend.
ends_with() {
    # shellcheck disable=SC2053
    [[ $status == "$1" && ${output##*$'\n'} == $2 && $output == *"waited for rank 1 on n2"* ]]
    holds 'ranks[0]["calls"]["MPI_Ssend"]["seconds"] > 0.19 and ranks[0]["mpi_seconds"] > 0.19' \
        '[e["args"] for e in events("MPI_Ssend")] == [{"bytes": 4, "peer": 1, "unfinished": True}]'
}

@test "a killed or aborted job has its profile and trace, with the call that a rank died in" {
    run lab_mpirun -H n1,n2 "${ALL[@]}" "$PROFILED" stuck 9
    ends_with 137 "mpirun: rank 1 on n2 was killed by SIGKILL"
    run lab_mpirun -H n1,n2 "${ALL[@]}" "$PROFILED" stuck 0
    ends_with 7 "mpirun: rank 1 on n2 aborted the job with code 7"
}

@test "so does a job that is interrupted, and the trace is whole even if mpirun is killed" {
    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1,n2 "${ALL[@]}" "$PROFILED" stuck -1
    eventually has_lines 1 ready
    kill -INT "$job"
    finish_job
    ends_with 130 "mpirun: *SIGINT*"

    rm summary
    start_job "$STAGE/bin/mpirun" -n 2 --trace trace "$PROFILED" stuck -1
    eventually has_lines 1 ready
    eventually grep -q MPI_Probe trace
    kill -KILL "$job"
    finish_job
    holds 'len(events("MPI_Probe")) == 1'
    eventually no_marked_processes
}

# bats test_tags=slow
@test "a lost host's ranks are said to be missing" {
    start_job "$LAB" run "$STAGE/bin/mpirun" -H n1,n2 "${ALL[@]}" "$PROFILED" stuck -1
    eventually has_lines 1 ready
    # shellcheck disable=SC2046
    kill -KILL $("$LAB" pids n2) || true # some die with their parents
    finish_job
    [[ $output == *"profile of 1 rank:"*"the profile lacks 1 of 2 ranks, whose hosts were lost"*"lost n2"* ]]
    holds 'ranks[0]["mpi_seconds"] > 0 and ranks[1]["mpi_seconds"] is None'
}

@test "the trace aligns a host whose clock is a day ahead" {
    unshare --time true || skip "this kernel has no time namespaces"
    printf '%s\n' '#!/bin/bash' '[[ $1 == n2 ]] || exec ssh "$@"' 'touch shifted' \
        'exec ssh n2 "unshare --time --fork --monotonic 86400 sh -c $(printf %q "${*:2}")"' >rsh
    chmod +x rsh
    run -0 lab_mpirun -H n1,n2 --mca plm_rsh_agent ./rsh --trace trace "$PROFILED" steps 1
    [[ -e shifted ]]
    # Each rank leaves an allreduce after the other has entered it, and before it enters the next.
    holds 'names == ["rank 0 on n1", "rank 1 on n2"]' 'len(events("MPI_Allreduce")) == 16' \
        'all(a["ts"] < b["end"] + 20000 and b["ts"] < a["end"] + 20000
            for a, b in zip(events("MPI_Allreduce", 1), events("MPI_Allreduce", 2)))'
}

@test "each thread has its own track, and more threads than tracks are still counted" {
    run -0 mpirun -n 2 "${ALL[@]}" "$PROFILED" threads 3
    holds 'len(events("MPI_Sendrecv_replace")) == 120' 'len({e["tid"] for e in events("MPI_Sendrecv_replace")}) == 3'
    run -0 mpirun -n 2 "${ALL[@]}" "$PROFILED" threads 70
    holds 'all(r["calls"]["MPI_Sendrecv_replace"]["count"] == 1400 and r["mpi_seconds"] < r["seconds"] for r in ranks)'
}

@test "a loop of polls is a few events" {
    run -0 mpirun -n 1 --trace trace "$PROFILED" polls 200000
    holds 'sum(e["args"]["calls"] for e in events("MPI_Iprobe")) == 200000' 'len(events("MPI_Iprobe")) < 50000'
}

@test "calls that find no room are counted, marked and reported" {
    start_job "$STAGE/bin/mpirun" -n 1 --trace trace "$PROFILED" flood 100000
    eventually has_lines 1 ready
    kill -STOP "$job"
    touch go
    eventually test -e "done"
    kill -CONT "$job"
    finish_job
    expect 0 ready "mpirun: the trace lacks * calls, which came faster than they could be written; *"
    holds "sum(e['args']['calls'] for e in events('dropped')) == $(grep -oP 'lacks \K\d+' log)
        == 100001 - len(events('MPI_Barrier') + events('MPI_Finalize'))"
}

@test "a trace that cannot be written is refused before the launch" {
    mkfifo pipe
    local path
    for path in "no/folder:No such file or directory" "/dev/full:No space left on device" \
        "pipe:it must be a file, and not a pipe or a terminal" "/dev/stdout:mpirun's own output goes there"; do
        run mpirun -n 1 --trace "${path%%:*}" echo started
        expect 2 "mpirun: cannot write the trace to ${path/:/: }"
    done
}

@test "a full disk fails the job, and leaves the start of the trace whole" {
    unshare --mount true || skip "this needs a mount namespace"
    mkdir small
    touch go
    run limited unshare --mount sh -c 'mount -t tmpfs -o size=64k none small || exit
        "$@"; status=$?; cp small/trace . && exit $status' - \
        "$STAGE/bin/mpirun" -n 1 --trace small/trace "$PROFILED" flood 10000
    expect 1 ready "mpirun: cannot write all of the trace to small/trace: No space left on device"
    holds 'len(names) == 1'
}

# bats test_tags=slow
@test "spawned jobs and restarts are in the trace, and a wrapper's programs add up" {
    run -0 mpirun -n 1 --oversubscribe "${ALL[@]}" "$PROFILED" spawn
    [[ $output == *"profile of 3 ranks, spawned ones included"*"waited for rank 1 of job 2 on "* ]]
    holds 'names[2].startswith("rank 1 of job 2 on ") and len(events("MPI_Allreduce", 3)) == 8' \
        'summary["spawned"][0]["ranks"][1]["calls"]["MPI_Allreduce"]["count"] == 8'
    run -0 mpirun -n 1 --max-restarts 1 "${ALL[@]}" \
        sh -c '"$0" polls 2 && "$0" polls 3 && { [ -e again ] || ! touch again; }' "$PROFILED"
    [[ $output == *"profile of 1 rank, in the last attempt"* ]]
    holds 'names[1].endswith(", restart 1") and len(events("MPI_Finalize")) == 4' \
        'ranks[0]["calls"]["MPI_Iprobe"]["count"] == 5'
}

# bats test_tags=unsanitized
@test "a program of another MPI needs --library muster, and is then counted in full" {
    local peer
    for peer in mpich4 ompi4; do
        use_peer "$peer"
        [[ -e $FRONT ]] || skip "this build has no fronts"
        their_cc -w -pthread "$SOURCE/tests/mpi/profiled.c" -o theirs
        run -0 mpirun -n 2 --library muster "${ALL[@]}" ./theirs counts 1
        holds 'ranks[0]["calls"]["MPI_Send"]["bytes"] == ranks[1]["calls"]["MPI_Recv"]["bytes"] == 400012'
    done
    run mpirun -n 2 --profile ./theirs counts 1
    expect 0 "mpirun: the profile lacks 2 of 2 ranks, which did not get through MPI_Init in Muster's library; * needs --library muster"
}

# bats test_tags=unsanitized
@test "a Fortran program's calls are counted" {
    [[ -x $STAGE/bin/mpifort ]] || skip "this build has no Fortran"
    printf '%s\n' 'use mpi_f08' 'integer :: a(5) = 0' 'call MPI_Init()' \
        'call MPI_Bcast(a, 5, MPI_INTEGER, 0, MPI_COMM_WORLD)' 'call MPI_Finalize()' end >bcast.f90
    mpifort bcast.f90 -o bcast
    run -0 mpirun -n 2 "${ALL[@]}" ./bcast
    holds 'list(ranks[1]["calls"]) == ["MPI_Finalize", "MPI_Bcast"] and ranks[1]["calls"]["MPI_Bcast"]["bytes"] == 20'
}

@test "a forgotten file name costs no program, and a dry run no trace" {
    cp /bin/true program
    for option in --trace --summary; do
        run mpirun -n 1 $option ./program argument
        expect 2 "mpirun: cannot write the ${option#--} to ./program: it is a program"
    done
    cmp program /bin/true
    echo old >trace.json
    run -0 mpirun --dry-run --trace trace.json true
    run -2 mpirun --trace trace.json --summary trace.json true
    [[ $(<trace.json) == old ]]
    run -127 mpirun -n 1 --profile ./absent
    expect 127 "mpirun: cannot start ./absent *"
}
