#!/usr/bin/env bats
# The tool interface, splits by hardware, and rare corners of the standard, under all three ABIs.
# shellcheck disable=SC2154,SC2086
load helpers
load fronts

TOOL_SETTINGS=(--mca eager_budget 1000000 --mca shm_pull off)

# write_sysfs SHARED - describes the first two CPUs as sharing so many levels, from the host down.
write_sysfs() {
    local cpus cpu level file top=root/sys/devices/system
    read -ra cpus < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2])')
    ((${#cpus[@]} == 2)) || skip "it needs two CPUs"
    local both=${cpus[0]},${cpus[1]}
    mkdir -p $top/node/node{0,1}
    for cpu in "${cpus[@]}"; do
        mkdir -p "$top/cpu/cpu$cpu"/{topology,cache/index{1,2,3}}
        for file in 1:topology/core_siblings_list {3:cache/index3,4:cache/index2,5:cache/index1}/shared_cpu_list \
            6:topology/thread_siblings_list; do
            if ((${file%:*} < $1)); then echo "$both"; else echo "$cpu"; fi >"$top/cpu/cpu$cpu/${file#*:}"
        done
        for level in 1 2 3; do echo $level >"$top/cpu/cpu$cpu/cache/index$level/level"; done
    done
    echo "$both" | tee $top/cpu/online >$top/node/node0/cpulist
    echo "${cpus[1]}" >$top/node/node1/cpulist
    if (($1 > 2)); then echo 0; else echo 0-1; fi >$top/node/online
}

# hardware_passes SHARED PROGRAM OPTION...
hardware_passes() {
    write_sysfs "$1"
    run mpirun -np 4 "${@:3}" env "HWLOC_FSROOT=$PWD/root" "SHARED=$1" "$2"
    expect 0 "4 cases passed on 4 ranks"
}

@test "settings are control variables, and the engine's counts are performance variables" {
    for ranks in 1 4; do
        run mpirun -np $ranks "${TOOL_SETTINGS[@]}" "$PROGRAMS/tool"
        expect 0 "6 cases passed on $ranks ranks"
    done
}

@test "ranks split by whichever level of the hardware divides them" {
    for shared in 1 2 3 4 5 6 7; do
        hardware_passes $shared "$PROGRAMS/hardware"
    done
}

@test "errors find their handler, misuse does not hang, and rare types work" {
    run mpirun -np 3 "$PROGRAMS/edges"
    expect 0 "8 cases passed on 3 ranks"
}

@test "Fortran has the markers MPI_LB and MPI_UB" {
    [[ -e $STAGE/bin/mpifort ]] || lacks fortran "Muster was configured without gfortran"
    printf '      %s\n' "include 'mpif.h'" 'integer t, n, e' 'call MPI_Init(e)' 'call MPI_Type_struct(2, [1, 1], [-4, 8], [MPI_LB, MPI_UB], t, e)' \
        'call MPI_Type_extent(t, n, e)' "print '(i0)', n" 'call MPI_Finalize(e)' end >marked.f
    "$STAGE/bin/mpifort" $TEST_CFLAGS marked.f -o marked
    run mpirun -np 1 ./marked
    expect 0 12
}

# bats test_tags=unsanitized
@test "all of that works through the fronts" {
    for peer in mpich4 ompi4; do
        use_peer $peer
        build_theirs tool hardware edges
        run swapped -np 4 "${TOOL_SETTINGS[@]}" ./tool
        expect 0 "6 cases passed on 4 ranks"
        hardware_passes 2 ./hardware --library muster
        hardware_passes 4 ./hardware --library muster
        run swapped -np 2 ./edges
        expect 0 "? cases passed on 2 ranks"
    done
}
