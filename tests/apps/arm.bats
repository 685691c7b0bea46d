#!/usr/bin/env bats
# The launcher and the library, cross-compiled for 64-bit Arm and run under QEMU in the Arm lab.
# shellcheck disable=SC2153,SC2154
load ../helpers
load ../models

ARM_LAB=$SOURCE/tests/lab/arm-lab
ARM=$BUILD/arm
ARM_STAGE=$ARM/stage/usr/local
SUITES=(p2p collectives datatypes comms errors requests groups objects windows files threads)
MODELS=(matching type_maps collective_model simd_reductions float16)
export LIMIT=300

setup_file() {
    "$ARM_LAB" check >/dev/null || return 0
    mkdir -p "$ARM" && cd "$ARM" || return
    local programs=("${SUITES[@]}" "${MODELS[@]}")
    "$ARM_LAB" make all
    "$ARM_LAB" make "${programs[@]/#/tests/mpi/}" tests/unit/{common,transport}
}

setup() {
    local why
    why=$("$ARM_LAB" check) || lacks arm "$why"
    cd "$BATS_TEST_TMPDIR" || return
}

# passes RANKS PROGRAM [OPTION...] - runs Arm's build of both mpirun and the program.
passes() {
    run limited "$ARM_LAB" run "$ARM_STAGE/bin/mpirun" -np "$1" "${@:3}" "$ARM_LAB" run "$ARM/tests/mpi/$2"
    [[ $status == 0 && $output == *" cases passed on $1 ranks" ]] || { echo "$*" && return 1; }
}

@test "on Arm, the library's suites pass over shared memory" {
    for program in "${SUITES[@]}"; do passes 4 "$program"; done
}

@test "on Arm, the library's suites pass over TCP" {
    for program in "${SUITES[@]}"; do passes 3 "$program" --mca btl tcp; done
}

@test "on Arm, matching, datatypes and collectives follow their models" {
    passes 4 matching
    passes 2 type_maps
    for algorithms in "" "${ALGORITHMS[@]}"; do
        passes 6 collective_model --mca coll_algorithms "$algorithms"
    done
}

@test "reductions use NEON, and give the bits that plain ones do" {
    aarch64-linux-gnu-objdump -d "$ARM_STAGE/lib/libmpi_abi.so.1" >code
    for instruction in 'fadd\s+v[0-9]+\.4s' 'fadd\s+v[0-9]+\.2d' 'umax\s+v[0-9]+\.16b'; do
        grep -qE "$instruction" code
    done
    passes 1 simd_reductions
    passes 2 float16
}

@test "on Arm, Fortran's three interfaces work" {
    local fortran=$SOURCE/tests/fortran
    "$ARM_STAGE/bin/mpicc" -c "$fortran/modern.c"
    for sources in legacy.f arguments.f90 callbacks.f90 sections.F90 modern.f90; do
        local c_half=()
        [[ $sources != modern.f90 ]] || c_half=(modern.o)
        "$ARM_STAGE/bin/mpifort" "$fortran/$sources" "$fortran/checks.f90" "${c_half[@]}" -o program
        run mpirun -np 3 "$ARM_LAB" run ./program
        expect 0 passed
    done
}

@test "on Arm, the unit tests of the common code and of shared memory pass" {
    cd "$SOURCE/tests"
    limited "$ARM_LAB" run "$ARM/tests/unit/common"
    limited "$ARM_LAB" run "$ARM/tests/unit/transport"
}
