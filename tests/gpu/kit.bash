# Runs the kit of GPU tests against the doubles. Load it after helpers and doubles.
# shellcheck disable=SC2154

# Builds the kit and the doubles. It is for setup_file.
build_kit() {
    export KIT=$BATS_FILE_TMPDIR/kit DOUBLES=$BATS_FILE_TMPDIR/doubles
    "$SOURCE/tests/gpu/pack" "$KIT" "$DOUBLES"
    ulimit -c 0
}

# rows_pass GROUP... [-- MPIRUN OPTION...] - every row of those groups passes, and none skips.
# $WITHIN, if set, is a command to run them under.
rows_pass() {
    LIMIT=900 run limited "${WITHIN[@]}" env LIMIT=60 "$KIT/run" --doubles "$DOUBLES" "$@"
    [[ $status == 0 && ${lines[-1]} == [1-9]*' passed, 0 failed, 0 skipped' ]]
}

need_cuda_header() {
    [[ -e $KIT/programs/gpu_allreduce ]] || skip "this needs cuda.h, from CUDA's toolkit"
}

# These set $OVER to the options for a fabric that takes device memory.

use_efa_with_hmem() {
    need_fabrics
    build_efa_double efa.so
    OVER=(--mca pml cm --mca ofi_library "$PWD/efa.so" -x EFA_DOUBLE_HMEM=1)
}

use_ucx_with_cuda() {
    need_fabrics
    build_ucx_cuda_double ucx.so
    # shellcheck disable=SC2034
    OVER=(--mca pml ucx --mca ucx_library "$PWD/ucx.so" -x UCX_TLS=tcp)
}
