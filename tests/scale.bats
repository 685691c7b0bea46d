#!/usr/bin/env bats
# Large jobs, at a small size: hosts fetch the keys that they need. apps/scale.bats has more.
# shellcheck disable=SC2016,SC2154
load helpers
load scale

setup_file() {
    build_keys
    lab_up 4
}

teardown_file() { lab_down; }

# bats test_tags=unsanitized
@test "mpirun's bytes and memory grow only as fast as the hosts, with 64 ranks' keys on each" {
    grows_linearly 16 64 1 "$PUTTER" 64
}

# bats test_tags=unsanitized
@test "hosts that read every host's keys share one copy of them in mpirun" {
    on_many 64 1 "$PUTTER" 64 all
    ((bytes > 64 << 20 && memory < 12 << 10))
}

@test "a fetched key is as the last fence left it, even if it was absent or another host's before" {
    cat >rank <<'RANK'
ask() { echo "cmd=$*" >&$PMI_FD; read -ru $PMI_FD; }
for turn in 0 1 2; do
    [ $PMI_RANK != $turn ] || { ask put key=shared value=$turn; ask put key=of$turn value=here; }
    ask barrier_in
    for key in of0 shared of2; do ask get key=$key; seen+=" ${REPLY##*=}"; done
done
echo $seen
RANK
    # A put shows at once on its own host, so each rank that puts is alone on one.
    local seen="here 0 key_not_found here 1 key_not_found here 2 here"
    run lab_mpirun -H n1,n2,n3,head:2 --mca fence_data_limit 0 bash rank
    expect 0 "$seen"{,,,,}
}

@test "messages and windows work on addresses that are fetched" {
    for program in p2p windows; do
        run lab_mpirun -H n1:2,n2,n3 --mca fence_data_limit 0 "$PROGRAMS/$program"
        expect 0 "* cases passed on 4 ranks"
    done
}

@test "the fetch of an address holds up no other message, and no call that must not block" {
    fetches_without_stalling
}
