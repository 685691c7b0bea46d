#!/usr/bin/env bats
# Credentials and mpirun's own identity stay on its host, unless the user sends them.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031,SC2191
load helpers

setup_file() { lab_up 2; }
teardown_file() { lab_down; }

SHOW=(sh -c 'echo $(hostname) $HF_TOKEN $POD_IP $SSH_AUTH_SOCK')
ADVICE="; -x NAME sends one, and -genvall all"

export_some() {
    export HF_TOKEN=hunter2 POD_IP=10.9.9.9 SSH_AUTH_SOCK=$PWD/agent
}

@test "credentials and identities reach only mpirun's host, and their harmless likes every host" {
    local private=({AWS_SECRET_ACCESS_KEY,AWS_ACCESS_KEY_ID,AWS_SESSION_TOKEN,AZURE_CLIENT_SECRET}=hunter2
        {GOOGLE_APPLICATION_CREDENTIALS,GITHUB_TOKEN,CI_JOB_JWT_V2,SYSTEM_ACCESSTOKEN,WANDB_API_KEY}=hunter2
        {PGPASSWORD,MYSQL_PWD,DB_PASS,SSHPASS,npm_config__authToken,TF_VAR_db_password,SECRET}=hunter2
        {KRB5CCNAME,SSH_CONNECTION,HOSTNAME,POD_IP,MY_POD_NAME,NODE_NAME,RANK,NODE_RANK}=hunter2
        {JOB_COMPLETION_INDEX,PBS_TASKNUM,LSB_JOBPID,SGE_BINDING}=hunter2
        {AZURE_STORAGE_SAS,ACCESS_KEY2}=hunter2 "BLOBS=AccountName=a;AccountKey=hunter2"
        ORIGIN=https://ghp_hunter2hunter2hunter2@host/repo
        DATABASE_URL=postgres://ana:hunter2@db/main "MIRRORS=https://a/b https://:hunter2@c"
        "ODBC=Server=db;Password=hunter2" $'TLS=-----BEGIN RSA PRIVATE KEY-----\nhunter2')
    local harmless=({TOKENIZERS_PARALLELISM,MAX_TOKENS,MAX_NEW_TOKENS,PAD_TOKEN_ID,KEYBOARD,GPG_KEY}=plain
        {HF_HUB_DISABLE_IMPLICIT_TOKEN,NCCL_IB_PKEY,FI_OPX_JOB_KEY,GIT_CONFIG_KEY_0,BYPASS,AUTHOR}=plain
        {MASTER_ADDR,MASTER_POD_IP,WORLD_SIZE_HINT,LORA_RANK,AWS_REGION,SGE_TASK_ID,SECRETARY}=plain
        {KUBERNETES_SERVICE_HOST,LM_LICENSE_FILE,OMPI_MCA_some_key}=plain
        {PBS_ARRAY_INDEX,PBS_O_WORKDIR,LSB_JOBINDEX}=plain
        REPO=ssh://git@plain:22/a PAGE=https://plain:8080/a@b)
    run limited "$LAB" run env "${private[@]}" "${harmless[@]}" "$STAGE/bin/mpirun" -H head,n1 sh -c \
        'echo $(hostname) $(env | grep -c hunter2) $(env | grep -c "[=@/]plain")'
    expect_sorted 0 "head ${#private[@]} ${#harmless[@]}" "n1 0 ${#harmless[@]}"
}

@test "what is withheld never enters the channel, even for a host that would ignore it" {
    export_some
    wrap_ssh "exec < <(tee -a $PWD/sent 2>/dev/null)"
    PLAIN=visible lab_mpirun -H n1 --mca plm_rsh_agent ./rsh true
    lab_mpirun -H n1 --mca plm_rsh_agent ./rsh -genvall -genvnone true
    grep -q PLAIN=visible sent
    run -1 grep -E 'hunter2|HF_TOKEN|10\.9\.9\.9' sent
}

@test "each way of naming a variable sends it, and -genvall sends all but the login's" {
    export_some
    for naming in "-x HF_TOKEN" "-x HF_*" "-genv HF_TOKEN hunter2" "-env HF_TOKEN hunter2" \
        {-genvlist,-envlist,"--mca mca_base_env_list"}" HF_TOKEN"; do
        read -ra words <<<"$naming"
        run lab_mpirun -H n1 "${words[@]}" "${SHOW[@]}"
        expect 0 "n1 hunter2"
    done
    run lab_mpirun -H n1 -genvall "${SHOW[@]}"
    expect 0 "n1 hunter2 10.9.9.9"
    MUSTER_FWD_ENVIRONMENT=1 run lab_mpirun -H n1 -x SSH_AUTH_SOCK "${SHOW[@]}"
    expect 0 "n1 hunter2 10.9.9.9 $SSH_AUTH_SOCK"
}

@test "a host keeps its own values, and this machine with a port is another host" {
    export_some
    wrap_ssh 'export POD_IP=own'
    run lab_mpirun -H n1 --mca plm_rsh_agent ./rsh -genvall "${SHOW[@]}"
    expect 0 "n1 hunter2 own"
    run lab_mpirun -hostfile <(echo head slots=1 port=2222) "${SHOW[@]}"
    expect 0 head
}

@test "WORLD_SIZE is forwarded, unless it comes with mpirun's own RANK" {
    local show=(sh -c 'echo $PMI_RANK: $RANK $WORLD_SIZE $TORCHELASTIC_RUN_ID $MASTER_PORT')
    export WORLD_SIZE=2 MASTER_PORT=5
    run lab_mpirun -H head,n1 "${show[@]}"
    expect_sorted 0 {0,1}": 2 5"
    export RANK=0 TORCHELASTIC_RUN_ID=old
    wrap_ssh '[ $(hostname) = n2 ] || export RANK=1 WORLD_SIZE=3'
    WORLD_SIZE=3 run lab_mpirun -H head,n1,n2 --mca plm_rsh_agent ./rsh "${show[@]}"
    expect_sorted 0 {0,1,2}": 5"
}

@test "RayDP's ranks get the token that they need to join Ray" {
    export RAY_AUTH_TOKEN=ray
    run lab_mpirun -H n1 printenv RAY_AUTH_TOKEN
    expect 1 "mpirun: rank 0 on n1 exited with status 1" "mpirun: not sent to other hosts: RAY_AUTH_TOKEN$ADVICE"
    raydp_mpi_job_id=1 run lab_mpirun -H n1 printenv RAY_AUTH_TOKEN
    expect 0 ray
}

@test "a job that fails names what was withheld in one bounded line, and shows no value" {
    export_some
    run lab_mpirun -H n1 --verbose --summary summary false
    [[ $status == 1 && ${lines[-1]} == "mpirun: not sent to other hosts: HF_TOKEN, POD_IP$ADVICE" ]]
    run -1 grep -E 'hunter2|10\.9\.9\.9' summary - <<<"$output"
    run lab_mpirun -H n1 -x HF_TOKEN --timeout 1 sleep 60
    [[ $status == 124 && ${lines[-1]} == "mpirun: not sent to other hosts: POD_IP$ADVICE" ]]
    run limited "$LAB" run env "$(printf 'LONG%.0s' {1..500})_TOKEN=1" $'TWO\nLINES_TOKEN=1' KEY{1..200}_TOKEN=1 \
        "$STAGE/bin/mpirun" -H n1 false
    expect 1 "mpirun: rank 0 on n1 exited with status 1" "mpirun: not sent to other hosts: * and 196 more$ADVICE"
    ((${#output} < 400))
}

@test "the line is left out where nothing was withheld, or that cannot be the cause" {
    local failed="mpirun: rank ? on * exited with status 1"
    HOSTNAME=head SSH_CONNECTION="a b" TMPDIR=$PWD run lab_mpirun -H n1 false
    expect 1 "$failed"
    export_some
    for options in "-H head,n1 -n 1" "-H n1 -genvall" "-H n1 -genvnone" "-H n1 -x HF_TOKEN -genv POD_IP 1"; do
        read -ra words <<<"$options"
        run lab_mpirun "${words[@]}" false
        expect 1 "$failed"
    done
    run lab_mpirun -H head false : -H n1 -x HF_TOKEN -x POD_IP true
    expect 1 "$failed"
    run -127 lab_mpirun -H n1 ./absent
    expect 127 "mpirun: cannot start ./absent on n1: *"
}
