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

# What a compiler needs for doubles/gpu_api.h: NVIDIA's headers are used if they are there.
GPU_CFLAGS=(-D_GNU_SOURCE -I"$SOURCE" -isystem "${CUDA_HOME:-/usr/local/cuda}/include")

# build_gpu_doubles DIR - libcuda and libnccl, for LD_LIBRARY_PATH and for linking with.
# doubles/cuda.h and doubles/nccl.h describe them.
build_gpu_doubles() {
    local doubles=$SOURCE/tests/doubles
    mkdir -p "$1" &&
        cc -shared -fPIC -g "${GPU_CFLAGS[@]}" "$doubles"/{gpu_calls,cuda_*}.c \
            -Wl,-soname,libcuda.so.1,-Bsymbolic,-z,defs -o "$1/libcuda.so.1" -pthread &&
        ln -sf libcuda.so.1 "$1/libcuda.so" &&
        cc -shared -fPIC -g -O1 "${GPU_CFLAGS[@]}" "$doubles"/{gpu_calls,nccl_*}.c \
            -Wl,-soname,libnccl.so.2,-Bsymbolic,-z,defs -o "$1/libnccl.so.2" "$1/libcuda.so.1" -lm &&
        ln -sf libnccl.so.2 "$1/libnccl.so"
}
