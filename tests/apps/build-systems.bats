#!/usr/bin/env bats
# Build systems find an installed Muster, on a machine that also has Open MPI and MPICH.
# shellcheck disable=SC2154,SC2046
load ../helpers

copy_programs() {
    cp "$SOURCE/examples/hello_mpi.c" "$SOURCE/examples/heat.f90" .
    cp hello_mpi.c hello.cpp
}

# expect_ours PROGRAM... - each is linked to Muster alone, and runs.
expect_ours() {
    for program; do
        [[ $(ldd "$program" | grep -o '/.*libmpi[^ ]*' | xargs realpath | xargs dirname | sort -u) == "$STAGE/lib" ]]
        run mpirun -np 2 "$program"
        [[ $status == 0 && ($output == *"rank 1 of 2"* || $output == "After 2000 steps"*) ]]
    done
}

write_cmake_project() {
    copy_programs
    cat >CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.10)
project(user C CXX Fortran)
find_package(MPI 5.0 REQUIRED COMPONENTS C CXX Fortran)
if(NOT MPI_Fortran_HAVE_F08_MODULE OR NOT MPI_Fortran_HAVE_F90_MODULE OR NOT MPI_Fortran_HAVE_F77_HEADER)
  message(FATAL_ERROR "One of Fortran's modules, or its header, was not found")
endif()
add_executable(c hello_mpi.c)
add_executable(cxx hello.cpp)
add_executable(fortran heat.f90)
target_link_libraries(c MPI::MPI_C)
target_link_libraries(cxx MPI::MPI_CXX)
target_link_libraries(fortran MPI::MPI_Fortran)
enable_testing()
add_test(NAME two COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:c>)
set_tests_properties(two PROPERTIES PASS_REGULAR_EXPRESSION "rank 1 of 2")
CMAKE
}

@test "CMake's FindMPI finds C, C++ and Fortran on the PATH" {
    write_cmake_project
    cmake -B out
    cmake --build out
    expect_ours out/{c,cxx,fortran}
    limited ctest --test-dir out
}

@test "CMake's FindMPI follows MPI_HOME" {
    write_cmake_project
    PATH=/usr/bin:/bin cmake -B out "-DMPI_HOME=$STAGE"
    cmake --build out
    expect_ours out/{c,cxx,fortran}
    grep -Fx "MPIEXEC_EXECUTABLE:FILEPATH=$STAGE/bin/mpiexec" out/CMakeCache.txt
}

@test "Meson finds C, C++ and Fortran: by the wrappers, or in place of an installed Open MPI" {
    copy_programs
    cat >meson.build <<'MESON'
project('user', 'c', 'cpp', 'fortran')
foreach language, source : {'c': 'hello_mpi.c', 'cpp': 'hello.cpp', 'fortran': 'heat.f90'}
  executable(language, source, dependencies: dependency('mpi', language: language))
endforeach
MESON
    for setting in PKG_CONFIG_LIBDIR=/none "PKG_CONFIG_PATH=$STAGE/lib/muster-open-mpi"; do
        rm -rf out
        env "$setting" meson setup out
        meson compile -C out
        expect_ours out/{c,cpp,fortran}
    done
}

@test "Autoconf's probes pass through the wrappers" {
    copy_programs
    cat >configure.ac <<'M4'
AC_INIT([user], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
AC_PROG_CXX
AC_PROG_FC
AC_CHECK_HEADER([mpi.h], [], [AC_MSG_ERROR([no header])])
AC_CHECK_FUNCS([MPI_Init MPI_Get_accumulate MPI_Session_init], [], [AC_MSG_ERROR([no function])])
AC_CHECK_FUNC([MPI_Absent], [AC_MSG_ERROR([anything links])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
M4
    printf '%s\n' 'bin_PROGRAMS = c cxx fortran' c_SOURCES=hello_mpi.c cxx_SOURCES=hello.cpp \
        fortran_SOURCES=heat.f90 >Makefile.am
    autoreconf -i
    ./configure CC=mpicc CXX=mpicxx FC=mpifort
    make
    expect_ours ./{c,cxx,fortran}
}

@test "pkg-config builds Fortran" {
    copy_programs
    gfortran heat.f90 -o heat $(PKG_CONFIG_PATH=$STAGE/lib/pkgconfig pkg-config --cflags --libs mpi-fort)
    expect_ours ./heat
}
