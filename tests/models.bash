# What models.bats and apps/models.bats share.
# shellcheck disable=SC2034,SC2154

# Values of coll_algorithms that between them force every algorithm.
ALGORITHMS=(
    "barrier_dissemination,bcast_binomial,reduce_binomial,allreduce_doubling,reduce_scatter_through_root,gather_linear,scatter_linear,allgather_bruck,alltoall_pairwise"
    "bcast_pipeline,reduce_binomial,allreduce_halving,reduce_scatter_through_root,gather_binomial,scatter_binomial,allgather_bruck,alltoall_bruck"
    "bcast_pipeline,reduce_ring,allreduce_ring,reduce_scatter_ring,gather_binomial,scatter_binomial,allgather_ring,alltoall_bruck"
    "barrier_direct,bcast_direct,allreduce_direct"
)
BY_HOST=barrier_by_host,bcast_by_host,reduce_by_host,allreduce_by_host

# check_collectives MPIRUN OPTION... - each call takes the next seed.
check_collectives() {
    echo "SEED=$((++SEED)) $*"
    run "$@" -x "SEED=$SEED" -x "EFFORT=${EFFORT:-1}" "$PROGRAMS/collective_model"
    expect 0 "digest *" "4 cases passed on * ranks"
}

# check_files MPIRUN OPTION... - each call takes the next seed.
check_files() {
    echo "SEED=$((++SEED)) $*"
    run "$@" -x "SEED=$SEED" -x "EFFORT=${EFFORT:-1}" "$PROGRAMS/file_model"
    expect 0 "1 cases passed on * ranks"
}

check_matching() {
    local settings
    for settings in "btl sm" "btl tcp" "eager_budget 4096"; do
        echo "SEED=$((++SEED)) $settings"
        # shellcheck disable=SC2086
        run mpirun -np 4 --mca $settings -x "SEED=$SEED" "$PROGRAMS/matching"
        expect 0 "1 cases passed on 4 ranks"
    done
}
