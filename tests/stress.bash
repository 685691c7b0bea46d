# What stress.bats and apps/stress.bats share.
# shellcheck disable=SC2154

# check_stress LEVEL BUDGET MPIRUN OPTION... - each call takes the next seed. The line that it prints
# has all that is needed to repeat a run that failed or hung.
check_stress() {
    local command=("${@:3}" -x "SEED=$((++SEED))" -x "EFFORT=${EFFORT:-1}")
    [[ $2 == default ]] || command+=(-x "MUSTER_EAGER_BUDGET=$2")
    command+=("$PROGRAMS/stress" "$1")
    echo "${command[*]}"
    run "${command[@]}"
    expect 0 "1 cases passed on * ranks"
}
