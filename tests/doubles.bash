# Builds the test doubles, which stand in for hardware that the tests do not have.
# Load this file after helpers.

has_libfabric() {
    cc -E -include rdma/fabric.h - </dev/null &>/dev/null
}

need_libfabric() {
    has_libfabric || lacks fabrics "this needs libfabric's headers (libfabric-dev)"
}

# build_efa_double OUTPUT - builds a library to load in place of libfabric; see doubles/efa.h.
# Bats cannot skip from setup_file, so if a file builds it there, its tests must call need_libfabric.
build_efa_double() {
    if has_libfabric; then
        cc -shared -fPIC -g -D_GNU_SOURCE -DWITHOUT_NVIDIA_HEADERS -I"$SOURCE" \
            "$SOURCE"/tests/doubles/efa{,_hmem,_info,_objects,_traffic}.c -o "$1" -ldl -pthread
    elif [[ -n ${BATS_TEST_TMPDIR:-} ]]; then
        need_libfabric
    fi
}

# What a compiler needs for doubles/gpu_api.h: NVIDIA's headers are used if they are there.
GPU_CFLAGS=(-D_GNU_SOURCE -I"$SOURCE" -isystem "${CUDA_HOME:-/usr/local/cuda}/include")

# build_cuda_double DIR - builds a libcuda to link with and to load; see doubles/cuda.h.
build_cuda_double() {
    mkdir -p "$1" &&
        cc -shared -fPIC -g "${GPU_CFLAGS[@]}" "$SOURCE"/tests/doubles/{gpu_calls,cuda_*}.c \
            -Wl,-soname,libcuda.so.1,-Bsymbolic,-z,defs -o "$1/libcuda.so.1" -pthread &&
        ln -sf libcuda.so.1 "$1/libcuda.so"
}

# build_gpu_doubles DIR - builds libcuda and libnccl; see doubles/nccl.h.
build_gpu_doubles() {
    build_cuda_double "$1" &&
        cc -shared -fPIC -g -O1 "${GPU_CFLAGS[@]}" "$SOURCE"/tests/doubles/{gpu_calls,nccl_*}.c \
            -Wl,-soname,libnccl.so.2,-Bsymbolic,-z,defs -o "$1/libnccl.so.2" "$1/libcuda.so.1" -lm &&
        ln -sf libnccl.so.2 "$1/libnccl.so"
}

has_ucx() {
    cc -E -include ucp/api/ucp_version.h - </dev/null &>/dev/null
}

# build_ucx_cuda_double OUTPUT - a library for the setting ucx_library; doubles/ucx_cuda.c describes
# it. It needs has_ucx, and at run time the double of CUDA.
build_ucx_cuda_double() {
    cc -shared -fPIC -g -D_GNU_SOURCE -I"$SOURCE" "$SOURCE"/tests/doubles/{gpu_calls,ucx_cuda}.c \
        -o "$1" -Wl,--no-as-needed -lucp -ldl
}

# build_ucx_verbs_double OUTPUT - another such library; doubles/ucx_verbs.c describes it.
build_ucx_verbs_double() {
    cc -shared -fPIC -g -D_GNU_SOURCE "$SOURCE"/tests/doubles/ucx_verbs.c -o "$1" -Wl,--no-as-needed -lucp -ldl
}
