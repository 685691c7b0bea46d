#!/usr/bin/env bats
# The Fortran interface: mpif.h, the modules mpi and mpi_f08, and mpifort.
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

@test "mpi_f08 has typed handles and callbacks, an optional ierror and large counts" {
    mpicc $TEST_CFLAGS -c "$FORTRAN/modern.c" -o c_half.o
    passes mpifort "$FORTRAN/modern.f90" c_half.o
    run mpirun --library muster -np 1 ./program
    expect 0 passed
}

@test "array sections with gaps give the right result, or an error, in both modules" {
    passes mpifort -DF08 "$FORTRAN/sections.F90"
    passes mpifort "$FORTRAN/sections.F90"
}

@test "an optimiser keeps the stores to a buffer that a persistent send has" {
    cat >stores.f90 <<'FORTRAN'
use mpi_f08
type(MPI_Request) :: request
call MPI_Init()
call send_two
call MPI_Finalize()
contains
subroutine send_two
  integer, asynchronous :: sent
  call MPI_Send_init(sent, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
  do i = 1, 2
    sent = i
    call MPI_Start(request)
    call MPI_Recv(n, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    print '(i0)', n
  end do
  call MPI_Request_free(request)
end subroutine
end
FORTRAN
    mpifort $TEST_CFLAGS -O2 stores.f90 -o stores
    run mpirun -np 1 ./stores
    expect 0 1 2
}

@test "spawning passes lists of arguments, and ports and names lose their blanks" {
    passes mpifort "$FORTRAN/spawn.f90"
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
    { echo 'use mpi_f08, only: &' && grep -vE '_(Attr|Keyval)_' functions | paste -sd, | fold -w 120 |
        sed 's/.*/\&&\&/; $s/&$//' && echo end; } >all.f90
    mpifort -fsyntax-only all.f90
    # Each name that a module declares is in the library, which needs no Fortran runtime.
    sed -n 's/.*bind(C,name="\(.*\)")/\1/p' "$SOURCE"/mpi/fortran/mpi{,_f08}.f90 >declared
    run comm -23 <(sort -u declared) symbols
    expect 0 ""
    sed -En 's/^(subroutine|function) (\w+_f08(ts)?)\(.*/\L\2/p' "$SOURCE/mpi/fortran/mpi_f08.f90" >declared
    [[ $(wc -l <declared) -gt 1100 ]]
    run comm -23 <(sort declared) <(sed 's/_$//' symbols | sort)
    expect 0 ""
    run ! grep gfortran <(readelf -d "$STAGE/lib/libmpi_abi_fortran.so")
}

@test "mpif.h is standard in both source forms, and the module checks arguments" {
    printf '      %s\n' 'implicit none' "include 'mpif.h'" end | tee fixed.f >free.f90
    mpifort -std=f95 -pedantic -Wall -Werror -fsyntax-only fixed.f free.f90
    mpifort -ffixed-line-length-132 -fsyntax-only fixed.f
    printf '%s\n' 'use mpi' 'call MPI_Barrier(MPI_COMM_WORLD)' end >wrong.f90
    run ! mpifort -fsyntax-only wrong.f90
    [[ $output == *"Missing actual argument"*ierror* ]]
    printf '%s\n' 'use mpi_f08' 'call MPI_Barrier(MPI_INTEGER)' end >wrong.f90
    run ! mpifort -fsyntax-only wrong.f90
    [[ $output == *"no specific subroutine"*mpi_barrier* ]]
}

@test "mpif.h has MPI_SIZEOF" {
    printf '%s\n' "include 'mpif.h'" 'complex(8) z(2, 3, 4)' 'call MPI_Sizeof(z, m, ierror)' \
        'call MPI_Sizeof(1_2, n, ierror)' "print '(i0)', m, n" end >sizes.f90
    mpifort $TEST_CFLAGS sizes.f90 -o sizes
    run ./sizes
    expect 0 16 2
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

@test "a profiler of MPI_ISEND sees the mpi module's calls, and one of mpi_f08 uses the standard's names" {
    cat >profiled.f90 <<'FORTRAN'
subroutine MPI_Isend(buf, count, datatype, dest, tag, comm, request, ierror)
  integer :: buf(*), count, datatype, dest, tag, comm, request, ierror
  print '(a)', 'sent'
  call PMPI_Isend(buf, count, datatype, dest, tag, comm, request, ierror)
end subroutine
subroutine MPI_Finalize_f08(ierror)
  use mpi_f08, only: PMPI_Finalize
  integer, optional, intent(out) :: ierror
  print '(a)', 'ended'
  call PMPI_Finalize(ierror)
end subroutine
FORTRAN
    printf '%s\n' 'use mpi, only: MPI_Isend, MPI_INTEGER, MPI_PROC_NULL, MPI_COMM_SELF' \
        'use mpi_f08, only: MPI_Init, MPI_Finalize' 'call MPI_Init()' \
        'call MPI_Isend(1, 1, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, n, i)' \
        'call MPI_Finalize()' end >main.f90
    mpifort $TEST_CFLAGS profiled.f90 main.f90 -o profiled
    run mpirun -np 1 ./profiled
    expect 0 sent ended
}

@test "mpifort shows its command, takes another compiler, and links only what is used" {
    MUSTER_FC="ccache f95" run mpifort -show x.f
    expect 0 "ccache f95 -I$STAGE/include *x.f -L$STAGE/lib * -lmpi_abi_fortran -lmpi_abi"
    passes mpifort -Wl,--as-needed "$FORTRAN/legacy.f"
}
