#!/usr/bin/env bats
# MPI-IO on real NFS, with ranks on two clients. One boot of the VM lab runs all the jobs.
# shellcheck disable=SC2034,SC2153
load ../helpers

VM_LAB=$SOURCE/tests/lab/vm-lab

check_nfs() {
    "$VM_LAB" check || return
    [[ -x /usr/sbin/rpc.nfsd ]] && return
    echo 'this needs an NFS server; ./bootstrap check-apps installs one'
    return 1
}

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    if check_nfs >/dev/null; then LIMIT=600 limited "$VM_LAB" run "$SOURCE/tests/apps/nfs-guest.bash" "$PROGRAMS"; fi
}

setup() {
    local why
    why=$(check_nfs) || lacks vm "$why"
    cd "$BATS_FILE_TMPDIR" || return
}

# jobs_passed NAME...
jobs_passed() {
    for name; do
        status=$(<"$name.status") output=$(<"$name.log")
        expect 0 "1 cases passed on 3 ranks"
    done
}

@test "clients that write to the same pages keep each other's bytes" { jobs_passed 3-holes 4-holes; }
@test "a client sees what another has synced" { jobs_passed 3-synced 4-synced; }
@test "a server that runs out of space fails every rank that writes" { jobs_passed 3-full 4-full; }
@test "random accesses follow the model" { jobs_passed 4-model; }
