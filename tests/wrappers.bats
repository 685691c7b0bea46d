#!/usr/bin/env bats
# The compiler wrappers, and the other ways to build against an installation.
# shellcheck disable=SC2086,SC2046
load helpers

@test "the wrappers compile C89 and C++, in steps and with odd file names" {
    cp "$SOURCE/examples/hello_mpi.c" "a *b.cpp"
    echo '#include <mpi.h>' >old.c
    mpicc -std=c89 -pedantic -Werror -c old.c
    mpicxx -Wall -Wextra -pedantic -Werror -c "a *b.cpp"
    mpic++ $TEST_CFLAGS "a *b.o" -o hello
    run mpirun -np 1 ./hello
    expect 0 "Hello from rank 0 of 1 *"
    mpicc -v
}

@test "the wrappers show their command, and take another compiler" {
    local link="-L$STAGE/lib -Wl,-rpath,$STAGE/lib -Wl,--enable-new-dtags -lmpi_abi"
    MUSTER_CC="ccache cc" run mpicc -show x.c
    expect 0 "ccache cc -I$STAGE/include x.c $link"
    run mpicxx --showme:compile
    expect 0 "-I$STAGE/include"
    run mpicc -showme:link
    expect 0 "$link"
}

@test "the wrappers answer Open MPI's and MPICH's questions, and refuse others" {
    while IFS='|' read -r question answer; do
        OMPI_CC=clang run mpicc $question
        expect 0 "$answer"
    done <<TABLE
--showme:command|clang
--showme:incdirs|$STAGE/include
-showme:libdirs|$STAGE/lib
--showme:libs|mpi_abi
--showme:version|Muster [0-9]*.[0-9]*.[0-9]*
-show-compile-info|-I$STAGE/include
-show-link-info|-L$STAGE/lib * -lmpi_abi
-compile_info|clang -I$STAGE/include
-link-info -cc=gcc|gcc -I$STAGE/include -L$STAGE/lib * -lmpi_abi
TABLE
    MUSTER_CC=mpicc limited mpicc -c "$SOURCE/examples/hello_mpi.c"
    run mpicc -cc= x.c
    expect 2 "mpicc: the compiler's name is empty; see man mpicc"
    run mpicc --showme:colour
    expect 2 "mpicc: unknown option '-showme:colour'; see man mpicc"
}

@test "what the wrappers show can be given to a shell, wherever Muster has been moved" {
    cp -a "$STAGE" "it's \$here"
    cp "$SOURCE/examples/hello_mpi.c" "a *b.c"
    eval "$("./it's \$here/bin/mpicc" -show $TEST_CFLAGS "a *b.c" -o hello)"
    readelf -d hello | grep -F "[$PWD/it's \$here/lib]"
    run mpirun -np 1 ./hello
    expect 0 "Hello from rank 0 of 1 *"
}

@test "pkg-config, and a plain -I -L -lmpi, build a program" {
    for name in muster mpi mpi-c mpi-cxx; do
        cc $TEST_CFLAGS "$SOURCE/examples/hello_mpi.c" -o hello \
            $(PKG_CONFIG_PATH=$STAGE/lib/pkgconfig pkg-config --cflags --libs $name)
        run mpirun -np 1 ./hello
        expect 0 "Hello from rank 0 of 1 *"
    done
    c++ $TEST_CFLAGS -x c++ "$SOURCE/examples/hello_mpi.c" -o plain -I"$STAGE/include" -L"$STAGE/lib" -lmpi
    LD_LIBRARY_PATH=$STAGE/lib run mpirun -np 1 ./plain
    expect 0 "Hello from rank 0 of 1 *"
}
