#!/usr/bin/env bats
# Our own tests, built by each other MPI's wrappers. All run on Muster's library, and those that ask
# nothing more than that MPI has must give the same output on its own.
# shellcheck disable=SC2154,SC2086
load ../helpers
load ../fronts

export LIMIT=120

setup_file() { lab_up 2; }
teardown_file() { lab_down; }

IN_C=(conversions p2p collectives datatypes comms errors requests groups objects windows files threads
    matching type_maps collective_model mismatches many_objects window_locks stress)
IN_FORTRAN=(legacy arguments callbacks mixed)

# all_pass PEER 'OPTIONS FOR ITS OWN LIBRARY' PROGRAM... - those programs also run on that library.
all_pass() {
    local program hosts
    use_peer "$1"
    build_theirs "${IN_C[@]}" progress reentrant
    build_their_fortran "${IN_FORTRAN[@]}"
    for hosts in localhost:4 n1:2,n2:2; do
        for program in "${IN_C[@]}" "${IN_FORTRAN[@]}"; do
            echo "$program on $hosts"
            run lab_mpirun --library muster -H $hosts "./$program"
            [[ $status == 0 && ${lines[-1]} == *passed* ]]
            [[ " ${*:3} " == *" $program "* ]] || continue
            local on_muster=$output
            run --separate-stderr lab_mpirun -H $hosts $2 "./$program"
            expect 0 "$on_muster"
        done
    done
    for program in progress reentrant; do
        run swapped -np 2 "./$program"
        expect 0 "* cases passed on 2 ranks"
    done
}

# The lab's hosts share a kernel, so UCX would use shared memory between them.
MPICH_OPTIONS='-x UCX_TLS=tcp,self'
# Over TCP, MPICH 4 often hangs in MPI_Finalize, under its own launcher too.
MPICH_4_OPTIONS='-x UCX_TLS=sysv,self'
INTEL_OPTIONS='-x I_MPI_FABRICS=ofi -x FI_PROVIDER=tcp'
# Open MPI 5's han component gathers wrongly into a resized datatype.
OPEN_MPI_OPTIONS='--mca pml ob1 --mca btl self,vader,tcp --mca coll ^han'

# The other programs use calls that the peer lacks, or check what the standard leaves to a library.
@test "built by MPICH 4" { all_pass mpich4 "$MPICH_4_OPTIONS" conversions datatypes legacy; }
@test "built by MPICH 5" { all_pass mpich5 "$MPICH_OPTIONS" conversions datatypes collectives; }
@test "built by Intel MPI" { all_pass impi-devel "$INTEL_OPTIONS" conversions datatypes collectives; }
@test "built by Open MPI 4" { all_pass ompi4 "$OPEN_MPI_OPTIONS" conversions collectives legacy; }
@test "built by Open MPI 5" { all_pass ompi5 "$OPEN_MPI_OPTIONS" collectives legacy; }

@test "the values, sizes and names are those of Intel MPI" { abi_agrees impi-devel; }

@test "MPICH and Intel MPI have different handles for bfloat16, and both work" {
    for peer in mpich5 impi-devel; do
        use_peer $peer
        build_theirs float16
        run swapped -np 2 ./float16
        expect 0 "2 cases passed on 2 ranks"
    done
}
