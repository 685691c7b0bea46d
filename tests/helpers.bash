# What all the Bats files share: running mpirun, checking its output, and the SSH lab.
# Bats's own `run` sets $output and $status, which `expect` then checks.
# shellcheck disable=SC2154,SC2034
bats_require_minimum_version 1.5.0

SOURCE=$(cd "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
PROGRAMS=$BUILD/tests/mpi
EXAMPLES=$BUILD/examples
CONDA=$SOURCE/build # where ./bootstrap puts environments from conda-forge
MPICH5=$CONDA/mpich5
LAB=$SOURCE/tests/lab/ssh-lab
PATH=$STAGE/bin:$SOURCE/tests/bin:$PATH
export MUSTER_MCA_BASE_PARAM_FILES=none # keeps the tester's own settings out of the tests
unset "${!SLURM@}" "${!LSB_@}" {PBS,COBALT}_NODEFILE PE_HOSTFILE # and any batch job that the tests run in
# The tester's own credentials would add a line to the report of each job that fails across hosts.
# Each test loads this file again, and must keep what setup_file has exported.
# shellcheck disable=SC2046
[[ ${ENVIRONMENT_IS_CLEAN:-} ]] ||
    unset $(compgen -e | grep -iE 'token|secret|pass|credential|key|auth|jwt|^(pod|node|host)_')
export ENVIRONMENT_IS_CLEAN=1
load "$SOURCE/tests/waiting.bash"

setup() {
    [[ -z ${SSH_LAB:-} ]] || need_lab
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

# Lists the processes that this test started. They all inherit the variable TEST_MARK.
marked_processes() {
    grep -lszxF "TEST_MARK=$BATS_TEST_TMPDIR" /proc/[0-9]*/environ | cut -d/ -f3
}

# Runs a command with this test's mark, and ends it after $LIMIT seconds (60).
limited() {
    timeout --kill-after=5 "${LIMIT:-60}" env "TEST_MARK=$BATS_TEST_TMPDIR" "$@" 3>&-
}

mpirun() {
    limited "$STAGE/bin/mpirun" "$@"
}

# Starts a command that runs mpirun, with its output in the file "log", and sets $job to its id.
start_job() {
    : >log # the job's own redirection may come too late to hide an earlier job's lines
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

# For jobs that mostly wait, and so can run side by side. Each has a name.
declare -gA job_ids

# start_named NAME COMMAND... - starts a time-limited command, with its output in "NAME.log".
start_named() {
    "${@:2}" >"$1.log" 2>&1 3>&- &
    job_ids[$1]=$!
}

# finish_named NAME - waits for that command, and sets $status and $output.
finish_named() {
    status=0
    wait "${job_ids[$1]}" || status=$?
    output=$(<"$1.log")
}

no_marked_processes() {
    [[ -z $(marked_processes) ]]
}

# The test's processes are all asleep, and have written nothing since the last call. With
# `eventually`, this waits until a reader that takes nothing has brought the whole job to a halt.
job_is_blocked() {
    local before=${bytes_written:-} pid pids
    mapfile -t pids < <(marked_processes)
    bytes_written=$(for pid in "${pids[@]}"; do grep -s wchar "/proc/$pid/io" || true; done)
    [[ $bytes_written && $bytes_written == "$before" ]] && are_asleep "${pids[@]}"
}

# expect STATUS LINE... - checks the status and the whole output. Each line is a glob pattern.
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

# Like `expect`, but sorts the output first, since ranks print in any order.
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

need_conda() {
    [[ -d $CONDA/$1/lib ]] ||
        lacks conda "build/$1 is missing; ./bootstrap installs it if there is micromamba"
}

# Prints the number of a CPU that this process may use.
any_cpu() {
    grep -oP '^Cpus_allowed_list:\s*\K\d+' /proc/self/status
}

# lab_up HOSTS and lab_down are for a file's setup_file and teardown_file.
# The file's tests skip on a machine that cannot run the lab.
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

# wrap_ssh COMMANDS - writes ./rsh, an ssh that runs those commands on the host before mpirun's.
wrap_ssh() {
    # shellcheck disable=SC2016
    printf '#!/bin/bash\nhost=$1\nshift\nexec ssh "$host" %q"; $*"\n' "$1" >rsh
    chmod +x rsh
}

need_peers() {
    type mpirun.openmpi mpirun.mpich &>/dev/null ||
        lacks peers "this needs Debian's mpirun.openmpi and mpirun.mpich"
}

# expect_map 'HOST[:CPUS] ...' OPTION... - checks where --dry-run puts each rank, in rank order.
expect_map() {
    local expected=$1
    shift
    run mpirun --dry-run "$@"
    output=$(awk '/^RANK/ { next } /^mpirun/ { printf "%s\n", $0; next }
        { printf "%s%s%s", n++ ? " " : "", $2, $4 == "any" ? "" : ":" $4 }' <<<"$output")
    expect 0 "$expected"
}

# Pipes 1 GiB through a rank, to a reader that starts only when the job can take no more.
# The command is mpirun and its options.
expect_a_gibibyte_through() {
    head -c 1048583 /dev/urandom >block # not a power of two, so that a lost or repeated piece shows
    gibibyte() { printf 'block\n%.0s' {1..1024} | xargs cat; }
    # shellcheck disable=SC2016
    local peaks='for p in $PPID $(cat head); do grep VmHWM /proc/$p/status; done >peaks'
    # shellcheck disable=SC2016
    gibibyte | limited sh -c 'echo $$ >head; exec "$@"' sh env ASAN_OPTIONS=quarantine_size_mb=1 \
        "$@" sh -c "cat; $peaks" |
        { eventually has_input && eventually job_is_blocked && cmp - <(gibibyte); }
    cat peaks
    [[ $(awk '$2 < 32768' peaks | wc -l) == 2 ]]
}
