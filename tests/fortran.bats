#!/usr/bin/env bats
# The Fortran interface: mpif.h, the mpi module, and mpifort.
# shellcheck disable=SC2086
load helpers

FORTRAN=$SOURCE/tests/fortran

setup() {
    [[ -e $STAGE/bin/mpifort ]] || lacks fortran "Muster was configured without gfortran"
    cd "$BATS_TEST_TMPDIR" || return
}

# passes WRAPPER ARGUMENT... - builds a program that checks itself, and runs it.
passes() {
    "$@" $TEST_CFLAGS "$FORTRAN/checks.f90" -o program
    for ranks in 1 3; do
        run mpirun -np $ranks ./program
        expect 0 passed
    done
}

@test "an old solver's calls work from fixed form with mpif.h" {
    passes mpif77 "$FORTRAN/legacy.f"
}

@test "the module passes strings, LOGICALs, indices, arrays of handles and special addresses" {
    passes mpif90 "$FORTRAN/arguments.f90"
}

@test "the library calls Fortran's callbacks" {
    passes mpifort "$FORTRAN/callbacks.f90"
}

@test "C and Fortran share handles, statuses and attributes" {
    mpicc $TEST_CFLAGS -c "$FORTRAN/mixed.c" -o c_half.o
    passes mpifort "$FORTRAN/mixed.f90" c_half.o
}

@test "the special addresses work in each of several plugins" {
    sed "/^ *use mpi/d; s/^ *implicit none/&\ninclude 'mpif.h'/" "$FORTRAN/plugin.f90" >included.f90
    mpifort $TEST_CFLAGS -fPIC -c "$FORTRAN/plugin.f90" included.f90 "$FORTRAN/checks.f90"
    mpicc $TEST_CFLAGS "$FORTRAN/plugin_host.c" -o host -ldl
    mpifort $TEST_CFLAGS -shared plugin.o checks.o -o module.so
    mpifort $TEST_CFLAGS -shared included.o checks.o -o included.so
    # Some build systems hide every symbol but the entry point.
    echo '{ global: run; local: *; };' >exports
    mpifort $TEST_CFLAGS -shared -fuse-ld=bfd -Wl,--version-script=exports plugin.o checks.o -o hidden.so
    # A partial link gives the plugin its own copy of the common block, as linkers other than GNU's do.
    ld -r -d plugin.o checks.o -o own.o
    mpifort $TEST_CFLAGS -shared own.o -o own1.so
    cp own1.so own2.so
    for plugins in "./module.so ./own1.so ./included.so ./own2.so ./hidden.so" \
        "./own1.so ./hidden.so ./own2.so ./included.so ./module.so"; do
        run mpirun -np 2 ./host $plugins
        expect 0 "10 runs passed"
    done
}

@test "recent calls work from Fortran, and bad ones return errors" {
    mpifort $TEST_CFLAGS "$FORTRAN/edges.f90" "$FORTRAN/checks.f90" -o edges
    run mpirun -np 1 ./edges
    expect_sorted 0 'mpirun: cannot spawn*./missing*' passed
}

@test "the Fortran example gives one answer at any number of ranks" {
    mpifort $TEST_CFLAGS -std=f2018 -Wall -Werror "$SOURCE/examples/heat.f90" -o heat
    for ranks in 1 4; do
        run mpirun -np $ranks ./heat
        expect 0 "After 2000 steps the largest error is 4.66E-06"
    done
}

@test "every function has a Fortran entry point and an interface" {
    nm -D --defined-only "$STAGE/lib/libmpi_abi.so.1" | cut -d' ' -f3 |
        grep -vE '^muster_|MPI_T_|_(c|toint|fromint)$' >functions
    [[ $(wc -l <functions) -gt 800 ]]
    nm -D --defined-only "$STAGE/lib/libmpi_abi_fortran.so" | cut -d' ' -f3 | sort >symbols
    run comm -23 <(sed 's/.*/\L&_/' functions | sort) symbols
    expect 0 ""
    { sed 's/^/use mpi, only: /' functions && echo end; } >all.f90
    mpifort -fsyntax-only all.f90
}

@test "mpif.h is standard in both source forms, and the module checks arguments" {
    printf '      %s\n' 'implicit none' "include 'mpif.h'" end | tee fixed.f >free.f90
    mpifort -std=f95 -pedantic -Wall -Werror -fsyntax-only fixed.f free.f90
    mpifort -ffixed-line-length-132 -fsyntax-only fixed.f
    printf '%s\n' 'use mpi' 'call MPI_Barrier(MPI_COMM_WORLD)' end >wrong.f90
    run ! mpifort -fsyntax-only wrong.f90
    [[ $output == *"Missing actual argument"*ierror* ]]
}

@test "the module's arguments have the standard's names" {
    cat >keywords.f90 <<'FORTRAN'
use mpi
integer :: n, list(1), statuses(MPI_STATUS_SIZE, 1)
external :: f
call MPI_Comm_rank(comm=n, rank=n, ierror=n)
call MPI_Send(buf=-1, count=1, datatype=n, dest=0, tag=1, comm=n, ierror=n)
call MPI_Waitall(1, array_of_requests=list, array_of_statuses=statuses, ierror=n)
call MPI_Win_fence(assert=0, win=n, ierror=n)
call MPI_Op_create(user_fn=f, commute=.false., op=n, ierror=n)
call MPI_File_open(n, 'name', n, n, fh=n, ierror=n)
end
FORTRAN
    mpifort -fsyntax-only keywords.f90
}

@test "a Fortran profiler sees each call once" {
    cat >profiler.f90 <<'FORTRAN'
subroutine MPI_Comm_free(comm, ierror)
  integer :: comm, ierror
  print '(a)', 'freed'
  call PMPI_Comm_free(comm, ierror)
end subroutine
FORTRAN
    mpifort $TEST_CFLAGS profiler.f90 "$SOURCE/examples/heat.f90" -o profiled
    run mpirun -np 1 ./profiled
    expect 0 "After *" freed
}

@test "mpifort shows its command, takes another compiler, and links only what is used" {
    MUSTER_FC="ccache f95" run mpifort -show x.f
    expect 0 "ccache f95 -I$STAGE/include *x.f -L$STAGE/lib * -lmpi_abi_fortran -lmpi_abi"
    passes mpifort -Wl,--as-needed "$FORTRAN/legacy.f"
}
