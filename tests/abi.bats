#!/usr/bin/env bats
# The standard ABI, checked against MPICH 5's.
# shellcheck disable=SC2086
load helpers

their_cc() {
    MPICH_CC=cc "$MPICH5/bin/mpicc_abi" "$@"
}

# What a header says once comments are gone, macros included.
expand() {
    echo '#include <mpi.h>' | "$1" -E -P -dD -x c -
}

functions() {
    expand "$1" | grep -v '^typedef' | grep -oP '^\w+ \KP?MPI_\w+(?=\()' | sort
}

@test "every constant has the standard's value and type" {
    need_conda mpich5
    {
        printf '%s\n' '#include <mpi.h>
            #include <stddef.h>
            #include <stdio.h>
            #define SHOW(x) printf("%s %lld %zu\n", #x, (long long)(x), sizeof(x));
            int main(void) {
            SHOW(sizeof(MPI_Status)) SHOW(offsetof(MPI_Status, MPI_TAG))
            SHOW(offsetof(MPI_Status, MPI_ERROR)) SHOW(sizeof(MPI_Aint))
            SHOW(sizeof(MPI_Offset)) SHOW(sizeof(MPI_Count))'
        # Names from both headers, so that one which either lacks is a compile error. The standard
        # ABI does not have those that MPI 3.0 removed.
        { expand their_cc && expand mpicc; } | grep -oP '^(#define| +) ?\KMPI_[A-Z0-9_]+(?= +\S)' |
            grep -vxE 'MPI_(ABI|LB|UB|COMBINER_(HVECTOR|HINDEXED|STRUCT)_INTEGER)' | sort -u | sed 's/.*/SHOW(&)/'
        echo '}'
    } >constants.c
    their_cc constants.c -o theirs
    cc -I"$STAGE/include" constants.c -o ours
    diff <(./theirs) <(./ours)
    [[ $(./ours | wc -l) -gt 350 ]]
}

@test "every function and callback has the standard's signature" {
    need_conda mpich5
    diff <(functions their_cc) <(functions mpicc)
    # C accepts a declaration twice only if the two agree.
    {
        echo '#include <mpi.h>'
        expand their_cc | grep -P '^(\w+ P?MPI_\w+\(|typedef \w+ \(MPI_\w+\)|typedef struct MPI_\w+\*)'
    } >both.c
    mpicc -Werror -c both.c
    [[ $(wc -l <both.c) -gt 1350 ]]
}

@test "the library exports those functions, and those for the fronts" {
    diff <({ functions mpicc && printf '%s\n' MPIX_Query_cuda_support muster_present_abi muster_check_network muster_section_{open,close} muster_direct_{Irecv,Isend,Send,Waitall}; } | sort) <(nm -D --defined-only "$STAGE/lib/libmpi_abi.so.1" | cut -d' ' -f3 | sort)
    readelf -d "$STAGE/lib/libmpi.so" | grep -qF 'soname: [libmpi_abi.so.1]'
}

@test "a binary from MPICH's mpicc_abi runs on our library" {
    need_conda mpich5
    for program in scenario p2p collectives; do
        their_cc $TEST_CFLAGS -Wl,--enable-new-dtags "$SOURCE/tests/mpi/$program.c" -o "$program"
    done
    export LD_LIBRARY_PATH=$STAGE/lib
    run mpirun -np 2 ./scenario show_library
    expect_sorted 0 "1 cases passed*" Muster
    for program in p2p collectives; do
        run mpirun -np 3 "./$program"
        expect 0 "* cases passed on 3 ranks"
    done
}

@test "a binary from our mpicc runs on MPICH's library, under either launcher" {
    need_conda mpich5
    for program in scenario datatypes collectives; do
        mpicc "$SOURCE/tests/mpi/$program.c" -o "$program"
    done
    run mpirun -np 2 -x "LD_LIBRARY_PATH=$MPICH5/lib" -x UCX_TLS=sm,self ./scenario show_library
    expect_sorted 0 "1 cases passed*" MPICH
    for program in datatypes collectives; do
        LD_LIBRARY_PATH=$MPICH5/lib UCX_TLS=sm,self run limited "$MPICH5/bin/mpiexec" -n 2 "./$program"
        expect 0 "* cases passed on 2 ranks"
    done
}

@test "a profiler sees each call once" {
    cat >profiler.c <<'C'
#include <mpi.h>
#include <stdio.h>
int MPI_Reduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm)
{ puts("reduce"); return PMPI_Reduce(in, out, count, type, op, root, comm); }
int MPI_Send(const void *in, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{ puts("send"); return PMPI_Send(in, count, type, dest, tag, comm); }
C
    mpicc $TEST_CFLAGS profiler.c "$SOURCE/examples/reduce_sum.c" -o profiled
    run mpirun -np 2 ./profiled
    expect_sorted 0 "2 ranks say *" reduce reduce
}
