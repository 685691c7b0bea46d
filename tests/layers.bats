#!/usr/bin/env bats
# The order of the source folders, which docs/architecture.md explains.
# shellcheck disable=SC2154
load helpers

# A folder may include only the folders before it here. So no two folders can be in a cycle.
ORDER=(
    common
    audit
    pmi{,/pmix}
    transport{,/gpu,/shm,/tcp,/fabric,/ofi,/ucx}
    tools
    launcher/{os,job,plan,control,agent/pmi,agent,head/backend,head/stdio,head/service,head/report,head}
    launcher
    mpi/{include,core,fortran,front{,/mpich,/openmpi},datatype,engine,p2p,coll,comm,dynamic,rma,io,start,tool,api}
)
PARTS=(common audit pmi transport tools launcher mpi)

# includes - prints "FOLDER INCLUDED-FOLDER FILE" for each include of one of our own headers.
includes() {
    grep -r --include='*.[ch]' '^#[[:space:]]*include ".*/' "${PARTS[@]}" |
        sed -E 's|^((.*)/[^/:]*):#[^"]*"(.*)/.*|\2 \3 \1|'
}

# out_of_order - prints the includes that break the order, and the folders that it lacks.
out_of_order() {
    local -A place
    local i from to file
    for i in "${!ORDER[@]}"; do
        place[${ORDER[i]}]=$i
    done
    includes | while read -r from to file; do
        if [[ -z ${place[$from]:-} || -z ${place[$to]:-} ]]; then
            echo "$file includes from $to, and one of the two folders is not in the order"
        elif ((${place[$to]} > ${place[$from]})); then
            echo "$file includes from $to, which is above it"
        fi
    done
}

# includes_only PART OTHER... - fails with the includes in PART that come from any other part.
includes_only() {
    local IFS='|'
    run -0 grep "^$1" <(includes)
    run -1 grep -Ev "^[^ ]* ($*)[/ ]" <<<"$output"
}

@test "each folder includes only the folders below it" {
    cd "$SOURCE"
    run -0 out_of_order
    [[ -z $output ]]
}

@test "a cycle between folders, or a folder that is not in the order, is found" {
    cd "$BATS_TEST_TMPDIR"
    mkdir -p "${PARTS[@]}" mpi/{engine,p2p,new}
    echo '#include "mpi/engine/protocol.h"' | tee mpi/new/a.c >mpi/p2p/b.c
    echo '#include "mpi/p2p/p2p.h"' >mpi/engine/c.h
    run -0 out_of_order
    [[ ${#lines[@]} == 2 && $output == *mpi/new/a.c* && $output == *mpi/engine/c.h* ]]
}

@test "the launcher, the transports and the library share only what is below them all" {
    cd "$SOURCE"
    includes_only pmi common
    includes_only transport common
    includes_only tools transport common
    includes_only audit
    includes_only launcher audit pmi common
    includes_only mpi transport pmi common
}
