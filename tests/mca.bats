#!/usr/bin/env bats
# Other launchers' settings: each is honoured, is reported, or is known to change nothing.
# Hosts a and b are never contacted: their counts are all stated.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers

LAUNCHER_PARTS='mca|orte|errmgr|ess|filem|grpcomm|hwloc|iof|odls|oob|plm|ras|regx|rmaps|rml|routed|rtc|schizo|state'

# Prints NAME=DEFAULT for each parameter of an ompi_info that is in one of those frameworks.
parameters() {
    limited "$1" --all --parsable | sed -nE "s/^mca:($2):[^:]*:param:(\w+):value:\"?([^\"]*)\"?$/\2=\3/p"
}

# Writes ./wrap, which marks what it runs with its first argument.
make_wrapper() {
    printf '#!/bin/sh\nexport INSIDE="$1" PATH="%s/inside:$PATH"; shift; exec "$@"\n' "$PWD" >wrap
    mkdir inside
    printf '#!/bin/sh\necho "${0##*/} in $INSIDE: $*"\n' >inside/tool
    chmod +x wrap inside/tool
}

# bats test_tags=unsanitized
@test "every setting of the installed launchers is honoured, reported, or listed as passed on" {
    need_peers
    local name hydras=("$(type -P mpirun.mpich)" "$MPICH5/bin/mpiexec.hydra" "$CONDA"/impi/bin/{mpiexec.hydra,hydra_pmi_proxy})
    {
        parameters ompi_info "$LAUNCHER_PARTS" | cut -d= -f1
        [[ ! -d $CONDA/ompi5 ]] || limited "$CONDA/ompi5/bin/prte_info" --all | grep -oP 'MCA [\w ]+: "\K\w+(?=")'
        grep -ahsoP '(?<=\x00)(HYDRA|MPIEXEC|I_MPI)_[A-Z_0-9]+(?=\x00)' "${hydras[@]}" || true
    } | sort -u >theirs
    [[ $(wc -l <theirs) -gt 250 ]]
    grep -oP '\.(name|aliases) =[^.}]*' <(tr -d '\n' <"$SOURCE/common/settings.c") | grep -oP '\w+' >honoured
    grep -vxFf honoured theirs | grep -vxEf <(grep '^[^#]' "$SOURCE/tests/fixtures/passed-settings") >rest
    [[ $(wc -l <rest) -gt 30 ]]
    while read -r name; do
        [[ $name == [A-Z]* ]] || name=OMPI_MCA_$name
        [[ $(limited "$name=7" mpirun -n 1 --dry-run true 2>&1) == *"the setting ${name#OMPI_MCA_}=7 "* ]] || echo "$name"
    done <rest >unclassified
    run cat unclassified
    expect 0
}

# bats test_tags=unsanitized
@test "Open MPI's own defaults stop no job, and none of its names is taken for a slip" {
    need_peers
    local info variables
    for info in ompi_info "$CONDA/ompi5/bin/ompi_info"; do
        type "$info" || continue
        # The default hostfile is empty. An empty value counts as unset, so those names get one.
        parameters "$info" '\w+' | sed '/default_hostfile/d; s/^/OMPI_MCA_/' >defaults
        mapfile -t variables <defaults
        ((${#variables[@]} > 500))
        run limited "${variables[@]}" mpirun -n 1 echo ran
        expect 0 ran
        mapfile -t variables < <(sed 's/=$/=0/' defaults | grep -E '^OMPI_MCA_(btl|coll|mtl|mpi|osc|pml|io)_' | grep -v _if_..clude)
        run limited "${variables[@]}" mpirun -n 1 echo ran
        expect 0 ran
    done
}

@test "what images and sites commonly set passes in silence" {
    run limited OMPI_MCA_{pml=^ucx,mtl=ofi,btl=^openib,coll_hcoll_enable=0,plm_rsh_no_tree_spawn=1,rmaps=^mindist} \
        OMPI_MCA_{hwloc_base_binding_policy=none,rmaps_base_mapping_policy=slot,orte_keep_fqdn_hostnames=true} \
        OMPI_MCA_{orte_enable_recovery=False,ess_base_forward_signals=SIGUSR1\,USR2,rmaps_ppr_n_pernode=0} \
        OMPI_MCA_orte_launch_agent=/opt/site/start I_MPI_{ROOT=/opt,FABRICS=shm:ofi,PIN=off} HYDRA_ENV=all \
        mpirun -n 1 echo ran
    expect 0 ran
}

@test "a setting that would change the job is refused, however it is given" {
    local refusal="mpirun: the setting orte_max_vm_size=2 is not supported: list the hosts with -H or --hostfile"
    run mpirun --mca orte_max_vm_size 2 true
    expect 2 "$refusal"
    PRTE_MCA_orte_max_vm_size=2 run mpirun -q true
    expect 2 "$refusal"
    run mpirun --tune <(echo orte_max_vm_size=2) true
    expect 2 "$refusal"
    run mpirun -n 1 true : -env I_MPI_BIND_NUMA 0 true
    expect 2 "mpirun: the setting I_MPI_BIND_NUMA=0 is not supported: run the program under numactl"
    OMPI_MCA_orte_max_vm_size=2 run mpirun --mca orte_max_vm_size -1 true
    expect 0
}

@test "what is not honoured, but leaves the ranks as they would be, gives a warning" {
    unset MUSTER_MCA_BASE_PARAM_FILES
    export HOME=$PWD I_MPI_PERHOST=1 I_MPI_JOB_ABORT_SIGNAL=10
    echo -genv A b | tee .mpiexec.hydra.conf >mpiexec.conf
    run mpirun -H a,b --dry-run true
    expect 0 "mpirun: warning: $PWD/.mpiexec.hydra.conf is not read; *" "mpirun: warning: mpiexec.conf is not read; *" \
        "mpirun: warning: I_MPI_PERHOST has no effect *" \
        "mpirun: warning: the setting I_MPI_JOB_ABORT_SIGNAL=10 has no effect: *" "RANK *" "* a *" "* b *"
    expect_map "a b" -q -H a,b true
}

@test "a mistyped setting gives a warning with the right name" {
    for name in btl_tcp_if_inclde blt_tcp_if_include btl-tcp-if-include BTL_TCP_IF_INCLUDE; do
        run mpirun -n 1 --mca $name lo printenv "OMPI_MCA_$name"
        expect 0 "mpirun: warning: Muster has no setting $name; did you mean btl_tcp_if_include?" lo
    done
}

@test "settings choose the mapper and the binding" {
    printf 'b:1\na:1\nb:1\n' >hosts
    OMPI_MCA_rmaps_base_mapping_policy=slot expect_map "b a b" --hostfile hosts --mca rmaps seq true
    expect_map "b b a" --hostfile hosts --mca rmaps seq --map-by slot true
    expect_map "b a" --mca rmaps rank_file --mca rmaps_rank_file_path <(printf 'rank 0=b\nrank 1=a\n') true
    expect_map "b a" --hostfile hosts --mca rmaps ppr --mca rmaps_ppr_pattern 1:node true
    for mapper in mindist rank_file ppr; do
        run mpirun --mca rmaps $mapper true
        expect 2 "mpirun: the setting rmaps is '$mapper', which leaves no mapper for this job; *"
    done
    PRTE_MCA_mapby=node expect_map "a b a b" -H a:2,b:2 true
    export HWLOC_SYNTHETIC='pack:2 core:2 pu:1'
    expect_map "localhost:0 localhost:1" -n 2 --mca rmaps_base_bycore 1 true
    expect_map "localhost:0-1" -n 1 --mca hwloc_base_bind_to_socket 1 true
    expect_map "localhost:3" -n 1 --prtemca bindto core --mca hwloc_base_slot_list 3 true
    run mpirun -n 1 --mca orte_do_not_launch 1 touch ran
    [[ $status == 0 && ! -e ran ]]
}

@test "settings files take C's comments, but a value may start like one" {
    printf '%s\n' '// site' '/* a = no' '# b = no */ a = //x/*' 'b=http://y // why' '/**/ -x C=1 /* -x C=2 */ -x D="/* z"' >tune
    run mpirun -n 1 --tune tune printenv OMPI_MCA_a OMPI_MCA_b C D
    expect 0 '//x/\*' http://y 1 '/\* z'
    printf '%s\n' 'a = x //y' 'b = x /*.txt' >tune
    run mpirun -n 1 --tune tune printenv OMPI_MCA_a OMPI_MCA_b
    expect 0 'x //y' 'x /\*.txt'
    printf '/*\n*/\n\nbtl tcp\n' >tune
    run mpirun --tune tune true
    expect 2 "mpirun: tune:4: expected NAME = VALUE"
    printf 'a = 1\n/*/ b = 2\n' >tune
    run mpirun --tune tune true
    expect 2 "mpirun: tune:2: a comment is not closed"
}

@test "Intel's launcher variables count when -genv sets them" {
    echo listed >hosts
    expect_map listed -genv I_MPI_HYDRA_HOST_FILE hosts -n 1 true
    run mpirun -genv I_MPI_JOB_TIMEOUT 1 -n 1 sleep 60
    [[ $status == 124 ]]
}

@test "settings name files of variables, and Open MPI 5's files are read" {
    unset MUSTER_MCA_BASE_PARAM_FILES
    export HOME=$PWD
    mkdir .openmpi .prte
    echo '-x A=first' >one
    echo '-x A=second -x B=second' >two
    echo 'c = set' >three
    echo 'mca_base_param_file_prefix = three' >.openmpi/mca-params.conf
    printf 'mapby = ppr:1:node\nmca_base_component_path = /prte\n' >.prte/mca-params.conf
    run mpirun --mca mca_base_envar_file_prefix one,two sh -c 'echo $A $B $OMPI_MCA_c $OMPI_MCA_mca_base_component_path'
    expect 0 "first second set"
    echo '-x A=found' >.prte/four
    run mpirun --mca mca_base_param_file_path /absent:.prte --mca mca_base_envar_file_prefix four printenv A
    expect 0 found
    OMPI_MCA_mca_base_envar_file_prefix=absent run mpirun true
    expect 2 "mpirun: cannot read the settings file absent: No such file or directory"
}

@test "the installation's override file wins over the command line" {
    mkdir bin etc
    cp "$STAGE/bin/mpirun" bin
    printf 'a = first\na = site\n' >etc/openmpi-mca-params-override.conf
    run limited bin/mpirun -n 1 --mca a line printenv OMPI_MCA_a
    expect 0 site
}

@test "a fork agent runs each rank, whose program may exist only inside it" {
    make_wrapper
    OMPI_MCA_orte_fork_agent="./wrap 'a box'" run mpirun -n 1 tool '$x y' : -n 1 tool z
    expect_sorted 0 "tool in a box: z" 'tool in a box: $x y'
    mkdir other
    cp inside/tool here
    cp inside/tool other/true
    PRTE_MCA_odls_base_exec_agent=false run mpirun --exec-agent "wrap box" -n 1 here : -n 1 --path other true
    expect_sorted 0 "here in box: " "true in box: "
    run mpirun -n 2 --exec-agent "./wrap box" --library muster "$EXAMPLES/reduce_sum"
    expect 0 "2 ranks say *"
    run -127 mpirun -n 1 --exec-agent "absent box" true
    expect 127 "mpirun: cannot start true on localhost: the fork agent absent: No such file or directory"
    run -127 mpirun -n 1 --exec-agent "./wrap box" absent
    expect 127 "*absent: not found" "mpirun: rank 0 on localhost exited with status 127"
    run mpirun --exec-agent "wrap 'box" true
    expect 2 "mpirun: a quote is not closed in the fork agent"
}

@test "a launch agent must leave the daemon's place to Muster's agent" {
    for agent in orted prted "enter 'an image' /opt/bin/orted"; do
        expect_map a -H a --launch-agent "$agent" true
    done
    for agent in ./start-orted.sh "orted -mca a b" "'orted"; do
        PRTE_MCA_prte_launch_agent=$agent run mpirun -H a --dry-run true
        expect 2 "mpirun: the launch agent must be 'WRAPPER orted', with a wrapper that runs its arguments and no shell syntax, not '$agent'"
    done
    run mpirun -H a --dry-run --mca orte_launch_agent /opt/bin/orted true
    expect 0 "mpirun: warning: the launch agent /opt/bin/orted is not run; *" "RANK *" "* a *"
}
