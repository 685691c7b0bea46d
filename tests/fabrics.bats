#!/usr/bin/env bats
# libfabric and UCX: how they are chosen, and how they behave. apps/transports.bats runs every suite.
# bats file_tags=unsanitized
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers
load doubles
load transports

setup_file() { lab_up 5; }
teardown_file() { lab_down; }

REPORT="muster: rank 0: transports:"
FALLBACK="muster: rank 0: using tcp between hosts"
SUM="? ranks say * = 500000500000"

# add_device HOST NAME VENDOR - makes sysfs, on that host alone, list an RDMA device.
add_device() {
    local class=$BATS_FILE_TMPDIR/class-$1
    mkdir -p "$class/infiniband/$2"/{ports/1,device}
    echo "4: ACTIVE" >"$class/infiniband/$2/ports/1/state"
    echo "$3" >"$class/infiniband/$2/device/vendor"
    [[ ! -d $class/net ]] || return 0
    mkdir "$class/net"
    find /sys/class/net -type l -exec cp -P {} "$class/net" \;
    "$LAB" on "$1" mount --bind "$class" /sys/class
}

# drop_fabric HOST - makes what that host sends to the ports in $FABRIC_PORTS vanish, with no error.
FABRIC_PORTS=(-x UCX_TCP_PORT_RANGE=20000-20099 -x FI_TCP_PORT_LOW_RANGE=20000 -x FI_TCP_PORT_HIGH_RANGE=20099)
drop_fabric() {
    "$LAB" on "$1" sh -ec "ip neighbour replace 10.77.0.200 lladdr 02:00:00:00:00:c8 dev eth0
        ip route replace default via 10.77.0.200 table 7
        ip rule add dport 20000-20099 table 7; ip rule add sport 20000-20099 table 7"
}

@test "messages, collectives and windows cross each transport, and a killed peer ends the job" {
    for name in ofi-rxm ofi-rxd ofi-newer efa-double ucx ucx-newer; do
        use_transport "$name"
        passes n1:2,n2 p2p
        passes n1,n2 windows
        run lab_mpirun -H n1,n2 "${OVER[@]}" "$PROGRAMS/scenario" die
        output=${lines[-1]}
        expect 137 "mpirun: rank 1 on n2 was killed by SIGKILL"
    done
    eventually lab_is_idle n1 n2
}

@test "each message wakes a sleeping rank, and bursts of up to 64 KiB each wait for no receiver" {
    use_transport efa-double
    EFA_DOUBLE_MEDIUM=1 passes n1,n2 fabric messages_near_the_eager_limit_arrive_whole
    for name in ofi-rxd ucx; do
        use_transport "$name"
        passes n1,n2 fabric a_burst_does_not_wait_for_its_receiver
    done
    MUSTER_SPIN_US=0 passes n1,n2 fabric every_message_wakes_its_receiver
    build_ucx_verbs_double verbs.so
    MUSTER_UCX_LIBRARY=$PWD/verbs.so MUSTER_SPIN_US=0 passes n1,n2 fabric every_message_wakes_its_receiver
}

@test "a long message arrives whole behind a backlog of short ones" {
    for name in ofi-rxd ofi-rxm; do
        use_transport "$name"
        MUSTER_PROGRESS_THREAD=0 passes n1,n2 fabric a_long_message_follows_a_backlog_of_short_ones
    done
}

@test "messages cross a fabric while either end is outside MPI" {
    for name in efa-double ucx; do
        use_transport "$name"
        MUSTER_FABRIC_CHECK_TIMEOUT=0 passes n1,n2 progress # the check would make the first connection
    done
}

@test "a job that needs neither library loads neither" {
    need_fabrics
    FI_PROVIDER=tcp run lab_mpirun -H n1,n2 --mca mtl_ofi_provider_include tcp --report-transports \
        "$PROGRAMS/scenario" show_fabrics
    expect_sorted 0 "1 cases passed on 2 ranks" "loaded:" \
        "$LIBRARY" "$REPORT shm within a host, and tcp between hosts, since there is no EFA, InfiniBand or RoCE device"
    run lab_mpirun -np 2 --report-transports "$PROGRAMS/scenario" show_fabrics
    expect_sorted 0 "1 cases passed on 2 ranks" "loaded:" "$LIBRARY" "$REPORT shm, since all ranks are on one host"
    run lab_mpirun -H n1,n2 --mca pml cm "$PROGRAMS/scenario" show_fabrics
    expect_sorted 0 "1 cases passed on 2 ranks" "loaded: libfabric"
}

@test "the program keeps its signal handlers and its buffers, and can fork" {
    for name in ofi-rxm efa-double ucx ucx-newer; do
        use_transport "$name"
        IPATH_NO_BACKTRACE='' UCX_DEBUG_SIGNO=1 UCX_ERROR_SIGNALS=SEGV,BUS passes n1,n2 side_effects
    done
}

@test "EFA is chosen where there is a device, and hosts without one are reached by TCP" {
    use_transport efa-double
    export MUSTER_OFI_LIBRARY=$BATS_FILE_TMPDIR/efa.so EFA_DOUBLE_DIRECT=1
    add_device n4 rdmap0s6 0x1d0f
    add_device n5 rdmap0s6 0x1d0f
    run lab_mpirun -H n4,n5:2,n1 --report-transports "$PROGRAMS/collectives"
    expect_sorted 0 "* cases passed on 4 ranks" "$LIBRARY" "$REPORT shm within a host, and ofi (efa on *) between hosts, \
since there is the device rdmap0s6; but tcp to 1 of the 2 other hosts, which lack it"
    FI_PROVIDER=efa run lab_mpirun -H n4,n5 --mca pml ob1 --report-transports "$PROGRAMS/scenario" show_fabrics
    expect_sorted 0 "1 cases passed on 2 ranks" "loaded:" "$LIBRARY" "$REPORT * tcp between hosts, since the setting pml is ob1"
    MUSTER_OFI_LIBRARY='' run lab_mpirun -H n4,n5 --report-transports "$EXAMPLES/reduce_sum"
    expect_sorted 0 "$SUM" "$LIBRARY" "$REPORT * tcp between hosts, since ofi transport: libfabric offers no EFA device *"
}

@test "UCX is chosen where there is InfiniBand, and ranks agree beside a host with EFA" {
    use_transport efa-double
    add_device n2 mlx5_0 0x15b3
    add_device n3 mlx5_0 0x15b3
    add_device n4 rdmap0s6 0x1d0f
    MUSTER_OFI_LIBRARY=$BATS_FILE_TMPDIR/efa.so UCX_TLS=tcp run lab_mpirun -H n2,n3,n4 --report-transports \
        "$PROGRAMS/collectives"
    expect_sorted 0 "* cases passed on 3 ranks" "$LIBRARY" "$REPORT * ucx (UCX * with tcp/*) between hosts, since there is the device mlx5_0; \
but tcp to 1 of the 2 *"
    run lab_mpirun -H n2,n3 --report-transports "$EXAMPLES/reduce_sum"
    expect_sorted 0 "$SUM" "$LIBRARY" "$REPORT * tcp between hosts, since ucx transport: UCX can use no RDMA device; *"
}

@test "openib in a btl list asks for InfiniBand, through UCX" {
    need_fabrics
    add_device n2 mlx5_0 0x15b3
    add_device n3 mlx5_0 0x15b3
    export UCX_TLS=tcp
    for options in "btl self,vader,openib --mca pml ob1" "btl self,smcuda,openib,tcp" "btl ^openib"; do
        # shellcheck disable=SC2086
        run lab_mpirun -H n2:2,n3 --mca $options --report-transports "$EXAMPLES/reduce_sum"
        expect_sorted 0 "$SUM" "$LIBRARY" "$REPORT shm within a host, and ucx (*) between hosts, since there is the device mlx5_0"
    done
    run lab_mpirun -H head,n5 --mca btl self,openib "$EXAMPLES/reduce_sum"
    [[ $status == 16 && $output == *"allow tcp (no fabric is used, since there is no EFA, InfiniBand or RoCE device)"* ]]
}

@test "a fabric whose packets are dropped gives way to TCP, or ends the job if it was forced" {
    use_transport efa-double
    add_device n2 mlx5_0 0x15b3
    add_device n3 mlx5_0 0x15b3
    add_device n4 rdmap0s6 0x1d0f
    add_device n5 rdmap0s6 0x1d0f
    drop_fabric n3
    drop_fabric n5
    export MUSTER_OFI_LIBRARY=$BATS_FILE_TMPDIR/efa.so UCX_TLS=tcp MUSTER_FABRIC_CHECK_TIMEOUT=1
    start_named ucx lab_mpirun -H n1,n2:2,n3 "${FABRIC_PORTS[@]}" "$EXAMPLES/reduce_sum"
    start_named efa lab_mpirun -H n4,n5 "${FABRIC_PORTS[@]}" --report-transports "$EXAMPLES/reduce_sum"
    start_named forced lab_mpirun -H n2,n3:2 "${FABRIC_PORTS[@]}" --mca pml ucx "$EXAMPLES/reduce_sum"
    local why="no answer within 1 s, over"
    finish_named ucx
    expect_sorted 0 "$SUM" "$FALLBACK, since rank 1 cannot reach rank 3: $why UCX * with tcp/eth0"
    finish_named efa
    expect_sorted 0 "$SUM" "$LIBRARY" "$REPORT * tcp between hosts, since rank 0 cannot reach rank 1: $why efa on *"
    finish_named forced
    expect 16 "mpirun: rank 0 on n2 cannot reach rank 1 on n3: $why UCX *; to use TCP instead, give --mca pml ob1"
}

@test "a fabric that reports an error at the start gives way to TCP" {
    use_transport efa-double
    add_device n4 rdmap0s6 0x1d0f
    add_device n5 rdmap0s6 0x1d0f
    export MUSTER_OFI_LIBRARY=$BATS_FILE_TMPDIR/efa.so
    EFA_DOUBLE_NO_POOL=1 run lab_mpirun -H n4,n5 "$EXAMPLES/reduce_sum"
    expect_sorted 0 "$SUM" "$FALLBACK, since rank 0 cannot reach rank 1: Cannot allocate memory, over efa on *ulimit -l"
}

@test "a fabric is not opened with too little locked memory, unless the limit can be raised" {
    use_transport efa-double
    add_device n2 mlx5_0 0x15b3
    add_device n3 mlx5_0 0x15b3
    export UCX_TLS=tcp
    local unprivileged=(setpriv --bounding-set -ipc_lock "$EXAMPLES/reduce_sum")
    local why="KiB of locked memory, which is too little for RDMA; make it unlimited"
    run lab_mpirun -H n1,n2:2,n3 prlimit --memlock=8388608 "${unprivileged[@]}"
    expect_sorted 0 "$SUM" \
        "$FALLBACK that share no fabric, since rank 1 cannot open its ucx transport: ulimit -l allows only 8192 $why"
    run lab_mpirun -H n1,n2 "${OVER[@]}" prlimit --memlock=65536 "${unprivileged[@]}"
    [[ $status == 16 && $output == *"ofi transport: ulimit -l allows only 64 $why"* ]]
    run lab_mpirun -H n1,n2 "${OVER[@]}" prlimit --memlock=65536:8388608 "${unprivileged[@]}"
    expect 0 "$SUM"
}

@test "on EFA, ranks take turns among the nearest NICs, and survive FI_EAGAIN and reordered completions" {
    use_transport efa-double
    local pci=$BATS_TEST_TMPDIR/pci
    mkdir -p "$pci"/0000:00:0{6,7,8}.0
    echo 4000-4095 >"$pci/0000:00:06.0/local_cpulist"
    echo 0-63,64-999 | tee "$pci"/0000:00:0{7,8}.0/local_cpulist
    export EFA_DOUBLE_NICS=0000:00:06.0,0000:00:07.0,0000:00:08.0 EFA_DOUBLE_LOG=$PWD/log
    "$LAB" on n1 mount --bind "$pci" /sys/bus/pci/devices
    run lab_mpirun -H n1:3,n2 "${OVER[@]}" "$PROGRAMS/collectives"
    "$LAB" on n1 umount /sys/bus/pci/devices
    expect 0 "* cases passed on 4 ranks"
    output=$(grep -v rank=3 log | cut -d' ' -f1,2)
    expect_sorted 0 "rank=0 domain=rdmap0s7-rdm" "rank=1 domain=rdmap0s8-rdm" "rank=2 domain=rdmap0s7-rdm"
    grep -P '^rank=3 \S+( \w+=[1-9]\d*){5}$' log
}

@test "an error completion ends the job, and names both ranks" {
    use_transport efa-double
    run lab_mpirun -H n1,n2 --grace 0 "${OVER[@]}" -np 1 -x EFA_DOUBLE_FAIL_AFTER=10 "$PROGRAMS/p2p" : -np 1 "$PROGRAMS/p2p"
    expect 16 "mpirun: rank 0 on n1 cannot reach rank 1 on n2: Input/output error, over efa on *"
}

@test "a forced transport that cannot work is an error" {
    need_fabrics
    fails_with() {
        local text=$1
        shift
        run lab_mpirun "$@" "$EXAMPLES/reduce_sum"
        [[ $status == 16 && $output == *"$text"* && $output != *"ranks say"* ]]
    }
    fails_with "ofi transport: libfabric cannot be loaded (/absent: " -H n1,n2 --mca pml cm --mca ofi_library /absent
    fails_with "ucx transport: UCX cannot be loaded (/absent: " -np 2 --mca pml ucx --mca ucx_library /absent
    fails_with "libfabric offers no suitable provider (FI_PROVIDER is '', and mtl_ofi_provider_include 'efa')" \
        -H n1,n2 --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include efa
    fails_with "ucx transport: UCX cannot start: " -H n1,n2 --mca pml ucx -x UCX_TLS=rc
    fails_with "the settings pml 'cm' and mtl 'psm2' leave no transport" -H n1,n2 --mca pml cm --mca mtl psm2
    fails_with "has not opened the same fabric and provider" --mca pml cm -H n1,n2 \
        -np 1 -x FI_PROVIDER=udp "$EXAMPLES/reduce_sum" : -np 1 -x FI_PROVIDER=tcp
}

@test "ranks whose settings differ still finish together" {
    for setting in OMPI_MCA_pml=ob1 MUSTER_BTL=self,tcp; do
        run lab_mpirun -H n1,head -np 1 -x "$setting" "$EXAMPLES/reduce_sum" : -np 1 "$EXAMPLES/reduce_sum"
        expect 0 "$SUM"
    done
}

@test "a provider over IP does not use docker0" {
    need_fabrics
    for host in n1 n2; do
        "$LAB" on $host sh -ec "ip link add docker0 type bridge; ip link set docker0 up
            ip link add inner master docker0 up type veth peer name outer; ip link set outer up
            ip address add 172.17.0.1/16 dev docker0"
    done
    run lab_mpirun -H n1,n2 --mca pml cm --report-transports "$EXAMPLES/reduce_sum"
    for host in n1 n2; do "$LAB" on $host sh -ec "ip link delete inner; ip link delete docker0"; done
    expect_sorted 0 "$SUM" "$LIBRARY" "$REPORT * ofi (* on eth0, *) between hosts, *"
}

@test "a peer that a finalize query could not reach is reported once a message needs it" {
    need_fabrics
    run lab_mpirun -H n1:2,n2 --map-by node --grace 0 --mca pml ucx -x UCX_TLS=self \
        --mca fabric_check_timeout 0 "$PROGRAMS/scenario" query_then_send
    output=${lines[-1]}
    expect 16 "mpirun: rank 0 on n1 cannot reach rank 1 on n2: *"
}

@test "a forced fabric serves a job on one host too" {
    need_fabrics
    run lab_mpirun -np 3 --mca pml ucx -x UCX_TLS=posix,self --report-transports "$PROGRAMS/p2p"
    expect_sorted 0 "* cases passed on 3 ranks" "$LIBRARY" "$REPORT ucx (UCX * with posix/memory), since the setting pml is ucx"
    run lab_mpirun -np 3 --mca pml cm --report-transports "$PROGRAMS/p2p"
    expect_sorted 0 "* cases passed on 3 ranks" "$LIBRARY" "$REPORT ofi (*), since the setting pml is cm"
}

@test "muster-info shows what is built, what works here, and the settings" {
    need_fabrics
    MUSTER_GRACE=7 MUSTER_UCX_LIBRARY=/absent run limited "$LAB" run muster-info
    [[ $status == 0 && $output == *"ofi: built; no device"*"works: "*"libfabric"* ]]
    [[ $output == *"ucx: built"*"does not work: UCX cannot be loaded"* && $output == *$'\n  grace = 7\n'* ]]
    run limited muster-info --what
    expect 2 "Usage: muster-info *" "*"
}
