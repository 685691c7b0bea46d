#!/usr/bin/env bats
# Which rank goes where. Hosts a, b and c are never contacted: their counts are all stated.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers

# Two sockets of two cores of two threads, numbered as Linux does: CPUs 0 and 4 share a core.
two_sockets() {
    export HWLOC_SYNTHETIC='pack:2 numa:1 l3:1 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)'
}

expect_cpus() {
    local expected=" $1"
    shift
    expected=${expected// / localhost:}
    expect_map "${expected:1}" "$@" true
}

@test "Open MPI's spellings fill slots, and spread what is left" {
    expect_map "a b" -H a,b true
    expect_map "a a b" -H a,b,a true
    expect_map "a a b b" -host a,b -n 4 true
    expect_map "a a a b b b" -H a:2,b:2 -n 6 --oversubscribe true
    expect_map "a b a a" -H a:3,b:1 --map-by node true
    expect_map "a b a b" -H a:2,b:2 --rank-by node true
    expect_map "a a b b" -H a,b -N 2 true
    expect_map "a a b" -H a:4,b:4 -npernode 2 -n 3 true
    expect_map "a b" -H a:4,b:4 -pernode true
    expect_map "b b" -H a:0,b:2 true
    expect_map "b" -H localhost,b --nolocal true
    expect_map "b a b" --hostfile <(printf 'b\na\nb\n') --map-by seq true
    expect_map "b b b" --hostfile <(printf 'a slots=2\nb slots=2\n') -H b:3 true
}

@test "Hydra's spellings go round the hosts" {
    expect_map "a b a b" -hosts a,b -n 4 true
    expect_map "a b a" -hosts a,b,a true
    expect_map "a a b b" -hosts a:1,b:3 -ppn 2 true
    expect_map "a a b b a a" -f <(printf 'a:2\nb:2\n') -n 6 -q true
    expect_map "a b" -f <(printf 'a\nb\n') true
    expect_map "a a b b" -ppn 2 -hostfile <(printf 'a\nb\n') -n 1 x : -n 2 y : -n 1 z
    expect_map "a b a b" -hosts a,b x : y
}

@test "each program has its own hosts, or shares the job's" {
    expect_map "a b b a a" -H a:3 -n 1 x : -H b:2 y : -n 2 z
    printf 'a slots=2\nb slots=2\n' >hosts
    expect_map "a a b b" -hostfile hosts -n 2 x : -hostfile hosts -n 2 y
}

@test "what cannot be placed is refused, with the numbers" {
    run mpirun -H a:2 -n 3 --nooversubscribe true
    expect 2 "mpirun: 3 ranks would run on a, which has 2 slots, and oversubscription is turned off"
    run mpirun -H a,b -N 2 -n 5 true
    expect 2 "mpirun: the number stated for each host leaves 1 of the ranks asked for with no place"
    run mpirun -f <(echo a max_slots=1) -n 2 true
    expect 2 "mpirun: 2 ranks would run on a, whose max_slots is 1"
    run mpirun --nolocal true
    expect 2 "mpirun: --nolocal leaves no host with free slots"
    run mpirun --map-by socket:sideways true
    expect 2 "mpirun: --map-by can be qualified by *, not 'sideways'"
}

# bats test_tags=unsanitized
@test "the largest job is planned, and a larger one is refused" {
    seq -f 'h%.0f slots=10' 100000 >hosts
    mpirun --dry-run --hostfile hosts --map-by node true >map
    [[ $(wc -l <map) == 1000001 && $(tail -n 1 map) == "999999  h100000      9  any "* ]]
    run mpirun --hostfile hosts -N 11 true
    expect 2 "mpirun: the job would have more than 1000000 ranks"
    echo one-more >>hosts
    run mpirun --hostfile hosts true
    expect 2 "mpirun: hosts:100001: there are more than 100000 hosts"
}

@test "slots are cores, or hardware threads if asked, and nothing is bound unless asked" {
    two_sockets
    expect_map "localhost localhost localhost localhost" true
    [[ $(mpirun --dry-run --use-hwthread-cpus true | wc -l) == 9 ]]
    [[ $(mpirun --dry-run --bind-to hwthread true | wc -l) == 9 ]]
    expect_map "localhost localhost" -n 2 --map-by socket --bind-to none true
}

@test "ranks are mapped, numbered and bound on two sockets" {
    two_sockets
    expect_cpus "0,4 1,5 2,6" -n 3 --map-by core
    expect_cpus "0,4 2,6 1,5" -n 3 --bind-to core
    expect_cpus "0-1,4-5 2-3,6-7 0-1,4-5" -n 3 --map-by package
    expect_cpus "0 4 1" -n 3 --map-by hwthread
    expect_cpus "0,4 1,5 2,6 3,7" --map-by numa --bind-to core --rank-by core
    expect_cpus "0-1,4-5 0-1,4-5 2-3,6-7" -n 3 --map-by socket --rank-by core
    expect_cpus "0-1,4-5 2-3,6-7" --map-by slot:PE=2
    expect_cpus "0-1,4-5 2-3,6-7" -n 2 --map-by ppr:2:socket:PE=2
    expect_cpus "0-1,4-5 2-3,6-7" -n 2 -bind-to core:2
    expect_cpus "0,4 2,6" --map-by ppr:1:l3cache:pe=2 --use-hwthread-cpus
    expect_cpus "0,4 1,5 2,6 3,7" -npersocket 2 --bind-to core
    expect_cpus "1,3,5,7 1,3,5,7" --cpu-set 1,3
    expect_cpus "1,5 3,7" --cpu-list 1,3 --bind-to cpu-list:ordered
    expect_cpus "2,6 3,7" --map-by pe-list=2,3:ordered
}

@test "an ordered CPU list is followed as it is written" {
    two_sockets
    expect_cpus "3,7 0,4 1,5" --map-by pe-list=3,0-1:ordered
    expect_cpus "2,6 0,4" --cpu-list 1:0,0:0 --bind-to cpu-list:ordered
    expect_cpus "5 0" --cpu-list 3,0 --use-hwthread-cpus --bind-to cpu-list:ordered
    expect_cpus "0,3-4,7 1-2,5-6" --map-by pe-list=3,0,2,1:ordered:pe=2
    expect_cpus "3,7 1,5 3,7" -n 3 --cpu-list 3,1 --bind-to cpu-list:ordered:overload-allowed
    run mpirun -n 3 --cpu-list 3,1 --bind-to cpu-list:ordered:no-overload true
    expect 2 "mpirun: binding would put more ranks than CPUs on localhost"
    run mpirun --map-by pe-list=1,0:ordered:pe=3 true
    expect 2 "mpirun: each rank is to have 3 CPUs, but the CPU set has only 2"
}

@test "Hydra's user binding gives each rank its list of the kernel's CPUs" {
    two_sockets
    expect_cpus "1 0,2 4-6 0-7" -n 4 -bind-to user:1,0+2,4-6
    HYDRA_BINDING=user:7,3 expect_cpus "7 3" -n 2
    HYDRA_BINDING=user:7,3 expect_cpus "0,4" -n 1 --bind-to core
    run mpirun -n 2 -bind-to user:0,7+8 true
    expect 2 "mpirun: a rank is to be bound to CPUs 7,8, which are not all usable on localhost"
    for list in "" 1,,2 1+ 2-1 8192 x; do
        run mpirun -bind-to "user:$list" true
        expect 2 "mpirun: --bind-to takes *, not 'user:$list'"
    done
}

@test "Intel's variables bind ranks, unless the command line says how" {
    two_sockets
    I_MPI_PIN_PROCESSOR_LIST=5,0-1 expect_cpus "5 0 1 5" -n 4
    I_MPI_PIN_PROCESSOR_LIST=allcores expect_cpus "0,4 1,5 2,6 3,7" -n 4
    I_MPI_PIN_PROCESSOR_LIST=5,9 expect_cpus "5 0-7" -q -n 2
    I_MPI_PIN=0 I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0 expect_map localhost -n 1 true
    I_MPI_PIN_DOMAIN=omp run mpirun -n 1 -env OMP_NUM_THREADS 1 true : -n 1 -env OMP_NUM_THREADS 2 true
    expect 0 "mpirun: warning: I_MPI_PIN_DOMAIN=omp has no effect; use --bind-to"
    I_MPI_PERHOST=allcores expect_map "localhost localhost localhost localhost" -hosts localhost true
    I_MPI_PIN=1 expect_cpus "0-1,4-5 2-3,6-7" -n 2
    export I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=1
    expect_cpus "0 4 2" -n 3
    expect_cpus "0,4 2,6" -n 2 -genv OMP_NUM_THREADS 2,1
    expect_cpus "0,4 2,6" -n 2 -genv I_MPI_PIN_CELL core
    I_MPI_PIN_ORDER=scatter expect_cpus "0 2 4" -n 3
    expect_cpus "0-7" -n 1 -env I_MPI_PIN_DOMAIN node
    expect_cpus "0-1,4-5" -n 1 --map-by socket
    expect_map localhost -n 1 -genv I_MPI_PIN 0 true
    I_MPI_PIN=disable expect_map localhost -n 1 true
    expect_map localhost -n 1 -bind-to none true
    run mpirun -n 1 -env I_MPI_PIN_DOMAIN 1 true : -n 1 -env I_MPI_PIN_DOMAIN 2 true
    expect 2 "mpirun: the setting intel_pin_domain must be the same for all programs of a job; use --rankfile"
}

# bats test_tags=slow
@test "pinning domains are Intel MPI's" {
    need_conda impi
    export HWLOC_SYNTHETIC='pack:2 numa:1 l3:1 core:4 pu:2' OMP_NUM_THREADS=4
    local ranks theirs
    while read -r ranks I_MPI_PIN_DOMAIN I_MPI_PIN_ORDER; do
        export I_MPI_PIN_DOMAIN I_MPI_PIN_ORDER
        theirs=$(limited "$CONDA/impi/bin/mpiexec.hydra" -n "$ranks" sh -c 'echo $PMI_RANK $I_MPI_PIN_INFO' </dev/null |
            sort -n | sed -E 's/^[0-9]+ //; s/,(.*,)?/-/' | xargs)
        expect_cpus "$theirs" -n "$ranks"
    done <<<$'3 auto bunch\n3 omp bunch\n5 omp bunch\n3 3 bunch\n5 core bunch\n3 socket bunch\n3 2 compact'
}

@test "binding that shares CPUs warns, and binding that cannot be done is refused" {
    two_sockets
    run mpirun --dry-run -n 5 --bind-to core true
    [[ $status == 0 && ${lines[0]} == "mpirun: warning: binding makes ranks share CPUs on localhost" ]]
    expect_cpus "0,4 1,5 2,6 3,7 0,4" -n 5 --map-by core --bind-to core:overload-allowed
    run mpirun -n 5 --bind-to core:no-overload true
    expect 2 "mpirun: binding would put more ranks than CPUs on localhost"
    run mpirun -n 1 --map-by socket:PE=3 true
    expect 2 "mpirun: each rank is to have 3 CPUs, but on localhost it is mapped to only 2"
    run mpirun --cpu-set 2-4 true
    expect 2 "mpirun: --cpu-set on localhost: '2-4' goes beyond the 4 usable cores in 2 packages"
}

@test "only a partial cpuset's CPUs are counted and bound" {
    two_sockets
    lstopo-no-graphics --disallowed --allow 0xda partial.xml # CPUs 1, 3, 4, 6 and 7
    unset HWLOC_SYNTHETIC
    export HWLOC_XMLFILE=partial.xml
    expect_cpus "4 1 6 3,7" --map-by core
    expect_cpus "1,4 3,6-7" --map-by ppr:1:socket
}

@test "a rankfile places each rank" {
    two_sockets
    printf '# mine\r\nrank 1 = localhost slot=1:0\r\nRANK 0=+n0\tslot = 0-1\r\n%s\r\n%s' \
        'rank 2=localhost slot=0:*;1:1' 'rank 3=localhost' >ranks
    expect_map "localhost:0-1,4-5 localhost:2,6 localhost:0-1,3-5,7 localhost" -H localhost:4 -rf ranks true
    expect_map "b a" --map-by rankfile:file=<(printf 'rank 0=b\nrank 1=a\n') true
    run mpirun -rf <(echo rank 1=a) true
    expect 2 "mpirun: the rankfile * has no line for rank 0"
    run mpirun -rf <(printf 'rank 0=a\nrank 1=a slot=x\n') true
    expect 2 "mpirun: *:2: 'x' is not a list of CPUs*"
    run mpirun -rf <(echo rank 0=localhost slot=2:0) true
    expect 2 "mpirun: rank 0 on localhost: '2:0' goes beyond *"
}

@test "a rank really is bound, as --report-bindings and --display-map say" {
    run --separate-stderr mpirun -n 1 --bind-to hwthread --report-bindings --display-map \
        awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status
    local cpu=${lines[2]}
    [[ $cpu =~ ^[0-9]+$ && $stderr == "mpirun: rank 0 on localhost is bound to CPUs $cpu" ]]
    expect 0 "RANK  HOST       LOCAL  CPUS          PROGRAM" "   0  localhost      0  $cpu * awk" "$cpu"
}

# bats test_tags=slow
@test "bindings are Open MPI 4's, but for the documented differences" {
    need_peers
    LIMIT=300 limited python3 "$SOURCE/tests/open_mpi_maps.py" one-host 25
}

@test "hwloc is loaded only by a job that needs it" {
    # shellcheck disable=SC2016
    local script='grep -c libhwloc /proc/$PPID/maps'
    run mpirun -n 1 sh -c "$script; true"
    expect 0 0
    run mpirun -n 1 --bind-to core sh -c "$script"
    expect 0 "[1-9]*"
}

# The loader stops at the first file of that name, even if it is no library.
hide_hwloc() {
    mkdir hidden
    touch hidden/libhwloc.so.15
    export LD_LIBRARY_PATH=$PWD/hidden${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# unit/topology.c compares the two on larger machines.
@test "without hwloc, ranks are counted, placed and bound as with it" {
    place() {
        local options
        for options in "" "--map-by "{hwthread,numa} "-n 1 --bind-to l2cache --torch-env"; do
            # shellcheck disable=SC2086
            mpirun $options sh -c 'echo "$PMI_RANK ${RANK-} $(grep Cpus_allowed_list /proc/self/status)"' | sort
        done
    }
    set -o pipefail
    place >with
    hide_hwloc
    place >without
    diff with without
    run mpirun -n 1 --bind-to core sh -c 'grep -c libhwloc /proc/$PPID/maps; true'
    expect 0 0
    two_sockets
    run mpirun true
    expect 126 "mpirun: cannot place ranks on localhost: HWLOC_SYNTHETIC is set, but hwloc cannot be loaded (*"
}

@test "with no /sys, each allowed CPU is a core, with hwloc or without" {
    need_lab # for the right to make a mount namespace
    local cpu bare=(limited unshare --mount sh -c 'mount -t tmpfs none /sys && exec "$@"' sh)
    cpu=$(any_cpu)
    run "${bare[@]}" mpirun --bind-to core grep -oP '^Cpus_allowed_list:\s*\K\d+$' /proc/self/status
    [[ $status == 0 && ${#lines[@]} == $(nproc) && $(sort -u <<<"$output" | wc -l) == $(nproc) ]]
    hide_hwloc
    run "${bare[@]}" taskset -c "$cpu" mpirun --map-by package grep Cpus_allowed_list /proc/self/status
    expect 0 "Cpus_allowed_list:?$cpu"
    run "${bare[@]}" env MUSTER_{OFI,UCX}_LIBRARY=none muster-info
    [[ $output == *$'Topology:\n  each CPU counts as a core, since '* ]]
}
