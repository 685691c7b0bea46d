#!/usr/bin/env bats
# `--library muster`: which library the loader gives a rank, and what mpirun says of that.
# A sanitized library cannot be loaded into other MPIs' programs.
# bats file_tags=unsanitized
# shellcheck disable=SC2016,SC2154,SC2030,SC2031
load helpers

setup_file() {
    export BUILT=$BATS_FILE_TMPDIR
    lab_up 2
    type mpicc.openmpi mpicc.mpich &>/dev/null || return 0
    cd "$BUILT" || return
    cat >sum.c <<'C'
#include <mpi.h>
#include <stdio.h>
int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, one = 1, sum;
    MPI_Init(NULL, NULL);
    MPI_Get_library_version(version, &length);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d on %.5s\n", sum, version);
    return MPI_Finalize();
}
C
    # Opens its arguments until one works, or each of them after "all", and prints their families.
    cat >open.c <<'C'
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
int main(int count, char **names) {
    int is_all = strcmp(names[1], "all") == 0;
    for (int i = 1 + is_all; i < count; i++) {
        char version[8192];
        int length, (*get)(char *, int *);
        void *library = dlopen(names[i], RTLD_LAZY);
        if (!library || !(get = dlsym(library, "MPI_Get_library_version")))
            continue;
        get(version, &length);
        printf("%.5s %s\n", version, dlsym(library, "ompi_mpi_comm_self") ? "openmpi" : "other");
        if (!is_all)
            break;
    }
}
C
    mpicc.openmpi sum.c -o openmpi
    mpicc.mpich sum.c -o mpich
    cc open.c -o open -ldl
}

teardown_file() { lab_down; }

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    need_peers
    SYSTEM=$(dirname "$(realpath "$(cc -print-file-name=libmpich.so.12)")")
    AUDIT=$(realpath "$STAGE/lib/muster/libmuster_audit.so")
}

swapped() {
    mpirun --library muster "$@"
}

# without PATTERN COMMAND... - runs it with the system's libraries of those names removed.
without() {
    mkdir -p upper
    local file
    for file in $(compgen -G "$SYSTEM/$1"); do
        mknod "upper/${file##*/}" c 0 0 # an overlay takes this for a deleted file
    done
    limited unshare --mount sh -c 'mount -t overlay none -o "lowerdir=$PWD/upper:$0" "$0" && exec "$@"' \
        "$SYSTEM" "${@:2}"
    local status=$?
    rm -r upper
    return $status
}

@test "the option and the setting choose the library, and the default is the program's own" {
    local ways=("--library muster" "--mca library muster" "-x MUSTER_LIBRARY=muster" "-genv OMPI_MCA_library muster")
    for way in "${ways[@]}"; do
        # shellcheck disable=SC2086
        run mpirun $way -n 1 "$BUILT/openmpi" : -n 1 sh -c "$BUILT/mpich; true"
        expect 0 "2 on Muste" "2 on Muste"
    done
    MUSTER_LIBRARY=muster run mpirun -n 1 "$BUILT/mpich"
    expect 0 "1 on Muste"
    MUSTER_LIBRARY=muster run mpirun --library own -n 1 "$BUILT/mpich"
    expect 0 "1 on MPICH"
    run mpirun -n 1 sh -c 'echo "[$LD_AUDIT$GLIBC_TUNABLES]"'
    expect 0 "\[\]"
}

@test "a bad or contradictory choice is refused" {
    run mpirun --library mpich true
    expect 2 "mpirun: --library needs muster or own, not 'mpich'"
    MUSTER_LIBRARY=1 run mpirun true
    expect 2 "mpirun: the setting library needs muster or own, not '1'"
    run mpirun -x MUSTER_LIBRARY=own -n 1 true : -x MUSTER_LIBRARY=muster -n 1 true
    expect 2 "mpirun: the setting library must be the same for all programs of a job"
}

@test "one host's setting counts for the whole job, unless mpirun has its own" {
    need_lab
    local job=(--mca plm_rsh_agent ./rsh -H "n1,n2" -n 1 "$BUILT/openmpi" : -n 1 "$BUILT/mpich")
    wrap_ssh '[ $(hostname) = n1 ] || export MUSTER_LIBRARY=muster'
    run lab_mpirun "${job[@]}"
    expect 0 "2 on Muste" "2 on Muste"
    run lab_mpirun --library own --mca plm_rsh_agent ./rsh -H n2 "$BUILT/mpich"
    expect 0 "1 on MPICH"
    wrap_ssh 'export MUSTER_LIBRARY=own; [ $(hostname) = n1 ] || MUSTER_LIBRARY=muster'
    run lab_mpirun "${job[@]}"
    expect 2 "mpirun: the setting library is own on n1 but muster on n2; choose one with --library"
    wrap_ssh 'export MUSTER_LIBRARY=yes'
    run lab_mpirun "${job[@]}"
    expect 2 "mpirun: the setting library on n1 needs muster or own, not 'yes'"
}

@test "a user's LD_AUDIT is kept, and a nested mpirun chooses afresh" {
    echo 'unsigned la_version(unsigned version) { return version; }' | cc -shared -fPIC -xc - -o theirs.so
    LD_AUDIT=$PWD/theirs.so run swapped -n 1 sh -c 'echo $LD_AUDIT; exec mpirun -n 1 printenv LD_AUDIT'
    expect 0 "$AUDIT:$PWD/theirs.so" "$AUDIT:$PWD/theirs.so"
    run swapped -n 1 mpirun --library own -n 1 "$BUILT/mpich"
    expect 0 "1 on MPICH"
    need_lab
    cp -a "$STAGE" moved
    run lab_mpirun --library muster -n 1 mpirun --prefix "$PWD/moved" -H n1 -x LD_AUDIT printenv LD_AUDIT
    expect 0 "$PWD/moved/lib/muster/libmuster_audit.so"
}

@test "an installation may be moved, even to a path that LD_AUDIT cannot hold" {
    local long
    printf -v long '%0250d' 0
    cp -a "$STAGE" moved
    for place in 'a:b' '$LIB' "$long"; do
        mv moved "$place"
        run limited "./$place/bin/mpiexec" --library muster -n 1 "$BUILT/mpich"
        expect 0 "1 on Muste"
        mv "$place" moved
    done
    rm moved/lib/muster/libmuster_audit.so
    run limited moved/bin/mpirun --library muster -n 1 true
    expect 126 "mpirun: cannot use --library muster on localhost: $PWD/moved/lib/muster/libmuster_audit.so: No such file*"
}

@test "processes without MPI are unaffected, and so are other MPIs' tools" {
    run -1 grep NEEDED <(readelf -d "$AUDIT")
    # This is more than glibc would otherwise have room for, as jemalloc's is.
    echo '__thread char room[3000]; char *get(void) { return room; }' |
        cc -shared -fPIC -ftls-model=initial-exec -xc - -o tls.so
    run swapped -n 1 env LD_PRELOAD=./tls.so echo fine
    expect 0 fine
    run swapped -n 1 ompi_info --version
    [[ $status == 0 && $output == "Open MPI v4"* ]]
    run swapped -n 1 mpichversion --version
    expect 0 "MPICH Version:*4.*"
}

@test "DT_RPATH does not keep a program on its library, nor does the standard ABI" {
    need_conda ompi5
    need_conda mpich5
    for peer in ompi5 mpich5; do
        cc -I"$CONDA/$peer/include" "$BUILT/sum.c" -L"$CONDA/$peer/lib" -lmpi -o $peer \
            -Wl,--disable-new-dtags,-rpath,"$CONDA/$peer/lib"
    done
    cc -I"$STAGE/include" "$BUILT/sum.c" -L"$MPICH5/lib" -lmpi_abi -o abi -Wl,--disable-new-dtags,-rpath,"$MPICH5/lib"
    run swapped -n 1 ./ompi5 : -n 1 ./mpich5 : -n 1 ./abi
    expect 0 "3 on Muste" "3 on Muste" "3 on Muste"
}

@test "dlopen gets the family that a name or a file stands for" {
    mkdir copy
    cp "$SYSTEM/libmpi.so.40" copy/libmpi.so
    ln -s "$SYSTEM/libmpich.so.12" libmpi.so
    run swapped -n 1 "$BUILT/open" all libmpi.so.40 "$(realpath "$SYSTEM/libmpi.so.40")" /absent/libmpi_cxx.so.40 \
        copy/libmpi.so libmpi_mpifh.so
    expect 0 "Muste openmpi"{,,,,}
    run swapped -n 1 "$BUILT/open" all libmpi.so.12 /absent/libmpifort.so.12.0.0 libmpich.so ./libmpi.so
    expect 0 "Muste other"{,,,}
    run swapped -n 1 -x LD_LIBRARY_PATH=. "$BUILT/open" libmpi.so
    expect 0 "Muste other"
    echo 'INPUT(libmpi.so.12)' >copy/libmpi.so
    run swapped -n 1 "$BUILT/open" all libmpi.so.120 libmpi.so.4 copy/libmpi.so
    expect 0
}

@test "programs run where their own libraries are absent" {
    need_lab # for the right to make a mount namespace
    mpicc.openmpi "$BUILT/sum.c" -Wl,--no-as-needed -lmpi_{usempif08,usempi_ignore_tkr,mpifh,cxx} -lopen-{rte,pal} -o all
    run -127 without 'lib[mo]p[ie][._cn]*' ./all
    run without 'lib[mo]p[ie][._cn]*' mpirun --library muster -n 1 ./all : -n 1 "$BUILT/mpich"
    expect 0 "2 on Muste" "2 on Muste"
}

@test "a search like mpi4py's finds the family that is installed or loaded, or else Open MPI's" {
    need_lab
    mkdir env
    local search=({env/,}libmpi.so{,.12,.40})
    local job=(mpirun --library muster -n 1 "$BUILT/open" "${search[@]}")
    run without 'libmpi.so' "${job[@]}"
    expect 0 "Muste openmpi"
    run without 'libmpi.so*' "${job[@]}"
    expect 0 "Muste other"
    run without 'libmpi[.c]*' "${job[@]}"
    expect 0 "Muste openmpi"
    run swapped -n 1 env LD_PRELOAD=libmpich.so.12 "$BUILT/open" "$SYSTEM/openmpi/lib/libmpi.so" "${search[@]}"
    expect 0 "Muste other"
    touch env/libmpi.so.12
    run "${job[@]}"
    expect 0 "Muste other"
}

@test "mpi_f08 is refused by name" {
    type gfortran &>/dev/null || lacks fortran "this needs gfortran"
    printf '%s\n' 'use mpi_f08' 'call MPI_Init()' 'call MPI_Finalize()' end >modern.f90
    for peer in openmpi mpich; do
        "mpifort.$peer" modern.f90 -o modern
        run swapped -n 1 ./modern
        expect 126 "muster: $PWD/modern uses another MPI's module mpi_f08 (mpi_*_f08_), which *; use --library own, or *" \
            "mpirun: rank 0 on localhost exited with status 126"
    done
}

@test "Intel's library for 8-byte integers is refused by name" {
    cc -shared -xc /dev/null -o libmpi_ilp64.so
    run swapped -n 1 "$BUILT/open" ./libmpi_ilp64.so
    expect 126 "muster: ./libmpi_ilp64.so uses Intel MPI's interface for 8-byte integers *" "mpirun: *"
}

@test "the C++ classes are refused by name, but a C++ program that does not use them runs" {
    printf '%s\n' '#include <mpi.h>' 'int main() { return !&MPI::COMM_WORLD + *(volatile char *)&MPI::COMM_WORLD; }' >copies.cc
    printf '%s\n' '#include <mpi.h>' 'void start() { MPI::Init(); }' >plugin.cc
    for peer in openmpi mpich; do
        "mpicxx.$peer" -xc++ "$BUILT/sum.c" -o plain
        run swapped -n 1 ./plain
        expect 0 "1 on Muste"
        "mpicxx.$peer" -w copies.cc -o copies
        run swapped -n 1 ./copies
        expect 126 "muster: $PWD/copies uses another MPI's C++ classes (_ZN3MPI10COMM_WORLDE), which *" "mpirun: *"
        "mpicxx.$peer" -shared -fPIC plugin.cc -o plugin.so
        run swapped -n 1 "$BUILT/open" ./plugin.so
        expect 126 "muster: ./plugin.so uses another MPI's C++ classes (_ZN3MPI*), which *" "mpirun: *"
    done
}

@test "a rank that escapes the swap ends the job before it runs, by PMI-1 and by PMIx" {
    local failure="mpirun: --library muster has not taken effect in rank 1 on localhost, which uses"
    for peer in mpich openmpi; do
        run swapped -n 1 "$BUILT/$peer" : -n 1 sh -c "env -u LD_AUDIT $BUILT/$peer; true"
        expect 126 "$failure $SYSTEM/libmpi*.so.*: a wrapper has dropped LD_AUDIT*, or use --library own"
    done
    # These stand for an MPI: they have the name of a communicator, and speak PMI-1.
    cat >vendor.c <<'C'
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
const char name[] = "MPI_COMM_SELF";
int main(void) {
    dprintf(atoi(getenv("PMI_FD")), "cmd=init pmi_version=1 pmi_subversion=1\ncmd=get_maxes\n");
    return pause();
}
C
    cc -static -s vendor.c -o static
    run swapped -n 1 "$BUILT/mpich" : -n 1 ./static
    expect 126 "$failure $PWD/static: its MPI library is linked statically; *"
    cc -shared -fPIC vendor.c -o libvendor.so
    cc -L. -lvendor -Wl,-rpath,"$PWD" -o shared
    run swapped -n 1 "$BUILT/mpich" : -n 1 ./shared
    expect 126 "$failure $PWD/libvendor.so: Muster has no front for that library, or *; *"
}

@test "programs that use PMI-1 or PMIx without MPI run, with a warning" {
    local warning="mpirun: warning: --library muster has no effect on a program that uses PMI or PMIx*"
    run swapped -n 2 bash -c 'for request in "init pmi_version=1" barrier_in finalize; do
        echo "cmd=$request" >&$PMI_FD; read -ru $PMI_FD; done'
    expect 0 "$warning"
    # shellcheck disable=SC2046
    cc -D_GNU_SOURCE "$SOURCE/tests/pmix/client.c" $(pkg-config --cflags --libs pmix) -o client
    run swapped -n 2 ./client exchange
    expect 0 "$warning"
}

@test "without the option, a job that mixes Muster's library with another ends with advice" {
    for peer in mpich openmpi; do
        run mpirun -q -n 1 "$EXAMPLES/hello_mpi" : -n 1 "$BUILT/$peer"
        output=${lines[-1]}
        expect 126 "mpirun: rank 0 on localhost uses Muster's MPI library and rank 1 on localhost does not, *; use --library muster *"
    done
    run mpirun -n 2 sh -c "$EXAMPLES/reduce_sum && $BUILT/mpich"
    expect_sorted 0 "2 on MPICH" "2 on MPICH" "2 ranks say *"
}

@test "--report-transports names each library once" {
    mpicc "$BUILT/sum.c" -o native
    run swapped --report-transports -n 2 "$BUILT/mpich" : -n 2 "$BUILT/openmpi" : -n 1 ./native
    output=$(grep library: <<<"$output")
    expect_sorted 0 "mpirun: library: Muster's, with the "{"MPICH","Open MPI",standard}" ABI (first seen in rank ? on localhost)"
    for peer in mpich openmpi; do
        run mpirun --report-transports -n 2 sh -c "$BUILT/$peer >/dev/null; true"
        expect 0 "mpirun: library: $SYSTEM/libmpi*.so.*, so Muster does not choose the transports (*)"
    done
}
