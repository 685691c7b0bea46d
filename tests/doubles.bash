# Stand-ins for hardware that the tests do not have. Load it after helpers.

has_libfabric() {
    cc -E -include rdma/fabric.h - </dev/null &>/dev/null
}

need_libfabric() {
    has_libfabric || lacks fabrics "this needs libfabric's headers (libfabric-dev)"
}

# build_efa_double OUTPUT - a library to load in place of libfabric; doubles/efa.h describes it.
# Bats cannot skip from setup_file, so a file that builds it there has its tests need_libfabric.
build_efa_double() {
    if has_libfabric; then
        cc -shared -fPIC -g -D_GNU_SOURCE "$SOURCE"/tests/doubles/efa{,_info,_objects,_traffic}.c \
            -o "$1" -ldl -pthread
    elif [[ -n ${BATS_TEST_TMPDIR:-} ]]; then
        need_libfabric
    fi
}
