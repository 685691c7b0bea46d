#!/usr/bin/env bats
# Spawning for a long time, on bare hosts, under Slurm, and from MPIPoolExecutor.
# shellcheck disable=SC2016,SC2154
load ../helpers
load ../bare-hosts
load ../slurm
load python

export LIMIT=300
SPAWNER=$PROGRAMS/spawner

setup_file() { slurm_up 3; }
teardown_file() { slurm_down; }

# Writes ./weigh, which adds a line to "weights": the descriptors, mappings, children and KiB of
# memory of the rank that runs it, and of mpirun.
write_weigh() {
    cat >weigh <<'END'
#!/bin/bash
sleep 1 # for the last job to end
for pid in "$1" "$(<head)"; do
    fds=("/proc/$pid/fd"/*)
    echo -n "${#fds[@]} $(wc -l <"/proc/$pid/maps") $(pgrep -cP "$pid") $(awk '/^RssAnon/ { print $2 }' "/proc/$pid/status") "
done >>weights
echo >>weights
END
    chmod +x weigh
}

# leaks_nothing SPAWNS COMMAND... - that many more spawns add nothing but a little heap.
leaks_nothing() {
    write_weigh
    export MALLOC_ARENA_MAX=1 # or the progress thread maps an arena whenever it first frees memory
    local spawn=(spawn 2 'meet,leave' meet leave)
    run limited "${@:3}" sh -c 'echo $$ >head; exec "$@"' sh "$STAGE/bin/mpirun" -n 1 -H "$2" -outfile-pattern out.%g \
        "$SPAWNER" loop 20 5 "${spawn[@]}" sh './weigh $PPID' loop "$1" 5 "${spawn[@]}" sh './weigh $PPID'
    cat weights
    expect 0
    awk 'NR == 1 { split($0, first) } NR == 2 { for (i = 1; i <= 8; i++)
        if ($i > first[i] + (i % 4 ? 0 : 128)) exit 1 } END { if (NR != 2) exit 1 }' weights
}

# bats test_tags=unsanitized
@test "a thousand spawns in a row leak nothing, in the parent or in mpirun" {
    leaks_nothing 1000 localhost
}

# bats test_tags=unsanitized
@test "nor do a hundred over ssh" {
    need_slurm
    leaks_nothing 100 head:1,n1,n2 "$LAB" run
}

@test "under Slurm, children take the allocation's free slots, with mpirun, srun or no launcher" {
    need_slurm
    run in_salloc -N 3 mpirun -n 1 "$SPAWNER" universe spawn 2 where,a,meet meet
    expect_sorted 0 "a 0 on n2" "a 1 on n3" "universe 3"
    run in_salloc -N 2 "$SPAWNER" spawn 2 where,a,meet meet
    expect_sorted 0 "a 0 on n1" "a 1 on n2"
    for mpi in pmi2 pmix; do
        run in_salloc -N 2 srun --mpi=$mpi -n 2 "$SPAWNER" spawn 1 where,a,meet meet
        expect 0 "a 0 on n[12]"
    done
    run in_salloc -N 2 mpirun -n 1 "$SPAWNER" spawn 1 exit,3 wait
    output=$(grep ^mpirun <<<"$output")
    expect 3 "mpirun: spawned job 2: rank 0 on n2 exited with status 3"
}

@test "MPIPoolExecutor has a worker for each free slot, with mpirun and without" {
    need_slurm
    venv_on_muster "$BUILD/mpi4py" "$APPS/mpi4py-requirements.txt"
    run lab_mpirun -n 1 -H n1:2,n2:2 "$BUILD/mpi4py/bin/python" "$APPS/pool.py"
    expect 0 "workers on n1 n2 n2"
    MPI4PY_FUTURES_MAX_WORKERS=2 run limited "$BUILD/mpi4py/bin/python" "$APPS/pool.py"
    expect 0 "workers on $HOSTNAME $HOSTNAME"
}

@test "a preloaded program spawns itself on bare hosts, which keep nothing" {
    need_slurm
    make_bare n2 n3
    cp "$SPAWNER" .
    run lab_mpirun -n 1 -H n2,n3 --preload-binary ./spawner spawn 2 where,a,meet meet
    expect_sorted 0 "a 0 on n2" "a 1 on n3"
    [[ -z $(on_host n3 find /tmp -maxdepth 1 -name '*muster*') ]]
}
