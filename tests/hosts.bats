#!/usr/bin/env bats
# Jobs across hosts with a real sshd each.
# shellcheck disable=SC2016,SC2154
load helpers

setup_file() { lab_up 8; }
teardown_file() { lab_down; }

@test "16 ranks run on 8 hosts from a hostfile" {
    local host expected=()
    for host in {1..8}; do
        echo "10.77.0.$host slots=2" >>hosts
        expected+=("Hello from rank $((2 * host - 2)) of 16 on n$host")
        expected+=("Hello from rank $((2 * host - 1)) of 16 on n$host")
    done
    run lab_mpirun -np 16 -hostfile hosts "$EXAMPLES/hello_mpi"
    expect_sorted 0 "${expected[@]}"
    eventually lab_is_idle n{1..8}
}

@test "every suite passes over shared memory and TCP together" {
    for program in p2p collectives datatypes comms errors; do
        run lab_mpirun -H head:2,n1:1,n2:3,n3:1 "$PROGRAMS/$program"
        expect 0 "* cases passed on 7 ranks"
    done
    run lab_mpirun -H n1:2,n2:2 --map-by node "$PROGRAMS/comms"
    expect 0 "* cases passed on 4 ranks"
    run lab_mpirun -H n1,n2 --mca spin_us 0 "$PROGRAMS/p2p"
    expect 0 "* cases passed on 2 ranks"
}

@test "a host with no slot count gets a rank for each of its CPUs" {
    run lab_mpirun -hostfile <(printf 'n1\nn2 slots=1\n') hostname
    [[ $status == 0 && $(grep -c n1 <<<"$output") == $(mpirun hostname | wc -l) ]]
    [[ $(grep -c n2 <<<"$output") == 1 ]]
}

@test "the launcher's own address needs no ssh, and a host with no ranks is not contacted" {
    run lab_mpirun -np 1 -H 10.77.0.254,n1 --mca plm_rsh_agent false hostname
    expect 0 head
}

@test "arguments and values arrive byte for byte, in the launcher's directory" {
    local odd=$'a b\n"c" \'d\' $HOME `e` ; *\\'
    lab_mpirun -H n1 -x "ODD=$odd" sh -c 'printf "%s|" "$ODD" "$@" "$PWD"' sh "$odd" "" -n >out
    [[ $(<out) == "$odd|$odd||-n|$PWD|" ]]
}

@test "variables are forwarded by the documented rule" {
    export PLAIN=1 CUDA_VISIBLE_DEVICES=2 SLURM_JOBID=3 PATH=/launchers:$PATH
    wrap_ssh 'export OWN=host NAMED=host'
    OWN=launcher NAMED=launcher run lab_mpirun -H n1 --mca plm_rsh_agent ./rsh -x NAMED -x SLURM_JOBID \
        sh -c 'echo $PLAIN/$CUDA_VISIBLE_DEVICES/$SLURM_JOBID/$OWN/$NAMED; echo $PATH'
    expect 0 "1//3/host/launcher" "$PATH:/*"
}

@test "stdin reaches a remote rank 0, and its output comes back" {
    head -c 3000000 /dev/urandom >in
    lab_mpirun -H n1,n2 cat <in >out
    cmp in out
}

@test "a missing program is named, with its host" {
    run -127 lab_mpirun -H n1:2,n2:2 ./absent
    expect 127 "mpirun: cannot start ./absent on n?: No such file or directory *"
    eventually lab_is_idle n1 n2
}

@test "each host binds within its own allowed CPUs" {
    local cpus
    cpus=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
    printf '#!/bin/bash\n[ $1 = n1 ] && cpu=%s || cpu=%s\nexec ssh $1 taskset -c $cpu "${@:2}"\n' \
        "${cpus%%[-,]*}" "${cpus##*[-,]}" >rsh
    chmod +x rsh
    run lab_mpirun -H n1,n2 --mca plm_rsh_agent ./rsh --bind-to core -l \
        awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status
    expect_sorted 0 "\[0\] ${cpus%%[-,]*}" "\[1\] ${cpus##*[-,]}"
}

@test "-genvnone and -genvlist narrow what is forwarded" {
    export A=1 B=2 OMPI_MCA_c=3
    run lab_mpirun -hosts n1 -genvnone sh -c 'echo $A/$B/$OMPI_MCA_c'
    expect 0 //3
    run lab_mpirun -l -hosts n1 -envlist B sh -c 'echo $A/$B' : sh -c 'echo $A/$B'
    expect_sorted 0 "\[0\] /2" "\[1\] 1/2"
}

@test "--torch-env gives an address that every host reaches, and a free port" {
    for host in n3 n4; do
        "$LAB" on "$host" ip address add 172.18.0.1/16 dev lo # the same on both, and listed first
    done
    cat >meet.py <<'PYTHON'
import os, socket, time
rank, place = os.environ["RANK"], (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
if rank == "0":
    server = socket.create_server(("", place[1]))
    for _ in range(int(os.environ["WORLD_SIZE"]) - 1):
        server.accept()
while rank != "0" and socket.socket().connect_ex(place):
    time.sleep(0.02)
print(rank, place[0], os.environ["LOCAL_RANK"], os.environ["LOCAL_WORLD_SIZE"])
PYTHON
    run lab_mpirun -H n3:2,n4 --torch-env python3 meet.py
    expect_sorted 0 "0 10.77.0.3 0 2" "1 10.77.0.3 1 2" "2 10.77.0.3 0 1"
}

@test "torch_env numbers the hosts, and replaces what mpirun and the hosts have" {
    wrap_ssh 'export RANK=7 NODE_RANK=7 ROLE_RANK=7 MASTER_ADDR=old TORCHELASTIC_ERROR_FILE=old'
    local show=(sh -c 'echo $RANK $ROLE_RANK/$ROLE_WORLD_SIZE $NODE_RANK $GROUP_RANK/$GROUP_WORLD_SIZE \
        $LOCAL_RANK $MASTER_ADDR $TORCHELASTIC_USE_AGENT_STORE $TORCHELASTIC_ERROR_FILE')
    MUSTER_TORCH_ENV=1 GROUP_RANK=7 TORCHELASTIC_USE_AGENT_STORE=True run lab_mpirun --mca plm_rsh_agent ./rsh \
        --map-by node -n 3 -H n2:2,head:2 "${show[@]}" : -n 1 -H n1 "${show[@]}"
    expect_sorted 0 {"0 0/4 0 0/3 0","1 1/4 1 1/3 0","2 2/4 0 0/3 1","3 3/4 2 2/3 0"}" 10.77.0.2 False"
}

@test "JAX's variable names rank 0's host, wherever mpirun is" {
    OMPI_MCA_orte_hnp_uri=old run lab_mpirun -H n2,n1 printenv OMPI_MCA_orte_hnp_uri
    expect 0 "[0-9]*.0;tcp://10.77.0.2:6????" "${lines[0]}"
    run lab_mpirun -H localhost,n1 printenv OMPI_MCA_orte_hnp_uri
    expect 0 "[0-9]*.0;tcp://10.77.0.254:6????" "${lines[0]}"
    local id=${output%%.*}
    ((61440 + id / 4096 % 4096 == ${output##*:})) # which is how JAX finds the port
    "$LAB" on n5 ip address add fd00::5/64 dev eth0 nodad
    run lab_mpirun -H n5,n1 --mca btl_tcp_if_include fd00::/64 printenv OMPI_MCA_orte_hnp_uri
    expect 0 "[0-9]*.0;tcp6://\[fd00::5\]:6????"{,}
}

@test "JAX's port is free, and is no other job's" {
    # Only 128 ports are left. By chance alone, two of 32 jobs would almost surely share one.
    cat >crowd.py <<'PYTHON'
import resource, socket, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
taken = [socket.create_server(("", port)) for port in range(61440, 65536) if port % 32]
rank = ["mpirun", "-n", "1", "sh", "-c", "echo $OMPI_MCA_orte_hnp_uri; cat"]
jobs, ports = [], set()
for _ in range(32):
    jobs.append(subprocess.Popen(rank, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    ports.add(int(jobs[-1].stdout.readline().split(b":")[-1]))
print(len(ports), {port % 32 for port in ports}, {job.communicate() and job.wait() for job in jobs})
PYTHON
    run limited "$LAB" on n6 python3 crowd.py
    expect 0 "32 {0} {0}"
}

@test "ranks keep the variables that say where PMIx is, but not those of an enclosing job" {
    wrap_ssh 'export PMIX_LIBDIR=/host PMIX_MCA_mca_base_verbose=0 PMIX_SERVER_TMPDIR=/old'
    PMIX_PREFIX=/a PMIX_INSTALL_PREFIX=/b PMIX_SYSTEM_TMPDIR=/old run lab_mpirun -H head,n1 --mca plm_rsh_agent ./rsh \
        sh -c 'echo $PMI_RANK $PMIX_PREFIX $PMIX_INSTALL_PREFIX $PMIX_LIBDIR $PMIX_MCA_mca_base_verbose \
        $PMIX_SERVER_TMPDIR $PMIX_SYSTEM_TMPDIR'
    expect_sorted 0 "0 /a /b" "1 /a /b /host 0"
}

@test "--stdin all reaches every host" {
    head -c 1000000 /dev/urandom >in
    lab_mpirun -H head,n1:2,n2 --stdin all sh -c '[ $PMI_RANK = 3 ] || cat >$PMI_RANK' <in
    cmp in 0 && cmp in 1 && cmp in 2
}

# bats test_tags=unsanitized
@test "hosts are chosen as Open MPI 4 chooses them, but for the documented differences" {
    need_peers
    LIMIT=300 limited "$LAB" run python3 "$SOURCE/tests/open_mpi_maps.py" many-hosts 20
}
