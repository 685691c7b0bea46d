# Builds our own tests with another MPI's wrappers, and runs them on Muster's library.
# shellcheck disable=SC2154,SC2034,SC2086,SC2016

FORTRAN=$SOURCE/tests/fortran

# use_peer NAME - sets $ABI, $FRONT and $PEER_LIB, and what their_cc and their_fc use.
use_peer() {
    local prefix=$CONDA/$1/bin/ suffix=
    ABI=mpich PEER_FLAGS='' PEER_MODULES='' PEER_LIB=$CONDA/$1/lib
    [[ $1 != ompi* ]] || ABI=openmpi
    case $1 in
    *4) need_peers && prefix='' suffix=.$ABI PEER_LIB=/usr/lib/$(cc -dumpmachine) ;;
    *5) need_conda "$1" && PEER_FLAGS=-Wl,-rpath,$PEER_LIB ;;
    impi-devel)
        need_conda "$1" && export I_MPI_ROOT=$CONDA/$1
        # Intel's wrapper looks for the modules in the wrong folder.
        PEER_MODULES=-I$I_MPI_ROOT/include/mpi/$("${prefix}mpif90" -show | grep -om1 'gfortran/[0-9.]*')
        ;;
    esac
    PEER_CC=${prefix}mpicc$suffix PEER_FC=${prefix}mpif90$suffix
    FRONT=$STAGE/lib/muster/libmuster_$ABI.so
    export MPICH_CC=cc OMPI_CC=cc MPICH_FC=gfortran OMPI_FC=gfortran
}

their_cc() { "$PEER_CC" $PEER_FLAGS "$@"; }
their_fc() { "$PEER_FC" $PEER_MODULES $PEER_FLAGS -fallow-argument-mismatch -w "$@"; }

# Prints what the peer's mpi.h says once comments are gone, macros included.
their_header() {
    echo '#include <mpi.h>' | their_cc -E -P -dD -DOMPI_OMIT_MPI1_COMPAT_DECLS=0 -x c -
}

# Writes newer.h, which declares what the front has and the peer's mpi.h lacks. So all of a test is
# compiled, even with an older standard's header. The names are weak, so the program still links.
write_newer_header() {
    their_header | grep -oP '\b(MPIX?|ompi)_\w+' | sort -u >names
    {
        echo '#include <mpi.h>'
        grep -qx MPI_Session names || echo 'typedef struct session *MPI_Session;'
        cat "$SOURCE/mpi/front/$ABI/mpi.h" "$SOURCE/mpi/include/mpi_functions.h" | sed -z 's/,\n */, /g' |
            awk 'NR == FNR { theirs[$0]; next }
                /^(#define|typedef|extern|[a-zA-Z_]+ MPI_)/ && !/MPI_T_/ &&
                match($0, /(MPIX?|ompi)_[A-Za-z0-9_]+( \(| [0-9]|[(\[])/) {
                    name = substr($0, RSTART, RLENGTH); sub(/[ (\[].*/, "", name)
                    if (name in theirs) next
                    if (/^#/) print "#undef " name
                    print (/^(#|typedef)/ ? "" : "__attribute__((weak)) ") $0
                }' names -
    } >newer.h
}

# build_theirs PROGRAM... - of tests/mpi/.
build_theirs() {
    local program
    write_newer_header
    for program; do
        their_cc -D_GNU_SOURCE -w -pthread $TEST_CFLAGS -O0 -include ./newer.h "$SOURCE/tests/mpi/$program.c" \
            -o "$program" -lm
    done
}

# build_their_fortran PROGRAM... - of tests/fortran/.
build_their_fortran() {
    local program
    # MPICH 5's modules need a newer compiler.
    [[ $PEER_LIB != */mpich5/* ]] || { need_conda gfortran && MPICH_FC=$CONDA/gfortran/bin/gfortran; }
    cp "$FORTRAN"/*.f* .
    # The libraries of Intel and of MPICH 5 lack these, so no program of theirs can call them.
    [[ -z $PEER_MODULES ]] || sed -i '/MPI_Sizeof/d' arguments.f90
    [[ $PEER_LIB != */@(mpich5|impi-devel)/* ]] || sed -i '/MPI_F_sync_reg/d' arguments.f90
    their_fc -c checks.f90
    their_cc -c "$FORTRAN/mixed.c" -o c_half.o
    for program; do
        their_fc $TEST_CFLAGS "$program".f* checks.o c_half.o -o "$program"
    done
}

swapped() {
    mpirun --library muster "$@"
}

# The rest hold the front to the peer's headers and libraries.

# print_values CC... - compiles values.c. An object's address is printed as its name.
print_values() {
    "$@" -D_GNU_SOURCE -DOMPI_OMIT_MPI1_COMPAT_DECLS=0 -w -c values.c
    cc $TEST_CFLAGS values.o "$FRONT" -o values
    LD_LIBRARY_PATH=${FRONT%/*} ./values
}

constants_agree() {
    local ours=(cc -I"$SOURCE/mpi/front/$ABI" -I"$SOURCE/mpi/include" -I"$SOURCE")
    {
        printf '%s\n' '#include <dlfcn.h>
            #include <mpi.h>
            #include <stddef.h>
            #include <stdio.h>
            static void show(const char *name, long long value) {
                Dl_info found;
                if (dladdr((void *)value, &found)) printf("%s %s\n", name, found.dli_sname);
                else printf("%s %lld\n", name, value);
            }
            #define SHOW(x) show(#x, (long long)(x));
            int main(void) {
            SHOW(sizeof(MPI_Status)) SHOW(offsetof(MPI_Status, MPI_SOURCE))
            SHOW(offsetof(MPI_Status, MPI_TAG)) SHOW(offsetof(MPI_Status, MPI_ERROR))
            SHOW(sizeof(MPI_Aint)) SHOW(sizeof(MPI_Offset)) SHOW(sizeof(MPI_Count))
            SHOW(sizeof(MPI_Fint)) SHOW(sizeof(MPI_Comm)) SHOW(sizeof(MPI_File))'
        # The predefined callbacks are functions, and the version is that of the newest peer.
        comm -12 <(their_header | grep -oP '^(#define| +) ?\KMPIX?_[A-Z0-9_]+\b' | sort -u) \
            <(grep -oP '^#define \KMPIX?_\w+' "$SOURCE/mpi/front/$ABI/mpi.h" | sort -u) |
            grep -v '_FN$\|VERSION$' | sed 's/.*/SHOW(&)/'
        echo '}'
    } >values.c
    print_values their_cc >theirs
    print_values "${ours[@]}" >ours
    [[ $(wc -l <ours) -gt 280 ]]
    # MPICH's and Intel's differ in these two. The front takes either type, and the smaller overhead.
    [[ $ABI != mpich ]] || printf '%s\n' "MPIX_BFLOAT16 $((0x4c000247))" 'MPI_BSEND_OVERHEAD 96' >>ours
    # A peer gives MPI_DATATYPE_NULL's value to a type that it was built without.
    local null
    null=$(sed -n 's/^MPI_DATATYPE_NULL//p' theirs)
    run -1 grep -vxFf ours <(grep -v "$null$" theirs && echo "MPI_DATATYPE_NULL$null")
}

# Each of mpif.h's constants is C's as the front converts it.
fortran_constants_agree() {
    echo "include 'mpif.h'; end" | sed 's/; /\n/' >all.f90
    their_fc -fsyntax-only -fdump-fortran-original all.f90 |
        awk '/symtree:/ { gsub(/[^a-z0-9_]/, " "); name = toupper($2) } /value: -?[0-9]/ { print name, $2 + 0 }' |
        sort >theirs
    {
        echo '#include <mpi.h>
            #include <stdio.h>
            int main(void) {'
        awk '/^\[/ { kind = substr($0, 2, length($0) - 2); sub(/Datatype/, "Type", kind) }
            /^MPI/ && $(abi == "mpich" ? 2 : 3) !~ /^(-$|=)/ && $1 !~ /VERSION$|OVERHEAD/ {
                value = kind ~ /^[A-Z]/ ? "MPI_" kind "_toint(" $1 ")" : $1
                if (kind == "key" && $1 != "MPI_KEYVAL_INVALID") value = value " + CONVERT_KEY_OFFSET"
                print "printf(\"" $1 " %d\\n\", (int)(long)(" value ")" ($1 ~ /^MPI_MAX_/ ? " - 1" : "") ");"
            }' abi="$ABI" "$SOURCE/mpi/api/front_values.txt"
        echo '}'
    } >values.c
    print_values cc -I"$SOURCE/mpi/front/$ABI" -I"$SOURCE/mpi/include" -I"$SOURCE" | sort >ours
    join theirs ours >both
    [[ $(wc -l <both) -gt 200 ]]
    run -0 awk '$2 != $3 && $2 != null' null="$(sed -n 's/^MPI_DATATYPE_NULL //p' theirs)" both
    [[ -z $output ]]
}

# exports FILE... - prints each name, and an object's size too.
exports() {
    nm -DS --defined-only "$@" | awk 'NF > 2 { sub(/@.*/, "", $NF); print $NF ($3 ~ /^[BDRV]$/ ? " " $2 : "") }' | sort -u
}

# The front has every call of the peer's, apart from mpi_f08's, and every object that its header names.
exports_agree() {
    local libraries calls='^p?mpix?_[a-z0-9_]+$|_MOD_(mpi_sizeof_|[a-z_]*(eq|_ne)$)|^(OMPI_C_|MPIR_Dup_fn)'
    mapfile -t libraries < <(compgen -f "$PEER_LIB/libmpi" | grep -E "$(sonames)")
    exports "${libraries[@]}" >all
    their_header | grep -oP '^extern .*?\b\K(ompi|MPI)_\w+(?=( MPICH_API_PUBLIC| __attribute__.*)?;)' |
        sed 's/$/ /' >objects
    their_header | grep -oP '&\(\Kompi_\w+|GLOBAL\( ?\w+, \K\w+' | sed 's/$/ /' >>objects
    { grep -iE "$calls" all | grep -viE '_f08(ts)?(_large)?_*$|mpi_f08|_interface_glue_|_(f|f90)_*$' && grep -Ff objects all; } |
        sort -u >theirs
    [[ $(wc -l <theirs) -gt 3000 ]]
    run -0 comm -23 theirs <(exports "$FRONT")
    [[ -z $output ]]
}

sonames() {
    if [[ $ABI == mpich ]]; then
        echo '/libmpi(ch)?(fort)?\.so\.12$'
    else
        echo '/libmpi(_mpifh|_usempi_ignore_tkr)?\.so\.40$'
    fi
}

abi_agrees() {
    use_peer "$1"
    constants_agree
    fortran_constants_agree
    exports_agree
}
