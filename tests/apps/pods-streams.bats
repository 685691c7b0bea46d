#!/usr/bin/env bats
# A job outlives its streams, in real pods, under an account with few rights.
# shellcheck disable=SC2016,SC2154
load ../helpers
load ../kubernetes

setup_file() {
    cluster_up
    if "$K8S" check >/dev/null; then "$K8S" pods 3 >/dev/null 3>&-; fi
}

teardown_file() { cluster_down; }

setup() {
    need_cluster
    account mpi get,list,watch
    SHARED=$K8S_LAB_DIR/shared
    rm -f "$SHARED"/*
    # count NAME - prints numbered lines until the file "end" exists, and leaves their count there.
    cat >"$SHARED/count" <<'END'
n=0
until [ -e "${0%/*}/end" ]; do
    for _ in 1 2 3 4 5 6 7 8 9 10; do echo "$1 $((n += 1))"; done
    sleep 0.02
done
echo $n >"${0%/*}/$1"
END
}

STREAMS=(stdin rank{0,1,2})

# Every rank counts, and rank 0 also copies its stdin, which is another count.
start_counting() {
    mkfifo input
    start_named feeder limited sh -c 'exec sh "$0" stdin >input' "$SHARED/count"
    start_job sh -c 'exec "$@" <input' sh "$K8S" run "$STAGE/bin/mpirun" --mca kubectl 'kubectl --as mpi' \
        --pods lab=worker -N 1 sh -c 'sh "$0" rank$PMI_RANK & while read -r line; do echo "$line"; done; wait' \
        "$SHARED/count"
    await_flow
}

has_more_or_ended() { has_lines "$@" || has_ended "$job"; }

# Waits for more lines of each stream than can have been on their way.
await_flow() {
    local name
    local -A had
    for name in "${STREAMS[@]}"; do had[$name]=$(grep -c "^$name " log || true); done
    for name in "${STREAMS[@]}"; do eventually has_more_or_ended $((had[$name] + 100)) "^$name "; done
    ! has_ended "$job" || { grep ^mpirun log && return 1; }
}

clients() { pgrep -P "$job" -f 'kubectl.* exec '; }

# cut_by COMMAND... - the command must end every kubectl exec, and the streams must then flow again.
cut_by() {
    local pid pids
    pids=$(clients)
    "$@"
    for pid in $pids; do eventually has_ended "$pid"; done
    await_flow
}

kill_clients() {
    # shellcheck disable=SC2046
    kill "-$1" $(pgrep -P "$job" -x kubectl)
}

@test "numbered lines survive ten kubelet restarts, an API outage and killed clients, both ways" {
    local name
    LIMIT=300 start_counting
    for _ in {1..10}; do cut_by limited "$K8S" restart-kubelet; done
    cut_by limited "$K8S" stop-api 5
    for name in KILL TERM KILL; do cut_by kill_clients $name; done
    touch "$SHARED/end"
    finish_named feeder
    finish_job
    for name in "${STREAMS[@]}"; do
        seq -f "$name %.0f" "$(<"$SHARED/$name")" | cmp - <(grep "^$name " log)
    done
    output=$(sed '/^stdin \|^rank[0-2] /d' log)
    expect 0 ""
    eventually pods_are_idle worker-{0,1,2}
}

no_rank_runs() { ! pgrep -f "$SHARED/count rank" >/dev/null; }

# The pods' processes are visible here, so this needs no kubectl.
expect_ranks_to_end_at_once() {
    local started=$SECONDS
    run -1 no_rank_runs
    kill -KILL "$job"
    eventually no_rank_runs
    ((SECONDS - started <= 2))
    finish_named feeder
    eventually pods_are_idle worker-{0,1,2}
    eventually no_marked_processes
}

@test "SIGKILL to mpirun ends every rank at once" {
    start_counting
    expect_ranks_to_end_at_once
}

@test "it does so after the streams have been cut, too" {
    start_counting
    cut_by limited "$K8S" restart-kubelet
    cut_by kill_clients KILL
    expect_ranks_to_end_at_once
}
