#!/usr/bin/env bats
# Which folders' headers a source file may include, as docs/architecture.md has it.
# shellcheck disable=SC2154
load helpers

# includes_only FOLDER OTHER... - fails with the lines that include from anywhere else.
includes_only() {
    local IFS='|'
    cd "$SOURCE" || return
    run -0 grep -r --include='*.[ch]' '^#include ".*/' "$1"
    run -1 grep -Ev "#include \"($*)/" <<<"$output"
}

@test "each part includes only the parts below it" {
    includes_only common
    includes_only transport common
    includes_only pmi common
    includes_only tools transport common
    includes_only launcher pmi common
    includes_only mpi transport pmi common
}

@test "the library's core is below the rest of it, and its start above" {
    local folder middle=(mpi/{coll,comm,datatype,gpu,io,p2p,rma})
    includes_only mpi/core transport pmi common
    for folder in "${middle[@]}"; do
        includes_only "$folder" "${middle[@]}" mpi/core transport pmi common
    done
}
