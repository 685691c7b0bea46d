# What the Bats files share. `run` sets $output and $status.
# shellcheck disable=SC2154,SC2034
bats_require_minimum_version 1.5.0

SOURCE=$(cd "$BATS_TEST_DIRNAME/.." && pwd)
PROGRAMS=$BUILD/tests/mpi
EXAMPLES=$BUILD/examples
LAB=$SOURCE/tests/lab/ssh-lab
PATH=$STAGE/bin:$PATH

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# Every test also checks that its jobs left no process behind.
teardown() {
    local left
    left=$(marked_processes)
    [[ -z $left ]] && return
    # shellcheck disable=SC2086
    ps -o pid,args -p ${left//$'\n'/,} && kill -KILL $left
    return 1
}

marked_processes() {
    grep -lszxF "TEST_MARK=$BATS_TEST_TMPDIR" /proc/[0-9]*/environ | cut -d/ -f3
}

# Runs a command under a time limit, marked as this test's.
limited() {
    timeout --kill-after=5 "${LIMIT:-60}" env "TEST_MARK=$BATS_TEST_TMPDIR" "$@" 3>&-
}

mpirun() {
    limited "$STAGE/bin/mpirun" "$@"
}

# Starts a command that runs mpirun, with its output in the file "log", and sets $job to its id.
start_job() {
    env --default-signal "TEST_MARK=$BATS_TEST_TMPDIR" "$@" >log 2>&1 3>&- &
    job=$!
}

# Waits for that job, and sets $status and $output.
finish_job() {
    eventually has_ended "$job"
    status=0
    wait "$job" || status=$?
    output=$(<log)
}

has_ended() {
    [[ ! -e /proc/$1 || $(cut -d' ' -f3 "/proc/$1/stat") == Z ]] 2>/dev/null
}

no_marked_processes() {
    [[ -z $(marked_processes) ]]
}

has_lines() {
    [[ $(grep -c "$2" log) -ge $1 ]]
}

eventually() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.02
    done
}

# expect STATUS LINE... - the status and the whole output; each line is a pattern.
expect() {
    local expected=$1 pattern
    shift
    pattern=$(printf '%s\n' "$@")
    # shellcheck disable=SC2053
    [[ $status == "$expected" && $output == $pattern &&
        $(wc -l <<<"$output") == $(wc -l <<<"$pattern") ]] && return
    printf 'expected status %s and:\n%s\ngot status %s and:\n%s\n' \
        "$expected" "$pattern" "$status" "$output"
    return 1
}

# The same, where ranks print in any order.
expect_sorted() {
    output=$(LC_ALL=C sort -V <<<"$output")
    expect "$@"
}

# lacks PART REASON - skips the test, unless REQUIRE says that this machine must have that part.
lacks() {
    [[ " ${REQUIRE:-} " != *" $1 "* ]] && skip "$2"
    echo "$2"
    return 1
}

need_mpich5() {
    [[ -x $MPICH5/bin/mpicc_abi ]] ||
        lacks mpich5 "MPICH 5 is missing; ./bootstrap check installs it if there is micromamba"
}

# For a file's setup_file, teardown_file and setup.
lab_up() {
    export SSH_LAB=muster-test-$$
    if "$LAB" check >/dev/null; then "$LAB" up "$1" 3>&-; fi
}

lab_down() {
    if "$LAB" check >/dev/null; then "$LAB" down; fi
}

need_lab() {
    local why
    why=$("$LAB" check) || lacks lab "$why"
}

lab_mpirun() {
    limited "$LAB" run "$STAGE/bin/mpirun" "$@"
}

# Succeeds if the hosts run nothing but their sshd.
lab_is_idle() {
    local host
    for host; do
        [[ -z $("$LAB" pids "$host") ]] || return 1
    done
}
