# Makes what Kubeflow's mpi-operator makes for an MPIJob named "job", with two workers.
# Each of the two job functions sets WORKER and LAUNCHER, the patches for those pods.
# shellcheck disable=SC2034,SC2154
OPERATOR=$SOURCE/tests/apps/operator

# replace ARGUMENT... - `kubectl create`, whether or not the object is there.
replace() {
    kubectl create "$@" --dry-run=client -o yaml | kubectl apply -f - >/dev/null
}

# variables NAME=VALUE... - a patch.
variables() {
    local pair list=
    for pair; do list+="{name: ${pair%%=*}, value: '${pair#*=}'}, "; done
    container "env: [$list]"
}

NO_GPUS=(NVIDIA_VISIBLE_DEVICES= NVIDIA_DRIVER_CAPABILITIES=)

# v1_job SLOTS
v1_job() {
    printf "job-worker-%d slots=$1\n" 0 1 >hostfile
    replace configmap job-config --from-file hostfile --from-file "$OPERATOR/kubexec.sh"
    kubectl apply -f "$OPERATOR/v1-account.yaml" >/dev/null
    WORKER=("$(variables NVIDIA_VISIBLE_DEVICES=all)")
    LAUNCHER=("$(<"$OPERATOR/launcher.yaml")" 'spec: {serviceAccountName: job-launcher}'
        "$(variables OMPI_MCA_plm_rsh_agent=/etc/mpi/kubexec.sh \
            OMPI_MCA_orte_default_hostfile=/etc/mpi/hostfile "${NO_GPUS[@]}")")
}

# v2_job MODE SLOTS [launcher] - with that word, the launcher is a worker too.
v2_job() {
    local retry='-o ConnectionAttempts=10' file=/etc/mpi/hostfile separator=: settings ssh
    case $1 in
    OpenMPI)
        separator=' slots='
        settings=("OMPI_MCA_orte_default_hostfile=$file" OMPI_MCA_orte_keep_fqdn_hostnames=true
            "OMPI_MCA_plm_rsh_args=$retry" "OMPI_MCA_orte_set_default_slots=$2")
        ;;
    Intel)
        settings=("I_MPI_HYDRA_HOST_FILE=$file" "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=$retry"
            "I_MPI_PERHOST=$2")
        ;;
    MPICH) settings=("HYDRA_HOST_FILE=$file" "HYDRA_LAUNCH_EXTRA_ARGS=$retry") ;;
    esac
    [[ -n ${3:-} ]] || settings+=("${NO_GPUS[@]}")
    printf "job-%s.job.default.svc$separator$2\n" "${@:3}" worker-{0,1} >hostfile
    replace configmap job-config --from-file hostfile
    replace configmap image-ssh --from-file "$OPERATOR/ssh_config" --from-file "$OPERATOR/sshd_config"
    make_keys job-ssh
    ssh=$(<"$OPERATOR/ssh.yaml")
    WORKER=("$ssh" "$(variables K_MPI_JOB_ROLE=worker)" "$(runs /usr/sbin/sshd -De)")
    LAUNCHER=("$ssh" "$(<"$OPERATOR/launcher.yaml")" 'spec: {subdomain: job}'
        "$(variables K_MPI_JOB_ROLE=launcher "${settings[@]}")")
}

# make_keys SECRET
make_keys() {
    rm -f key key.pub
    ssh-keygen -q -t ecdsa -b 521 -N '' -C '' -f key
    replace secret generic "$1" --type kubernetes.io/ssh-auth \
        --from-file ssh-privatekey=key --from-file ssh-publickey=key.pub
}

# start_worker INDEX [PATCH...]
start_worker() {
    pod "job-worker-$1" "${WORKER[@]}" "${@:2}"
}

# What v2beta1's Service does for a worker. Version 1 has none.
publish_worker() {
    limited "$K8S" name "job-worker-$1" "job-worker-$1.job.default.svc"
}

start_v1_workers() {
    start_worker 0
    start_worker 1
    await_pods job-worker-{0,1}
}

start_v2_workers() {
    local i
    start_v1_workers
    for i in 0 1; do
        publish_worker $i
        eventually pod_says job-worker-$i listening
    done
}

# launch ARGUMENT... - runs the launcher. What the script and ssh say of themselves is left out.
launch() {
    start_launcher "${LAUNCHER[@]}" -- "$@"
    finish_launch
}

finish_launch() {
    finish_pod "$launcher"
    output=$(sed '/^+ /d; /^Warning: Permanently added/d' <<<"$output")
}
