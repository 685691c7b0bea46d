#!/usr/bin/env bats
# The command lines and variables that programs which drive mpirun really give it.
# Each rank is a shell that prints what that program's workers would read.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

# expect_lines LINE... - status 0, and exactly these lines in any order.
expect_lines() {
    diff <(printf '%s\n' "$@" | sort) <(sort <<<"$output")
    [[ $status == 0 ]]
}

@test "horovodrun, in its Open MPI form" {
    export HOROVOD_FUSION=1 CUDA_VISIBLE_DEVICES=7 _HOROVOD_SECRET_KEY=k
    run limited "$LAB" run /bin/sh -c "exec mpirun --allow-run-as-root --tag-output -np 3 -H n1:2,n2:2 \
        -bind-to none -map-by slot -mca pml ob1 -mca btl ^openib -mca plm_rsh_no_tree_spawn true \
        -mca plm_rsh_num_concurrent 2 --timestamp-output \
        -mca plm_rsh_args \"-p 2222 -i /var/tmp/$SSH_LAB/user_key\" \
        -mca btl_tcp_if_include eth0,eth1 -x NCCL_SOCKET_IFNAME=eth0,eth1 --output-filename logs \
        -x HOROVOD_FUSION -x PS1 -x PATH -x HOME sh -c '$EXAMPLES/reduce_sum >/dev/null; echo \$(hostname) \
        \$OMPI_COMM_WORLD_RANK/\$OMPI_COMM_WORLD_SIZE \${SSH_CONNECTION##* } \$HOROVOD_FUSION \
        \$NCCL_SOCKET_IFNAME \$CUDA_VISIBLE_DEVICES\$_HOROVOD_SECRET_KEY'"
    [[ $(<logs/1/rank.2/stdout) == *" 2"???"[1,2]<stdout>:n2 2/3 2222 1 eth0,eth1" ]]
    output=$(cut -c25- <<<"$output")
    expect_lines "[1,0]<stdout>:n1 0/3 2222 1 eth0,eth1" "[1,1]<stdout>:n1 1/3 2222 1 eth0,eth1" \
        "[1,2]<stdout>:n2 2/3 2222 1 eth0,eth1"
}

@test "horovodrun, in its MPICH and Intel forms" {
    export HOROVOD_FUSION=1
    local show='echo $(hostname) $PMI_RANK/$PMI_SIZE ${SSH_CONNECTION##* } $HOROVOD_FUSION $NCCL_SOCKET_IFNAME'
    run lab_mpirun -l -np 3 -ppn 2 -hosts n1,n2 -bind-to none -map-by slot -bootstrap=ssh \
        -bootstrap-exec-args "-p 2222" -iface eth0 -genv NCCL_SOCKET_IFNAME=eth0 sh -c "$show"
    expect_lines "[0] n1 0/3 2222 1 eth0" "[1] n1 1/3 2222 1 eth0" "[2] n2 2/3 2222 1 eth0"
    run lab_mpirun -l -np 2 -ppn 1 -hosts n1,n2 -outfile-pattern all.log sh -c "$show"
    expect 0
    output=$(<all.log)
    expect_lines "[0] n1 0/2 22 1" "[1] n2 1/2 22 1"
}

@test "Horovod on Spark, whose agent is several words and returns at once" {
    cat >mpirun_rsh.py <<'PYTHON'
import os, subprocess, sys
assert sys.argv[1:3] == ["gASVZA==", "gA+/Yg=="] and os.environ["DRIVER_ONLY"]
host = {"a-0cc175b9c0f1b6a831c399e269772661": "n1", "b-92eb5ffee6ae2fec3ad71c777531578f": "n2"}[sys.argv[3]]
command = f"HOROVOD_SPARK_WORK_DIR=/work/{host} " + " ".join(sys.argv[4:])
null = subprocess.DEVNULL
subprocess.Popen(["ssh", host, command], stdin=null, stdout=null, stderr=null, start_new_session=True)
PYTHON
    DRIVER_ONLY=1 run lab_mpirun --allow-run-as-root --tag-output -np 3 \
        -H a-0cc175b9c0f1b6a831c399e269772661:2,b-92eb5ffee6ae2fec3ad71c777531578f:1 -bind-to none \
        -map-by slot -mca pml ob1 -mca btl ^openib -x NCCL_DEBUG=INFO \
        -mca plm_rsh_agent "python3 -m mpirun_rsh gASVZA== gA+/Yg==" sh -c '"$0" >/dev/null
        echo $OMPI_COMM_WORLD_LOCAL_RANK $HOROVOD_SPARK_WORK_DIR $NCCL_DEBUG' "$EXAMPLES/reduce_sum"
    expect_lines "[1,0]<stdout>:0 /work/n1 INFO" "[1,1]<stdout>:1 /work/n1 INFO" "[1,2]<stdout>:0 /work/n2 INFO"
    eventually no_marked_processes
}

@test "RayDP, in each of its forms" {
    export raydp_mpi_job_id=7
    run lab_mpirun --tag-output -H 10.77.0.254,10.77.0.1 -N 2 sh -c \
        'echo $(hostname) $OMPI_COMM_WORLD_RANK $OMPI_COMM_WORLD_LOCAL_RANK $raydp_mpi_job_id'
    expect_lines "[1,0]<stdout>:head 0 0 7" "[1,1]<stdout>:head 1 1 7" "[1,2]<stdout>:n1 2 0 7" \
        "[1,3]<stdout>:n1 3 1 7"
    run lab_mpirun -prepend-rank -hosts 10.77.0.1,10.77.0.2 -ppn 2 sh -c \
        'echo $(hostname) $PMI_RANK $MPI_LOCALRANKID $raydp_mpi_job_id'
    expect_lines "[0] n1 0 0 7" "[1] n1 1 1 7" "[2] n2 2 0 7" "[3] n2 3 1 7"
}

# bats test_tags=unsanitized
@test "RayDP stops reading, and sends one SIGTERM to the process group" {
    mkfifo unread
    exec 7<>unread
    start_job setsid sh -c 'exec "$@" >unread' sh "$LAB" run mpirun --tag-output -H head,n1 -N 2 \
        sh -c 'echo ready >&2; exec yes'
    eventually has_lines 1 ready
    kill -TERM -- "-$job"
    finish_job
    eventually lab_is_idle n1
}

@test "mpi-operator v1, through a kubexec.sh with no stdin" {
    printf 'pi-worker-1 slots=2\npi-worker-2 slots=1\n' >hostfile
    cat >kubexec.sh <<SCRIPT
#!/bin/sh
set -x
POD_NAME=\$1
shift
exec "$LAB" on "n\${POD_NAME#pi-worker-}" env -i PATH=/bin NVIDIA_VISIBLE_DEVICES=all /bin/sh -c "\$*" </dev/null
SCRIPT
    chmod +x kubexec.sh
    OMPI_MCA_plm_rsh_agent=$PWD/kubexec.sh OMPI_MCA_orte_default_hostfile=$PWD/hostfile \
        NVIDIA_VISIBLE_DEVICES='' run lab_mpirun --allow-run-as-root -np 3 -bind-to none -map-by slot \
        -x NCCL_DEBUG=INFO -x LD_LIBRARY_PATH -x PATH -mca pml ob1 -mca btl ^openib \
        sh -c '"$0"; echo $NVIDIA_VISIBLE_DEVICES' "$EXAMPLES/hello_mpi"
    expect_lines "Hello from rank "{"0 of 3 on n1","1 of 3 on n1","2 of 3 on n2"} all all all
}

@test "mpi-operator v2beta1, in its three modes, and with the launcher as a worker" {
    "$LAB" name n1 pi-worker-0.pi.ns.svc
    "$LAB" name n2 pi-worker-1.pi.ns.svc
    "$LAB" name head head.pi.ns.svc.cluster.local
    printf 'pi-worker-%d.pi.ns.svc slots=2\n' 0 1 >open-mpi
    printf 'pi-worker-%d.pi.ns.svc:2\n' 0 1 >hydra
    export K_MPI_JOB_ROLE=launcher NVIDIA_VISIBLE_DEVICES='' NVIDIA_DRIVER_CAPABILITIES=''
    local retry="-o ConnectionAttempts=10"
    local show=(-n 3 sh -c 'echo $PMI_RANK $(hostname) $(env | grep -c -e ^K_MPI -e ^NVIDIA_[VD])')
    OMPI_MCA_orte_default_hostfile=open-mpi OMPI_MCA_orte_keep_fqdn_hostnames=true \
        OMPI_MCA_plm_rsh_args=$retry OMPI_MCA_orte_set_default_slots=2 run lab_mpirun "${show[@]}"
    expect_lines "0 n1 0" "1 n1 0" "2 n2 0"
    I_MPI_HYDRA_HOST_FILE=hydra I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=$retry I_MPI_PERHOST=2 \
        run lab_mpirun "${show[@]}"
    expect_lines "0 n1 0" "1 n1 0" "2 n2 0"
    HYDRA_HOST_FILE=hydra HYDRA_LAUNCH_EXTRA_ARGS=$retry run lab_mpirun "${show[@]}"
    expect_lines "0 n1 0" "1 n1 0" "2 n2 0"

    # The launcher's own name must need no sshd; and ssh's own choice of port must stand.
    sed -i '1i head.pi.ns.svc slots=2' open-mpi
    OMPI_MCA_orte_default_hostfile=open-mpi run lab_mpirun -v "${show[@]}"
    [[ $(grep running <<<"$output") == "mpirun: running env "*" ssh -o ControlMaster=no -T -o BatchMode=yes -o ConnectTimeout=15 pi-worker-0.pi.ns.svc /"*" --agent" ]]
    output=$(grep -v ^mpirun <<<"$output")
    expect_lines "0 head 3" "1 head 3" "2 n1 0"
}

@test "the SageMaker training toolkit" {
    "$LAB" name n1 algo-1
    "$LAB" name n2 algo-2
    echo '#include <string.h>
        int gethostname(char *name, size_t n) { strncpy(name, "replaced", n); return 0; }' |
        cc -shared -fPIC -x c - -o name.so
    export AWS_SECRET_ACCESS_KEY=hunter2
    run lab_mpirun --host algo-1:2,algo-2:2 -np 4 --allow-run-as-root --display-map --tag-output \
        -mca btl_tcp_if_include eth0 -mca oob_tcp_if_include eth0 -mca plm_rsh_no_tree_spawn 1 -bind-to none \
        -map-by slot -mca pml ob1 -mca btl ^openib -mca orte_abort_on_non_zero_status 1 \
        -mca btl_vader_single_copy_mechanism none -x NCCL_MIN_NRINGS=4 -x NCCL_SOCKET_IFNAME=eth0 \
        -x NCCL_DEBUG=INFO -x LD_LIBRARY_PATH -x PATH -x "LD_PRELOAD=$PWD/name.so" --oversubscribe \
        -mca plm_rsh_num_concurrent 2 -x FI_PROVIDER=efa -x AWS_SECRET_ACCESS_KEY \
        sh -c 'echo $(hostname) $(uname -n) ${#AWS_SECRET_ACCESS_KEY} $(ps -eo args | grep -c "hunte[r]2")'
    [[ ${lines[0]} == RANK* && ${lines[4]} == "   3  algo-2 "* ]]
    output=$(tail -n +6 <<<"$output")
    expect_lines "[1,"{0,1}"]<stdout>:replaced n1 7 0" "[1,"{2,3}"]<stdout>:replaced n2 7 0"
    run lab_mpirun --host algo-1,algo-2 -np 2 --tag-output hostname
    expect_lines "[1,0]<stdout>:n1" "[1,1]<stdout>:n2"
}

@test "SageMaker's orted and DeepSpeed's ompi_info are there for those who ask, and for nobody else" {
    run lab_mpirun -H n1,n2 sh -c 'cat /proc/$PPID/comm'
    expect 0 muster-agent muster-agent
    MUSTER_AGENT_NAME=orted run lab_mpirun -H n1,n2 sh -c 'cat /proc/$PPID/comm'
    expect 0 orted orted
    [[ ! -e $STAGE/bin/orted && ! -e $STAGE/bin/ompi_info ]]
    PATH=$STAGE/lib/muster-open-mpi:$PATH run ompi_info --built
    expect 0 "Muster *"
}

@test "DeepSpeed's openmpi launcher, on a host with no eth0" {
    "$LAB" on n3 sh -ec 'ip link set eth0 down; ip link set eth0 name ens5; ip link set ens5 up'
    printf 'n2 slots=2\nn3 slots=1\n' >hostfile
    run lab_mpirun -n 3 -hostfile hostfile --mca btl ^openib --mca btl_tcp_if_include eth0 \
        -x UCX_TLS=tcp -x K=V sh -c '"$0" >/dev/null && "$1" && echo $UCX_TLS $K' "$PROGRAMS/comms" "$EXAMPLES/hello_mpi"
    expect_lines "Hello from rank "{"0 of 3 on n2","1 of 3 on n2","2 of 3 on n3"} "tcp V" "tcp V" "tcp V"
}

@test "DeepSpeed's mpich and impi launchers" {
    run lab_mpirun -n 4 -ppn 2 -genv K=V -genv MASTER_ADDR n1 -genv MASTER_PORT 29500 -genv WORLD_SIZE 4 \
        -genv LOCAL_SIZE 2 -hosts n1,n2 sh -c \
        'echo $(hostname) ${PMIX_RANK:-$PMI_RANK} $PMI_RANK $MPI_LOCALRANKID $K $MASTER_ADDR:$MASTER_PORT'
    expect_lines {"n1 0 0 0","n1 1 1 1","n2 2 2 0","n2 3 3 1"}" V n1:29500"
    local rank sections=()
    for rank in 0 1 2 3; do
        sections+=(: -n 1 -env RANK "$rank" -env LOCAL_RANK $((rank % 2))
            sh -c 'echo $(hostname) $RANK $PMI_RANK $LOCAL_RANK $MPI_LOCALRANKID $K $I_MPI_PIN')
    done
    run lab_mpirun -ppn 2 -genv K V -genv I_MPI_PIN 0 -hosts n1,n2 "${sections[@]:1}"
    expect_lines {"n1 0 0 0 0","n1 1 1 1 1","n2 2 2 0 0","n2 3 3 1 1"}" V 0"
}

@test "mpi-pytest's mpiexec, from a program that has started Open MPI 4 by itself" {
    need_peers
    local sum='from mpi4py import MPI; print(MPI.COMM_WORLD.allreduce(1))'
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp run limited "$LAB" run /usr/bin/python3 -c 'import subprocess, sys
from mpi4py import MPI
subprocess.run(sys.argv[1:], check=True)' mpiexec -H head,n1 /usr/bin/python3 -c "$sum"
    expect 0 2 2
}

@test "AWS's nccl-tests recipe" {
    printf 'n1\nn2\n' >hosts
    printf '#!/bin/sh\n"%s" && echo $(hostname) $OMPI_COMM_WORLD_LOCAL_RANK $FI_PROVIDER $LD_LIBRARY_PATH "$@"\n' \
        "$EXAMPLES/reduce_sum" >all_reduce_perf
    chmod +x all_reduce_perf
    local line=(-x FI_PROVIDER=efa -x FI_EFA_USE_DEVICE_RDMA=1 -x LD_LIBRARY_PATH=/opt/nccl/lib -x NCCL_DEBUG=INFO
        --mca pml ^cm --mca btl "tcp,self" --mca btl_tcp_if_exclude "lo,docker0" --bind-to none
        all_reduce_perf -b 8 -e 1G -f 2 -g 1 -c 1 -n 100)
    run lab_mpirun --hostfile hosts -n 16 -N 8 "${line[@]}"
    expect_lines "16 ranks say that 1 + 2 + ... + 1000000 = 500000500000" \
        n{1,2}" "{0..7}" efa /opt/nccl/lib -b 8 -e 1G -f 2 -g 1 -c 1 -n 100"
    SLURM_JOB_NUM_NODES=2 run lab_mpirun "${line[@]}"
    expect 2 "mpirun: this Slurm allocation has 2 nodes*"
    run lab_mpirun -H n1 --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include efa \
        sh -c 'echo $OMPI_MCA_pml $OMPI_MCA_mtl $OMPI_MCA_mtl_ofi_provider_include'
    expect 0 "cm ofi efa"
}

@test "Accelerate, in both of its forms, and the variables that it and OSU read" {
    printf 'n1\nn2\n' >hosts
    local tell='echo $(hostname) $PMI_RANK $OMPI_COMM_WORLD_RANK $MPI_LOCALRANKID $OMPI_COMM_WORLD_LOCAL_RANK \
        $OMPI_COMM_WORLD_NODE_RANK $MPI_LOCALNRANKS $OMPI_COMM_WORLD_LOCAL_SIZE'
    run lab_mpirun --hostfile hosts -n 3 --npernode 2 --bind-to socket sh -c "$tell"
    expect_lines "n1 0 0 0 0 0 2 2" "n1 1 1 1 1 1 2 2" "n2 2 2 0 0 0 1 1"
    run lab_mpirun -f hosts -n 3 -ppn 2 sh -c "$tell"
    expect_lines "n1 0 0 0 0 0 2 2" "n1 1 1 1 1 1 2 2" "n2 2 2 0 0 0 1 1"
}

@test "-x PREFIX* and a build system's mpiexec -n N" {
    export SLURM_A=1 SLURM_B=2 SLURMD_C=3
    run lab_mpirun -H n1 -x 'SLURM_*' sh -c 'echo $SLURM_A/$SLURM_B/$SLURMD_C'
    expect 0 1/2/
    run limited "$LAB" run mpiexec -n 3 "$EXAMPLES/reduce_sum"
    expect 0 "3 ranks say *"
}
