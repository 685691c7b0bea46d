#!/usr/bin/env bats
# Where ranks go in a scheduler's allocation. unit/job.c checks when srun is used,
# gpu-placement.bats has Slurm's GPUs, and apps/slurm-placement.bats compares more jobs with srun.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers
load slurm

setup_file() { SLURM_LAB_CPUS=4 slurm_up 2; }
teardown_file() { slurm_down; }

@test "in a real Slurm job, a bare mpirun starts the tasks that srun does" {
    need_slurm
    expect_as_srun salloc -Q -N 2 -n 5 -m cyclic
    [[ $(xargs <ours) == "0 n1 1 n2 2 n1 3 n"[12]" 4 n1" ]]
}

@test "Slurm's compressed lists give the nodes and their tasks" {
    allocate 'a[08-10,7],b' '2(x2),1(x2),3' '4(x5)' 9
    expect_map "a08 a08 a09 a09 a10 a7 b b b" true
    allocate 'r[1-2]n[9-10].x,c[001]' '1(x5)' '1(x5)' 5
    expect_map "r1n9.x r1n10.x r2n9.x r2n10.x c001" true
    unset "${!SLURM_@}"
    SLURM_JOBID=7 SLURM_NODELIST=a,b SLURM_TASKS_PER_NODE=1,2 SLURM_NPROCS=3 expect_map "a b b" true
    SLURM_JOB_NODELIST=a expect_map localhost -n 1 true
}

@test "with no count of tasks there is one on each node, and -n may use all the slots" {
    allocate a,b '3(x2)' '3(x2)'
    expect_map "a b" true
    expect_map "a a a b b b" -n 6 true
    expect_map "mpirun: warning: running 4 ranks on a, which has 3 slots"$'\n'"a a a a b b b" -n 7 true
    SLURM_NTASKS=4 expect_map "a a b b" true
    SLURM_NTASKS_PER_NODE=3 expect_map "a a a b b b" true
    SLURM_TRES_PER_TASK=cpu=1 expect_map "a a a b b b" true
}

@test "ranks are in the order of Slurm's distribution" {
    allocate a,b 4,2 4,2 6
    SLURM_DISTRIBUTION=block:cyclic expect_map "a a a a b b" true
    SLURM_DISTRIBUTION=cyclic:block expect_map "a b a b a a" true
    SLURM_DISTRIBUTION=cyclic expect_map "a b a" -n 3 true
    SLURM_DISTRIBUTION=cyclic expect_map "a a a a b b" --map-by slot true
    SLURM_DISTRIBUTION=plane SLURM_DIST_PLANESIZE=3 expect_map "a a a b b a" true
    SLURM_DISTRIBUTION=arbitrary SLURM_ARBITRARY_NODELIST=b,a,a,b,a,a expect_map "b a a b a a" true
    printf '%s\n' b b a a a a >order
    SLURM_HOSTFILE=order expect_map "b b a a a a" true
}

@test "a step's own tasks do not limit the allocation" {
    allocate a,b 1 4,2 1
    export SLURM_STEP_ID=0
    expect_map a true
    expect_map "a a a a b b" -n 6 true
    allocate a 1 4 1
    SLURMD_NODENAME=a run mpirun -n 4 echo here
    expect 0 here here here here
}

@test "options choose within the allocation" {
    allocate a,b.site,c 2,3,1 2,3,1 6
    expect_map "a a b.site" -n 3 true
    expect_map "a a b.site" -n 2 x : y
    expect_map "a b.site c" -N 1 true
    expect_map "a b.site c a" -ppn 1 -n 4 true
    expect_map "a b.site c a b.site b.site" --map-by node true
    SLURMD_NODENAME=b.site expect_map "a a c" --nolocal true
    expect_map "b.site a a" -H b,a.site:2 true
    expect_map "c b.site b.site b.site a" --hostfile <(printf 'c\nb\na slots=1\n') true
    expect_map "c b.site a" --rankfile <(printf 'rank %s\n' 0=+n2 1=b 2=+n0) true
    SLURMD_NODENAME=c expect_map "c a" -H localhost,a true
    expect_map "localhost localhost" -H localhost:2 true
    expect_map "a b.site" --map-by slot:PE=2 --bind-to none -n 2 true
}

@test "a host outside a Slurm allocation needs another launcher" {
    allocate a.x,b 1,2 1,2 3
    for host in c a.y ab me@b b,localhost; do
        run mpirun --dry-run -H "$host" true
        expect 2 "mpirun: ${host#b,} is not a node of this Slurm allocation; *, give --launcher ssh"
    done
    run mpirun --dry-run --hostfile <(echo b port=2222) true
    expect 2 "mpirun: b with a port is not a node of this Slurm allocation; *"
    run mpirun --dry-run -H a,a.x true
    expect 2 "mpirun: the node a.x is also named as a; use one name"
    expect_map "a.x b b" --launcher ssh true
    expect_map "c b.x b.x" --launcher ssh --hostfile <(printf 'c:1\nb.x\n') true
    expect_map c -rmk user -H c true
    expect_map c --mca ras ^slurm -H c true
}

@test "a default hostfile in a settings file gives way to an allocation" {
    echo c:1 >hosts
    echo "orte_default_hostfile = hosts" >settings
    export MUSTER_MCA_BASE_PARAM_FILES=settings
    expect_map c true
    PBS_NODEFILE=<(echo a) expect_map a true
    PBS_NODEFILE=<(echo a) OMPI_MCA_orte_default_hostfile=hosts expect_map c true
    allocate b 1 1
    expect_map b true
}

@test "each rank gets a task's CPUs, where the job has CPUs of its own" {
    allocate a 2 8 2
    export SLURMD_NODENAME=a SLURM_CPUS_PER_TASK=3 HWLOC_SYNTHETIC='core:4 pu:2'
    expect_map "a:0-2 a:4-6" true
    SLURM_CPUS_PER_TASK=1 expect_map "a:0 a:1 a:2 a:3 a:4" -q -n 5 true
    SLURM_JOB_CPUS_PER_NODE=6 expect_map "a a" true
    expect_map "a a a" -q -n 3 true
    expect_map a -n 1 true # Another mpirun may be using the other task's.
    expect_map "a a" --bind-to none true
    expect_map "a a" --map-by slot true
    expect_map "a:0-1 a:2-3" --bind-to core true
}

@test "a program that names no host may use any node, and -ppn counts each node once" {
    LSB_MCPU_HOSTS="a 2 b 2 c 2" expect_map "b b a a c" -H b -n 1 true : -n 4 true
    printf '%s\n' 'a 1 one.q' 'b 1 one.q' 'a 1 two.q' >pe
    PE_HOSTFILE=pe expect_map "a b" -ppn 1 true
}

@test "a bad or empty variable of Slurm's is named" {
    allocate a,b 1,1 1,1 2
    for variable in SLURM_JOB_NODELIST={,a\,,'a[1','a[2-1]','a[]','a]','-o[1-2]','a[1-100001]','a[1-99999][1-99999]'} \
        SLURM_TASKS_PER_NODE={,1,'1(x3)','1(x2','1,x'} SLURM_JOB_CPUS_PER_NODE={,1} SLURM_NTASKS={,0} \
        SLURM_CPUS_PER_TASK=-1 SLURM_GPUS_PER_TASK={,a100,257} SLURM_NTASKS_PER_GPU=x; do
        run limited env "$variable" mpirun --dry-run true
        expect 2 "mpirun: ${variable%%=*} must be *"
    done
    SLURM_JOB_NODELIST='' expect_map localhost -H localhost true
    unset SLURM_JOB_NODELIST # as in salloc's heterogeneous jobs
    SLURM_HET_SIZE=2 run mpirun --dry-run true
    expect 2 "mpirun: a heterogeneous Slurm job is not supported; start it with srun, or *"
    SLURM_HET_SIZE=2 expect_map "a c" --launcher ssh -H a,c true
}

# bats test_tags=unsanitized
@test "the largest allocation is read and matched" {
    allocate 'n[000001-100000]' '2(x100000)' '2(x100000)' 200000
    seq -f 'n%06.0f.site' 100000 -1 1 >hosts
    LIMIT=20 mpirun --dry-run --hostfile hosts true >map
    [[ $(wc -l <map) == 200001 && $(tail -n 1 map) == "199999  n000001      1  any "* ]]
}

@test "each line of PBS's, LSF's and Cobalt's files is one slot" {
    printf 'a\nb\n' >single
    printf 'a\na\nb\n' >uneven
    for variable in PBS_NODEFILE LSB_DJOB_HOSTFILE COBALT_NODEFILE; do
        export "$variable=single"
        expect_map "a b" true
        expect_map "a b" -n 2 true
        expect_map "a b" --hostfile single true
        export "$variable=uneven"
        expect_map "a a b" true
        expect_map "b a.site a.site c" --hostfile <(printf 'b\na.site\nc:1\n') true
        unset "$variable"
    done
    PBS_NODEFILE=single expect_map "mpirun: warning: running 2 ranks on a, which has 1 slots"$'\n'"a a b" -n 3 true
    COBALT_NODEFILE=single expect_map "a a b b" -N 2 true
}

@test "LSF's lists and Grid Engine's file give hosts and slots" {
    LSB_MCPU_HOSTS='a 2 b 1 ' LSB_HOSTS=c expect_map "a a b" true
    LSB_HOSTS='a b b' expect_map "a b b" true
    printf '%s\n' 'a 2 all.q@a UNDEFINED' 'b 1 all.q@b 0,1:0,2' 'a 1 long.q@a <NULL>' >pe
    PE_HOSTFILE=pe expect_map "a a a b" true
    PE_HOSTFILE=pe LSB_HOSTS=c expect_map "a a a b" -rmk sge true
    echo "$(hostname).example 2 all.q UNDEFINED" >pe
    PE_HOSTFILE=pe run mpirun -launcher fork echo here
    expect 0 here here
}

@test "a bad or empty variable of another scheduler's is named, if the job needs it" {
    : >empty
    echo 'a many all.q' >bad
    for variable in {PBS_NODEFILE,LSB_DJOB_HOSTFILE,PE_HOSTFILE,COBALT_NODEFILE}={,absent,empty,bad} \
        LSB_MCPU_HOSTS={,'a 1 b','a b'} LSB_HOSTS={,'a;b'}; do
        run limited env "$variable" mpirun --dry-run true
        expect 2 "mpirun: ${variable%%=*}: *"
    done
    PBS_NODEFILE=absent expect_map a -H a true
}

@test "with -ppn, adjacent entries of one host count as one" {
    printf 'a\na\nb\nb\n' >nodes
    PBS_NODEFILE=nodes expect_map "a b" -ppn 1 true
    PBS_NODEFILE=nodes expect_map "a b a" -n 3 -ppn 1 true
    expect_map "a a b b" -f nodes -n 4 -ppn 2 true
    expect_map "a b" -machinefile nodes -n 2 -ppn 1 true
    expect_map "a b a" -hosts a,a,b,a -ppn 1 true
}

@test "a launcher or a scheduler that cannot be used is refused" {
    for words in "--launcher slurm" "-bootstrap slurm" "--mca plm slurm"; do
        # shellcheck disable=SC2086
        run mpirun $words true
        expect 2 "mpirun: the launcher 'slurm' needs an allocation; *"
    done
    for words in "-launcher pbs" "-bootstrap sge" "--mca plm tm" "--mca plm lsf"; do
        # shellcheck disable=SC2086
        run mpirun $words true
        expect 2 "mpirun: * takes ssh, * (-launcher-exec names any other command, *), not '${words##* }'"
    done
    I_MPI_HYDRA_BOOTSTRAP=lsf run mpirun -n 1 echo ran
    expect 0 "mpirun: warning: Hydra's variables name the launcher 'lsf', which is not used; *" ran
    run mpirun -rmk pbs true
    expect 2 "mpirun: -rmk names a scheduler, but this is not one of its jobs"
    OMPI_MCA_orte_allocation_required=1 run mpirun true
    expect 2 "mpirun: the setting orte_allocation_required is on, and this is not a scheduler's job"
    OMPI_MCA_orte_allocation_required=1 LSB_HOSTS=a expect_map a true
    OMPI_MCA_orte_default_dash_host=none expect_map localhost -n 1 true
    run mpirun --dry-run -rmk ll -H a true
    expect 2 "mpirun: -rmk and the setting ras take user, *, not 'll'"
    expect_map localhost --mca plm ^rsh -n 1 true
    run mpirun --mca plm isolated -H a true
    expect 2 "mpirun: the launcher 'fork' cannot reach a"
}

@test "the argument that Slurm sets for srun never reaches another launcher" {
    export HYDRA_BOOTSTRAP=slurm HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher
    I_MPI_HYDRA_BOOTSTRAP=ssh I_MPI_HYDRA_BOOTSTRAP_EXEC=false run mpirun -v -H a true
    expect 125 "mpirun: running false a /* --agent" "mpirun: cannot reach a: *"
    HYDRA_LAUNCHER=ssh run mpirun -v -H a -launcher-exec false true
    expect 125 "mpirun: running false a /* --agent" "mpirun: cannot reach a: *"
}
