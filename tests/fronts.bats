#!/usr/bin/env bats
# The fronts: Muster's library under the ABIs of MPICH and Open MPI. apps/fronts.bats runs more
# programs through them, and swap.bats tests how mpirun has them loaded.
# shellcheck disable=SC2154,SC2086,SC2030,SC2031
load helpers
load fronts

# bats test_tags=unsanitized
@test "the values, sizes and names are those of MPICH 4 and 5" {
    abi_agrees mpich4
    abi_agrees mpich5
}

# bats test_tags=unsanitized
@test "the values, sizes and names are those of Open MPI 4 and 5" {
    abi_agrees ompi4
    abi_agrees ompi5
}

some_tests_pass() {
    local program in_c=(conversions errors objects requests files) in_fortran=(arguments callbacks mixed spawn)
    use_peer "$1"
    build_theirs "${in_c[@]}"
    build_their_fortran "${in_fortran[@]}"
    for program in "${in_c[@]}" "${in_fortran[@]}"; do
        run swapped -np 3 "./$program"
        expect 0 "*passed*"
    done
}

@test "our tests pass when MPICH has built them" { some_tests_pass mpich4; }
@test "our tests pass when Open MPI has built them" { some_tests_pass ompi4; }

@test "the conversions' test holds for the standard ABI too" {
    run mpirun -np 2 "$PROGRAMS/conversions"
    expect 0 "12 cases passed on 2 ranks"
}

@test "one job mixes the three ABIs" {
    for peer in mpich4 ompi4; do
        use_peer $peer
        build_theirs collectives
        mv collectives $peer
    done
    run swapped -np 1 ./mpich4 : -np 1 "$PROGRAMS/collectives" : -np 1 ./ompi4
    expect 0 "* cases passed on 3 ranks"
}

@test "a front names Muster and its ABI, and a call that it lacks gives an error that names it" {
    cat >lacking.cc <<'C'
#include <mpi.h>
#include <stdio.h>
extern "C" int PMPIX_Comm_iagree(MPI_Comm) __attribute__((weak));
int main(int argc, char **argv)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Init(&argc, &argv);
    MPI_Get_library_version(version, &length);
    fprintf(stderr, "%.*s\n", length, version);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, argc > 1 ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
    int code = PMPIX_Comm_iagree(MPI_COMM_WORLD);
    MPI_Finalize();
    return code != MPI_ERR_UNSUPPORTED_OPERATION;
}
C
    need_peers
    for abi in mpich:MPICH "openmpi:Open MPI"; do
        "mpicxx.${abi%:*}" $TEST_CFLAGS -Wl,-z,now lacking.cc -o lacking
        run swapped -np 1 ./lacking returns
        expect 0 "Muster *, presenting ${abi#*:}'s ABI, *" "muster: *MPIX_Comm_iagree is not supported*"
        run -55 swapped -np 1 ./lacking
    done
}

@test "a message about a bad rank or tag has the number that the program passed" {
    printf '%s\n' '#include <mpi.h>' '#include <stdlib.h>' 'int main(int argc, char **argv)' \
        '{ MPI_Init(0, 0); MPI_Send(0, 0, MPI_INT, atoi(argv[1]), atoi(argv[2]), MPI_COMM_WORLD); }' >wrong.c
    use_peer mpich4
    their_cc $TEST_CFLAGS wrong.c -o wrong
    run swapped -np 1 ./wrong -2 0
    expect 6 "muster: rank 0: MPI_Send: dest is -2, but *" "mpirun: *"
    run swapped -np 1 ./wrong 0 -1
    expect 4 "muster: rank 0: MPI_Send: the tag is negative (-1) *" "mpirun: *"
}

# bats test_tags=unsanitized
@test "another library's constructor may call MPI before the front's has run" {
    printf '%s\n' '#include <stdio.h>' 'int MPI_Initialized(int *);' '__attribute__((constructor)) void early(void)' \
        '{ int flag = 7; MPI_Initialized(&flag); printf("%d\n", flag); }' >early.c
    cc -shared -fPIC early.c -o libearly.so
    use_peer mpich4
    their_cc "$SOURCE/examples/hello_mpi.c" -Wl,--no-as-needed -lmpich "$PWD/libearly.so" -o hello
    run swapped -np 1 ./hello
    expect 0 0 "Hello from rank 0 of 1 *"
}

# bats test_tags=unsanitized
@test "a prebuilt profiler sees each call once, and with MPICH's ABI it sees Fortran's too" {
    cat >profiler.c <<'C'
#include <mpi.h>
#include <stdio.h>
int MPI_Comm_free(MPI_Comm *comm)
{ int rc = PMPI_Comm_free(comm); puts(*comm == MPI_COMM_NULL ? "freed" : "kept"); return rc; }
C
    for peer in mpich4 ompi4; do
        use_peer $peer
        their_cc -shared -fPIC profiler.c -o profiler.so
        build_theirs conversions
        run swapped -np 1 -x LD_PRELOAD=./profiler.so ./conversions handles_pass_through_fortran
        expect 0 freed "1 cases passed on 1 ranks"
        their_fc "$SOURCE/examples/heat.f90" -o heat
        run swapped -np 1 -x LD_PRELOAD=./profiler.so ./heat
        if [[ $ABI == mpich ]]; then expect_sorted 0 "After *" freed; else expect 0 "After *"; fi
    done
}

# bats test_tags=unsanitized
@test "Fortran's special addresses work in each of several prebuilt plugins" {
    for peer in mpich4 ompi4; do
        use_peer $peer
        sed '/MPI_Buffer_/d; s/MPI_Bsend/MPI_Send/' "$FORTRAN/plugin.f90" >plugin.f90 # they lack MPI 4.1
        their_fc -fPIC -shared "$FORTRAN/checks.f90" plugin.f90 -o one.so
        cp one.so two.so
        their_cc "$FORTRAN/plugin_host.c" -o host -ldl
        run swapped -np 2 ./host ./one.so ./two.so
        expect 0 "4 runs passed"
    done
}

# bats test_tags=unsanitized
@test "a process that loads both fronts is told so" {
    run limited python3 -c 'import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]' \
        "$STAGE"/lib/muster/libmpi.so.{12,40}
    expect 1 "muster: this process has loaded code for two MPI ABIs (MPICH and Open MPI); *"
}

@test "the fronts hide nobody's MPI, but work from their folder without mpirun" {
    run -1 grep '\.so\.\(12\|40\)' <(ls "$STAGE/lib")
    use_peer ompi4
    build_theirs conversions
    LD_LIBRARY_PATH=$STAGE/lib/muster run limited ./conversions other_numbers_stay_invalid
    expect 0 "1 cases passed on 1 ranks"
    LD_LIBRARY_PATH=$STAGE/lib/muster ldd ./conversions | grep -F "$STAGE/lib/muster/libmpi.so.40"
}
