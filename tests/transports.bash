# The transports that can carry messages between lab hosts, and the suite that each must pass.
# shellcheck disable=SC2154,SC2034

NEWER=$CONDA/fabrics/lib # conda-forge's libfabric and UCX; the other rows use the system's

# NAME | what --report-transports says | mpirun's options
TRANSPORTS="\
tcp|tcp|--mca pml ob1
ofi-rxm|ofi (tcp;ofi_rxm on eth0, libfabric *)|--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include tcp;ofi_rxm
ofi-rxd|ofi (udp;ofi_rxd on eth0, libfabric *)|--mca pml cm -x FI_PROVIDER=udp
ofi-newer|ofi (tcp on eth0, libfabric 2.*)|--mca pml cm --mca ofi_library $NEWER/libfabric.so.1
efa-double|ofi (efa on *)|--mca pml cm --mca ofi_library $BATS_FILE_TMPDIR/efa.so
ucx|ucx (UCX * with tcp/eth0)|--mca pml ucx
ucx-newer|ucx (UCX 1.[2-9]?* with tcp/eth0)|--mca pml ucx --mca ucx_library $NEWER/libucp.so.0"

LIBRARY="mpirun: library: Muster's, with the standard ABI *"

need_fabrics() {
    "$STAGE/bin/muster-info" --built | grep -qw 'ofi ucx' ||
        lacks fabrics "this build lacks libfabric or UCX; see ./bootstrap deps"
}

# use_transport NAME - sets $OVER to its options, and $REPORTED to the pattern of its report.
use_transport() {
    local options
    [[ $1 == tcp ]] || need_fabrics
    [[ $1 != *-newer ]] || need_conda fabrics
    [[ $1 != efa-double || -e $BATS_FILE_TMPDIR/efa.so ]] || build_efa_double "$BATS_FILE_TMPDIR/efa.so"
    IFS='|' read -r _ REPORTED options < <(grep "^$1|" <<<"$TRANSPORTS")
    read -ra OVER <<<"$options"
}

# passes HOSTS PROGRAM [ARGUMENT...] - the program passes, and reports the transport in use.
passes() {
    echo "$*"
    run lab_mpirun -H "$1" --report-transports "${OVER[@]}" "$PROGRAMS/$2" "${@:3}"
    output=$(grep -v ^digest <<<"$output" | LC_ALL=C sort -r)
    expect 0 "muster: rank 0: transports: shm within a host, and $REPORTED between hosts, since *" \
        "$LIBRARY" "* passed on * ranks"
}

whole_suite_passes() {
    local program
    use_transport "$1"
    for program in p2p collectives datatypes comms errors requests groups objects windows files threads \
        matching type_maps collective_model; do
        passes n1:2,n2,n3 "$program"
    done
    passes n1,n2 float16
    passes n1:2,n2,n3 window_locks
    passes n1,n2 progress
    passes n1,n2 fabric messages_near_the_eager_limit_arrive_whole
    # EFA and rxd can only be polled. The case is about the transport's sleep, and not the thread's.
    [[ $1 == @(efa-double|ofi-rxd) ]] || MUSTER_PROGRESS_THREAD=0 passes n1,n2 fabric an_idle_rank_seldom_wakes
    MUSTER_SPIN_US=0 passes n1,n2 fabric every_message_wakes_its_receiver
    passes n1,n2 lifetime open init finalize close
    passes n1,n2 lifetime init leak finalize
    passes n1,n2,n3 volume flood
    # rxm makes buffers 1,024 at a time, which at their usual size is more than this case allows.
    FI_OFI_RXM_BUFFER_SIZE=8192 passes n1,n2 volume flood_a_window
    passes n1,n2 volume beyond_4_gib
    MUSTER_SPIN_US=0 passes n1,n2 p2p
    MUSTER_EAGER_BUDGET=0 passes n1,n2,n3 collectives
}
