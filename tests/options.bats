#!/usr/bin/env bats
# The option table, several programs, and defaults from the environment and from files.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers

own_options() {
    mpirun --help all | awk '/^  -/ { for (i = 1; $i ~ /^-/; i++) print $i }'
}

@test "no option of Open MPI 4, Hydra or Intel MPI is unknown" {
    need_peers
    {
        limited mpirun.openmpi --allow-run-as-root --help all | grep -oP '^ {0,3}\K-[-|a-zA-Z]+'
        limited mpirun.mpich -help | grep -oP '^ +\K-[-/a-z]+'
        [[ ! -x $MPICH5/bin/mpiexec ]] || "$MPICH5/bin/mpiexec" -help | grep -oP '^ +\K-[-/a-z]+'
        [[ ! -x $CONDA/impi/bin/mpiexec ]] || "$CONDA/impi/bin/mpiexec.hydra" -help | grep -oP '^ +\K-[-/a-z]+'
    } | tr '|/' '\n' | sed 's/^-*//' | sort -u >theirs
    [[ $(wc -l <theirs) -gt 120 ]]
    run comm -23 theirs <(own_options | sed 's/^-*//' | sort)
    expect 0
}

@test "no spelling is in the table twice, and the man page has them all" {
    run uniq -d <(own_options | sed 's/^-*//' | sort)
    expect 0
    sed 's/\\-/-/g' "$SOURCE/man/mpirun.1" | grep -oP '(?<![\w-])--?[a-zA-Z][-\w]*' | sort -u >documented
    run comm -23 <(own_options | sort) documented
    expect 0
    [[ $(own_options | wc -l) -gt 150 ]]
}

@test "the man page has every setting" {
    grep -oP '\.(name|aliases) =[^.}]*' <(tr -d '\n' <"$SOURCE/common/settings.c") |
        grep -oP '"[^"]*"' | tr -d '"' | tr ' ' '\n' | grep . | sort -u >names
    run comm -23 names <(grep -oP '\w+' "$SOURCE/man/mpirun.1" | sort -u)
    expect 0
    [[ $(wc -l <names) -gt 50 ]]
}

@test "--help is short, and --version says what Horovod looks for" {
    [[ $(mpirun --help | wc -l) -le 50 && $(mpirun --help all | wc -L) -le 80 ]]
    run limited mpiexec --version
    expect 0 "mpirun (Muster) *" "It accepts Open MPI command lines."
}

@test "a refused option names the alternative" {
    run mpirun --xterm 0 true
    expect 2 "mpirun: --xterm is not supported: use --output-filename"
    run mpirun -launcher lsf true
    expect 2 "mpirun: -launcher takes ssh, rsh, slurm, kubectl or fork *, not 'lsf'"
    run mpirun -launcher fork -hosts localhost,a true
    expect 2 "mpirun: the launcher 'fork' cannot reach a"
}

@test "options take either number of dashes, and the last count wins" {
    for words in "-np 2" "--np 2" "--np=2" "-n=2" "-c 2" "-np 1 -np 2" "-np 2 --"; do
        # shellcheck disable=SC2086
        expect_map "a a" -H a $words true -np 3
    done
}

@test "each program has its own count, variables, directory and number" {
    mkdir one
    echo 'echo cmd=get_appnum >&$PMI_FD; read -r answer <&$PMI_FD
        echo $PMI_RANK/$PMI_SIZE ${answer##*=} $1 $A/$B/$C/$D ${PWD##*/}' >show
    export C1=x
    run mpirun -genv A 1 -genv B=2=3 -n 1 -x C=4 -wdir one bash ../show p : -n 2 -env D 5 -env A=6 bash show q
    expect_sorted 0 "0/3 0 p 1/2=3/4/ one" "1/3 1 q 6/2=3//5 ${PWD##*/}" "2/3 1 q 6/2=3//5 ${PWD##*/}"
    run mpirun -n 1 -wdir absent true
    expect 126 "mpirun: cannot start true on localhost: cannot enter absent: No such file or directory"
    run mpirun -n 1 : true
    expect 2 "mpirun: ':' must follow a program"
}

@test "several programs make one MPI job" {
    run mpirun -n 1 "$EXAMPLES/reduce_sum" : -n 2 --path "$EXAMPLES" reduce_sum
    expect 0 "3 ranks say *"
}

@test "a file can name the programs" {
    printf '\xef\xbb\xbf# two\r\n-genv G=g\r\n\r\n-np 1 -x "A=b c" sh -c '\''echo $A $G $X'\'' # first\r\n%s' \
        '  -n 1 echo "x  y" : -n 1 echo z :' >apps
    for option in --app -configfile; do
        run mpirun -l -x X=shared "$option" apps
        expect_sorted 0 "\[0\] b c g shared" "\[1\] x  y" "\[2\] z"
    done
    printf -- '-n 1 true\n-n 1 -bogus true\n' >apps
    run mpirun --app apps
    expect 2 "mpirun: apps:2: unknown option '-bogus'*"
    echo "-n 1 echo it's" >apps
    run mpirun --app apps
    expect 2 "mpirun: apps:1: a quote is not closed"
    run mpirun --app apps true
    expect 2 "mpirun: name programs in apps or on the command line, not both"
}

@test "a file of programs may continue a line, and Open MPI's may have comments with two slashes" {
    printf '%s\n' '// one program' "-n 1 \\" "  echo a\\ " "b http://c '// d' /* x= //y // e \\" '-bogus' >apps
    run mpirun --app apps
    expect 2 "mpirun: apps:5: unknown option '-bogus'*"
    sed -i '$d' apps
    run mpirun --app apps
    expect 0 "a b http://c // d /\* x= //y"
    printf '%s\n' "-n 1 echo //a \\" "b # c \\" "-n 1 true \\" >apps
    run mpirun -configfile apps
    expect 0 "//a b"
}

@test "mpiexec.hydra places ranks as Hydra does, whichever option names the hosts" {
    run limited "$STAGE/bin/mpiexec.hydra" echo once
    expect 0 once
    run limited "$STAGE/bin/mpiexec.hydra" --dry-run -machinefile <(printf 'a\nb\n') -n 3 true
    expect 0 "RANK *" "*0  a *" "*1  b *" "*2  a *"
}

@test "Intel's -r names the remote shell" {
    for words in "-r false" --rsh=false; do
        # shellcheck disable=SC2086
        run mpirun -v $words -hostlist a true
        expect 125 "mpirun: running false a /* --agent*" "mpirun: cannot reach a: *"
    done
}

@test "default hostfiles and counts come from every dialect's variables" {
    printf 'a\nb\n' >bare
    printf 'a:1\nb:2\n' >counted
    OMPI_MCA_orte_default_hostfile=counted expect_map "a b b" true
    PRTE_MCA_prte_default_hostfile=counted expect_map "a b b" true
    OMPI_MCA_orte_default_hostfile=counted expect_map "c" -H c true
    OMPI_MCA_orte_set_default_slots=2 expect_map "a a b b" --default-hostfile bare true
    HYDRA_HOST_FILE=bare expect_map "a b a" -n 3 true
    I_MPI_HYDRA_HOST_FILE=counted I_MPI_PERHOST=3 expect_map "a a a b" -n 4 true
    OMPI_MCA_rmaps_ppr_n_pernode=2 expect_map "a a b b" -H a,b true
    OMPI_MCA_rmaps_base_mapping_policy=node expect_map "a b a b" -H a:2,b:2 true
    OMPI_MCA_rmaps_base_mapping_policy=node expect_map "a a b b" -H a:2,b:2 --map-by slot true
    OMPI_MCA_rmaps_base_oversubscribe=1 expect_map "a a" -H a:1 -n 2 true
    OMPI_MCA_orte_default_dash_host=a,b:2 expect_map "a b b" -np 0 true
    PBS_NODEFILE=counted expect_map "a b b" true
    OMPI_MCA_rmaps_ppr_pernode=1 OMPI_MCA_rmaps_base_no_schedule_local=true expect_map b -H localhost,b:4 true
    HYDRA_BINDING=sideways run mpirun true
    expect 2 "mpirun: the setting hwloc_base_binding_policy, from the environment or a file: --bind-to takes *"
}

@test "settings come from the command line, the environment, --tune and mca-params.conf, in that order" {
    unset MUSTER_MCA_BASE_PARAM_FILES
    export HOME=$PWD OMPI_MCA_a=env OMPI_MCA_b=env
    mkdir .openmpi
    printf '# mine\r\na = conf\r\nb=conf\r\nc = conf\r\nd = first\r\nd = "x # y"\r\norte_tag_output = 1 # on\r\n' \
        >.openmpi/mca-params.conf
    printf -- '--mca a tune -mca b tune\n-x V=tune -x W=tune\nc=tune\n' >tune
    run mpirun -np 1 --mca a line --tune tune -x W=line --mca mca_base_env_list 'X=1;Y=2' \
        sh -c 'echo $OMPI_MCA_a $OMPI_MCA_b $OMPI_MCA_c $OMPI_MCA_d $V $W $X$Y'
    expect 0 "\[1,0\]<stdout>:line env tune x # y tune line 12"
    echo 'btl tcp' >tune
    run mpirun --tune tune true
    expect 2 "mpirun: tune:1: expected NAME = VALUE"
}

@test "in a Slurm allocation of several nodes with no list of them, the hosts must be named" {
    export SLURM_JOB_NUM_NODES=4
    run mpirun -np 8 true
    expect 2 "mpirun: this Slurm allocation has 4 nodes, and the hosts must be named: *"
    expect_map localhost -H localhost true
    SLURM_JOB_NUM_NODES=1 expect_map localhost -np 1 true
}

@test "the Hydra variables that Slurm sets in every job are ignored" {
    export HYDRA_BOOTSTRAP=slurm HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher
    export I_MPI_HYDRA_BOOTSTRAP=slurm I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=--external-launcher
    run mpirun -np 1 echo ran
    expect 0 ran
    run mpirun -v -H a -launcher-exec false true
    expect 125 "mpirun: running false a /* --agent" "mpirun: cannot reach a: *"
}

@test "a default never overrides the command line" {
    export HWLOC_SYNTHETIC='pack:1 core:4 pu:1'
    OMPI_MCA_rmaps_ppr_n_pernode=1 expect_map "a a" -H a --map-by ppr:2:node true
    OMPI_MCA_hwloc_base_binding_policy=none expect_map localhost:3 -rf <(echo rank 0=localhost slot=3) true
    OMPI_MCA_hwloc_base_binding_policy=none expect_map localhost:0-1 -n 1 --map-by slot:PE=2 true
    OMPI_MCA_rmaps_base_mapping_policy=slot:PE=2 expect_map localhost:0-3 --cpus-per-rank 4 true
    OMPI_MCA_rmaps_base_no_oversubscribe=1 expect_map "a a" -H a -n 2 --map-by :OVERSUBSCRIBE true
    A=env B=env run mpirun -n 1 -genv A line -genvlist A -env B line -envlist B printenv A B
    expect 0 line line
}

@test "settings that cannot be honoured are reported" {
    I_MPI_PIN_DOMAIN=omp:platform run mpirun -n 1 --mca orte_abort_on_non_zero_status 0 true
    expect 0 "mpirun: warning: I_MPI_PIN_DOMAIN=omp:platform has no effect; use --bind-to" \
        "mpirun: warning: the setting orte_abort_on_non_zero_status=0 has no effect: a failing rank always ends the job"
}

@test "an inner mpirun does not inherit the outer one's options" {
    echo localhost slots=3 >hosts
    run mpirun --default-hostfile hosts -n 1 --mca btl tcp -x OMPI_MCA_btl=sm \
        sh -c 'rm hosts; mpirun -n 2 "$0" show_sharing' "$PROGRAMS/scenario"
    expect_sorted 0 "1 cases passed*" "rank 0 shares" "rank 1 shares"
}

@test "--torch-env on one host, where named variables still win" {
    run mpirun -np 2 --torch-env -x MASTER_PORT=7 sh -c \
        'echo $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $MASTER_ADDR $MASTER_PORT'
    expect_sorted 0 "0 2 0 2 127.0.0.1 7" "1 2 1 2 127.0.0.1 7"
}

@test "bash completes options, their values and programs" {
    completions() {
        COMP_LINE=$1 COMP_POINT=${#1}
        read -ra COMP_WORDS <<<"$1"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _muster_mpirun "$STAGE/bin/mpirun"
        echo "${COMPREPLY[*]}"
    }
    # shellcheck source=/dev/null
    source "$STAGE/share/bash-completion/completions/mpiexec"
    touch muster-hosts
    [[ $(completions "mpirun --tag") == --tag-output && -z $(completions "mpirun --xter") ]]
    [[ $(completions "mpirun -H a:2 --mca a b -bind-to so") == socket ]]
    [[ $(completions "mpirun --library m") == muster ]]
    [[ $(completions "mpirun -np 2 --hostfile muster-") == muster-hosts ]]
    [[ $(completions "mpirun -np 2 muster-a") == muster-agent ]]
    [[ $(completions "mpirun -np 2 cat muster-") == muster-hosts ]]
}
