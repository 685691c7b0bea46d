# Runs a prebuilt program on its own MPI library and on Muster's, and checks which one it loaded.
# shellcheck disable=SC2154,SC2034

INPUTS=$SOURCE/tests/apps/prebuilt
HERE=head:4
ACROSS=n1:2,n2:2
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# The dynamic loader's own record, in a file for each process, shows what the ranks really loaded.
RECORD_LOADS=(-x LD_DEBUG=libs -x "LD_DEBUG_OUTPUT=$BATS_TEST_TMPDIR/loads/process")

# Lists the MPI libraries that were initialised, once for each process that did so.
loaded_libraries() {
    grep -rhoP 'calling init: \K.*/lib(mpi|mpi_\w+|mpich\w*|mpifort|mpicxx|muster_(mpich|openmpi))\.so.*' \
        "$BATS_TEST_TMPDIR/loads" | xargs -r realpath
}

forget_loads() {
    rm -rf "$BATS_TEST_TMPDIR/loads"
    mkdir "$BATS_TEST_TMPDIR/loads"
}

# expect_front FRONT PROCESSES - that many loaded the front and our library, and none another MPI.
expect_front() {
    local status=0 output lib
    lib=$(realpath "$STAGE/lib")
    output=$(loaded_libraries | sort | uniq -c | awk '{ print $1, $2 }')
    expect 0 "$2 $lib/libmpi_abi.so.1*" "$2 $lib/muster/libmuster_$1.so*"
}

# on_muster FRONT HOSTS COMMAND... - runs four ranks, with the output in the file "out".
on_muster() {
    local result=0
    forget_loads
    LIMIT=300 lab_mpirun --library muster -H "$2" "${RECORD_LOADS[@]}" "${@:3}" >out 2>err || result=$?
    expect_job_status "$result"
    expect_front "$1" 4
}

# on_own FAMILY COMMAND... - the same, with the library and the launcher that it was built for.
on_own() {
    local launcher result=0
    if [[ $1 == openmpi ]]; then
        launcher=(mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl 'self,vader')
    else
        cc -D_GNU_SOURCE -shared -fPIC "$INPUTS/yield.c" -o "$BATS_TEST_TMPDIR/yield.so"
        launcher=(mpirun.mpich -genv LD_PRELOAD "$BATS_TEST_TMPDIR/yield.so")
    fi
    LIMIT=300 limited "$LAB" run "${launcher[@]}" -n 4 "${@:2}" >out 2>err || result=$?
    expect_job_status "$result"
}

# Jobs must end with $JOB_STATUS, which is 0 unless a test says otherwise.
expect_job_status() {
    [[ $1 == "${JOB_STATUS:-0}" ]] && return
    echo "the job ended with status $1"
    tail -n 40 out err
    return 1
}

# agrees FAMILY RESULTS COMMAND... - the function RESULTS checks a finished run and prints what it
# found, which must be the same on the program's own library as on Muster's, here and across hosts.
agrees() {
    local family=$1 results=$2 hosts
    shift 2
    on_own "$family" "$@"
    "$results" >own
    [[ -s own ]]
    for hosts in "$HERE" "$ACROSS"; do
        echo "$1 on $hosts"
        on_muster "$family" "$hosts" "$@"
        "$results" >ours
        diff own ours
    done
    eventually lab_is_idle n1 n2
}
