#!/usr/bin/env bats
# An installation works away from the place that it was built for.
# shellcheck disable=SC2154,SC2086
load helpers

@test "the wrappers quote a path with a space as CMake expects, and as a shell does" {
    local prefix="$PWD/a \"\$b\` \\c"
    cp -a "$STAGE" "a b"
    run "a b/bin/mpicc" -show
    expect 0 "* -I\"$PWD/a b/include\" -L\"$PWD/a b/lib\" -Wl,\"-rpath,$PWD/a b/lib\" *"
    mv "a b" "$prefix"
    eval "set -- $("$prefix/bin/mpicc" -showme:link)"
    [[ $1 == "-L$prefix/lib" && $2 == "-Wl,-rpath,$prefix/lib" ]]
}

@test "pkg-config gives flags that work from a path with a space" {
    cp -a "$STAGE" "a b"
    PKG_CONFIG_PATH="$PWD/a b/lib/pkgconfig" pkg-config --cflags --libs mpi-c |
        xargs cc $TEST_CFLAGS "$SOURCE/examples/hello_mpi.c" -o hello
    ldd hello | grep -F "$PWD/a b/lib/"
}

# bats test_tags=unsanitized
@test "a front finds the library when both are links to deleted files" {
    mkdir -p lib/muster
    cp "$STAGE/lib/libmpi_abi.so.1" core
    cp "$STAGE/lib/muster/libmuster_mpich.so" front
    local core front
    exec {core}<core {front}<front
    rm core front
    ln -s "/proc/$BASHPID/fd/$core" lib/libmpi_abi.so.1
    ln -s "/proc/$BASHPID/fd/$front" lib/muster/libmuster_mpich.so
    run limited python3 -c 'import ctypes
mpi = ctypes.CDLL("lib/muster/libmuster_mpich.so")
print(mpi.MPI_Init(None, None), mpi.MPI_Finalize())'
    expect 0 "0 0"
}
