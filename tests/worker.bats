#!/usr/bin/env bats
# mpirun --worker, without Kubernetes. apps/pods-evictions.bats has it in real pods.
# shellcheck disable=SC2016,SC2154
load helpers

# Runs a bash script as process 1 of new namespaces, so that no worker can see another test's agents.
isolated() {
    unshare --pid --fork --mount-proc true 2>/dev/null || lacks lab "this needs the right to make namespaces"
    printf '#!/bin/sh\nshift\nexec sh -c "$*"\n' >rsh
    chmod +x rsh
    run limited unshare --pid --fork --kill-child --mount-proc bash -c "$1"
}

@test "a worker exits with its command's status" {
    isolated 'mpirun --worker sh -c "exit 7"; echo $?; mpirun --worker sh -c "kill -9 \$\$"; echo $?
        mpirun --worker absent; echo $?; mpirun --worker /; echo $?'
    expect 0 7 137 "mpirun: cannot run absent: No such file or directory" 127 \
        "mpirun: cannot run /: Is a directory" 126
    run mpirun -q --worker
    expect 2 "mpirun: --worker must be the first argument, with two dashes"
}

@test "a worker that is not process 1 signals the agents of its own container, and no others" {
    cat >rank <<'EOF'
echo >"$1.runs"
eventually test -e end
EOF
    isolated 'job="mpirun -q -r ./rsh -H elsewhere sh rank"
        $job host & host=$!
        unshare --mount $job neighbour & neighbour=$!
        eventually test -e host.runs -a -e neighbour.runs
        mpirun --worker sh -c "echo >bare.runs; exec sleep 60" & bare=$!
        eventually test -e bare.runs
        kill $bare; wait $bare; echo "bare $?"
        unshare --mount bash -c "mpirun --worker & worker=\$!
            $job own & eventually test -e own.runs
            kill \$worker; wait \$worker; echo \"worker \$?\" >status; wait \$!; echo \"own \$?\""
        cat status; touch end
        wait $host; echo "host $?"; wait $neighbour; echo "neighbour $?"'
    expect 0 "bare 0" "mpirun: the job was ended by SIGTERM" "own 143" "worker 0" "host 0" "neighbour 0"
}

@test "a worker also waits for a job that runs wholly in its container" {
    cat >rank <<'END'
trap 'sleep 0.2; echo saved; exit 3' TERM
echo >runs
sleep 60 & wait
END
    isolated 'unshare --mount bash -c "mpirun --worker & worker=\$!
        mpirun -n 1 sh rank & eventually test -e runs
        kill \$worker; wait \$worker"; echo "worker $?"'
    expect 0 saved "mpirun: rank 0 on localhost exited with status 3" "worker 0"
}
