#!/usr/bin/env bats
# Kills for lack of memory under cgroup v2, on a real kernel. One boot of the VM lab runs all the jobs.
# shellcheck disable=SC2034
load ../helpers

VM_LAB=$SOURCE/tests/lab/vm-lab
WHOLE=("mpirun: lost n1: its agent was killed"
    "mpirun: the kernel killed every process of that agent's cgroup: out of memory")

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    if "$VM_LAB" check >/dev/null; then LIMIT=600 limited "$VM_LAB" run "$SOURCE/tests/apps/cgroup-v2-guest.bash"; fi
}

setup() {
    local why
    why=$("$VM_LAB" check) || lacks vm "$why"
    cd "$BATS_FILE_TMPDIR" || return
}

# expect_job NAME CAUSE STATUS LINE...
expect_job() {
    status=$(<"$1.status") output=$(<"$1.log")
    expect "${@:3}"
    [[ -z $2 ]] || grep -F "\"cause\": \"$2\"" "$1.json"
}

@test "the kill of a single rank is called out of memory" {
    expect_job rank out_of_memory 137 "mpirun: rank 0 on n1 was killed by SIGKILL: out of memory, with * MiB in use"
}

@test "the kill of a whole cgroup is called that, whether or not sshd's session is in it" {
    expect_job agent out_of_memory 125 "${WHOLE[@]}"
    expect_job session out_of_memory 125 "${WHOLE[@]}"
}

@test "the kill of a whole cgroup is called that after the cgroup has been removed" {
    expect_job removed out_of_memory 125 "${WHOLE[@]}"
}

@test "a cgroup that is killed by hand is not blamed on the kernel's earlier kills" {
    expect_job killed host 125 "mpirun: lost n1: *"
}

@test "if mpirun dies with its own agent's cgroup, the ranks on other hosts end by the timeout" {
    expect_job mpirun '' 137 ''
}
