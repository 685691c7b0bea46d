#!/usr/bin/env bats
# The wheel muster-mpi and the portable tarball. pip builds from a clone, so from what is committed.
# shellcheck disable=SC2154,SC2016,SC2030,SC2031,SC2034
load ../helpers
load ../doubles
load ../fronts
load ../gpu/kit
load ../transports
load python

RELEASE=$BUILD/release
TOOLS=$SOURCE/build/release/tools
VENV="$BATS_FILE_TMPDIR/a venv" # has the release wheel, and mpi4py's
HELLO=("Hello from rank "{0,1}" of 2 *")
# These builds are there to test the packaging, so they are made quickly.
QUICKLY=(CFLAGS=-O0 MUSTER_WHEEL_CONFIGURE=--disable-lto)
ALLREDUCE='from mpi4py import MPI
core = next(line for line in open("/proc/self/maps") if "libmpi_abi" in line).split(None, 5)[5]
print(MPI.COMM_WORLD.allreduce(1), MPI.Get_library_version().split()[0], core, end="")'
PATH=${PATH#"$STAGE/bin:"}

build_release() {
    timeout 3000 "$SOURCE/bootstrap" release 3>&-
    cp -R "$SOURCE/build/release/dist" "$RELEASE"
}

# The release is built again when this changes.
source_digest() {
    cd "$SOURCE" && { git ls-files && git ls-files -z ':!tests' ':!docs' ':!*.md' | xargs -0 cat; } | cksum
}

# new_venv FOLDER PIP-ARGUMENT... - installs Muster, and then mpi4py's wheel.
new_venv() {
    python3 -m venv "$1"
    pip_in "$1" install --no-cache-dir "${@:2}"
    pip_in "$1" install --only-binary=mpi4py "mpi4py==$MPI4PY_VERSION"
}

setup_file() {
    [[ -e $SOURCE/.git ]] || skip "this is no git checkout"
    unset MAKEFLAGS MAKELEVEL
    export PIP_CONSTRAINT=$APPS/wheel-requirements.txt PIP_BUILD_CONSTRAINT=$APPS/wheel-requirements.txt
    if type micromamba &>/dev/null; then
        make_once "$RELEASE" "$(source_digest)" build_release
        new_venv "$VENV" "$RELEASE"/*.whl
    fi
    lab_up 2
}

teardown_file() { lab_down; }

need_release() {
    [[ -e $RELEASE/pins ]] || lacks conda "the release's compiler comes from conda-forge, which needs micromamba"
}

# activated VENV COMMAND...
activated() {
    limited "$LAB" run env "PATH=$1/bin:/usr/bin:/bin" "${@:2}"
}

# expect_allreduce VENV [HOSTS] - mpi4py uses the environment's library, with mpirun and without.
expect_allreduce() {
    local line="Muster $1/lib/libmpi_abi.so.1"
    run activated "$1" python -c "$ALLREDUCE"
    expect 0 "1 $line"
    run activated "$1" mpirun -n 4 -H "${2:-n1:2,n2:2}" python -c "$ALLREDUCE"
    expect 0 "4 $line" "4 $line" "4 $line" "4 $line"
}

# expect_hello PREFIX PROGRAM - the program is linked to that installation, and runs.
expect_hello() {
    ldd "$2" | grep -F "libmpi_abi.so.1 => $1/lib/"
    run limited "$1/bin/mpiexec" -n 2 "$2"
    expect_sorted 0 "${HELLO[@]}"
}

# Ways to install

@test "pip install . leaves the checkout clean, even with a space in each path" {
    git clone -q "file://$SOURCE" "a checkout"
    (cd "a checkout" && export "${QUICKLY[@]}" && PATH="$BATS_TEST_TMPDIR/a venv/bin:$PATH" new_venv "../a venv" .)
    run git -C "a checkout" status --porcelain --ignored
    expect 0
    rm -rf "a checkout"
    mv "a venv" venv
    expect_allreduce "$PWD/venv"
    venv/bin/mpicc "$SOURCE/examples/hello_mpi.c" -o hello
    expect_hello "$PWD/venv" ./hello
    run -1 grep -P 'PATH.*[[:]/' <(readelf -d venv/lib/*.so.* venv/lib/muster/* venv/bin/mpirun)
}

@test "pip installs it from a git URL" {
    (export "${QUICKLY[@]}" && new_venv venv "git+file://$SOURCE")
    expect_allreduce "$PWD/venv"
}

@test "the sdist has every committed file, and builds a wheel that pip installs" {
    need_release
    run comm -23 <(git -C "$SOURCE" ls-files | sort) <(tar tf "$RELEASE"/muster_mpi-*.tar.gz | cut -d/ -f2- | sort)
    expect 0
    python3 -m venv builder
    (export "${QUICKLY[@]}" && pip_in builder wheel --no-cache-dir "$RELEASE"/muster_mpi-*.tar.gz)
    new_venv venv muster_mpi-*-py3-none-linux_*.whl
    expect_allreduce "$PWD/venv"
}

@test "pip installs the release wheel, and uninstalls all of it" {
    need_release
    python3 -m venv venv
    pip_in venv install --only-binary=mpi4py "mpi4py==$MPI4PY_VERSION"
    find venv ! -type d ! -name '*.pyc' | sort >before
    pip_in venv install "$RELEASE"/*.whl
    expect_allreduce "$PWD/venv"
    run venv/bin/python -c 'from importlib.metadata import version; print("Muster", version("muster-mpi"))'
    expect 0 "$("$STAGE/bin/mpicc" --showme:version)"
    pip_in venv uninstall --yes muster-mpi
    find venv ! -type d ! -name '*.pyc' | sort | diff before -
    run find venv -name '*muster*'
    expect 0
}

# fails_for_want_of PACKAGE COMMAND... - pip, run by that command, fails and names the package.
fails_for_want_of() {
    LIMIT=600 run limited "${@:2}" venv/bin/python -m pip wheel --no-cache-dir ./checkout
    [[ $status == 1 && $output == *"muster-mpi: the build failed"*"apt-get install"*" $1"* && $output != *Traceback* ]]
}

@test "a missing compiler, tool or header is named" {
    git clone -q "file://$SOURCE" checkout
    python3 -m venv venv
    mkdir commands
    ln -s /usr/bin/* commands/
    rm -f commands/{cc,gcc,clang}
    fails_for_want_of gcc env "PATH=$PWD/commands"
    rm commands/autoreconf
    fails_for_want_of autoconf env "PATH=$PWD/commands"
    echo '#error' >ev.h
    fails_for_want_of libev-dev env "CPATH=$PWD"
}

# Using the release wheel

@test "the wheel has every file that make install has" {
    need_release
    need_fabrics
    run comm -23 <(cd "$STAGE" && find . ! -type d ! -name '*.la' ! -name '*.so.1.0.0' | sort) <(cd "$VENV" && find . -type f | sort)
    expect 0
}

@test "mpi4py's wheel uses our library, unless it is told to use another" {
    need_release
    need_peers
    expect_allreduce "$VENV" localhost:4
    for setting in MUSTER_LIBRARY=muster "MPI4PY_LIBMPI=$VENV/lib/muster/libmpi.so.12"; do
        run activated "$VENV" env "$setting" mpirun -n 2 python -c "$ALLREDUCE"
        expect 0 "2 Muster $VENV/lib/"{*,*}
    done
    run activated "$VENV" env MPI4PY_LIBMPI=libmpi.so.40 mpirun -n 1 python -m mpi4py --mpi-lib-version
    [[ $status == 0 && $output == "Open MPI v4"* ]]
}

@test "mpi4py builds from source in the environment" {
    need_release
    new_venv "a venv" "$RELEASE"/*.whl
    export PIP_CONSTRAINT=$APPS/mpi4py-requirements.txt PIP_BUILD_CONSTRAINT=$APPS/mpi4py-requirements.txt
    # mpi4py would split the path of mpicc at the space.
    PATH="$PWD/a venv/bin:$PATH" MPICC='env mpicc' CFLAGS='-O0 -g0' \
        pip_in "a venv" install --force-reinstall --no-cache-dir --no-binary=mpi4py "mpi4py==$MPI4PY_VERSION"
    readelf -d "a venv"/lib/python*/site-packages/mpi4py/MPI.*.so | grep -F '[libmpi_abi.so.1]'
    expect_allreduce "$PWD/a venv" localhost:4
}

@test "the wrappers run the user's compilers, and -lmpi and pkg-config work" {
    need_release
    local hello=$SOURCE/examples/hello_mpi.c
    for pair in mpicc:cc mpicxx:c++ mpic++:c++ mpif90:gfortran; do
        run "$VENV/bin/${pair%:*}" --showme:command
        expect 0 "${pair#*:}"
    done
    "$VENV/bin/mpicc" "$hello" -o wrapped
    "$VENV/bin/mpic++" -x c++ "$hello" -o cxx
    cc "$hello" -o plain "-I$VENV/include" "-L$VENV/lib" "-Wl,-rpath,$VENV/lib" -lmpi
    PKG_CONFIG_PATH=$VENV/lib/pkgconfig pkg-config --cflags --libs mpi-c | xargs cc "$hello" -o configured
    for program in wrapped cxx plain configured; do
        expect_hello "$VENV" "./$program"
    done
}

@test "CMake finds C and Fortran in the environment" {
    need_release
    cat >CMakeLists.txt <<CMAKE
cmake_minimum_required(VERSION 3.10)
project(user C Fortran)
find_package(MPI 5.0 REQUIRED)
add_executable(hello "$SOURCE/examples/hello_mpi.c")
add_executable(heat "$SOURCE/examples/heat.f90")
target_link_libraries(hello MPI::MPI_C)
target_link_libraries(heat MPI::MPI_Fortran)
CMAKE
    activated "$VENV" cmake -B out
    cmake --build out
    expect_hello "$VENV" out/hello
    run activated "$VENV" mpirun -n 2 out/heat
    expect 0 "After 2000 steps *"
}

@test "a pool works in a plain python, whose environment is not activated" {
    need_release
    run limited "$LAB" run env PATH=/usr/bin:/bin MPI4PY_FUTURES_MAX_WORKERS=2 "$VENV/bin/python" "$APPS/pool.py"
    expect 0 "workers on head head"
}

@test "gfortran 8, 12 and 15 read the modules" {
    need_release
    need_conda gfortran8
    need_conda gfortran
    for compiler in "$CONDA"/gfortran8/bin/*-conda-linux-gnu-gfortran gfortran "$CONDA/gfortran/bin/gfortran"; do
        MUSTER_FC=$compiler "$VENV/bin/mpifort" -fPIE -c "$SOURCE/examples/heat.f90"
        "$VENV/bin/mpifort" heat.o -o heat
        run activated "$VENV" mpirun -n 2 ./heat
        expect 0 "After 2000 steps *"
        MUSTER_FC=$compiler "$VENV/bin/mpifort" -fPIE -DF08 -c "$SOURCE"/tests/fortran/{sections.F90,checks.f90}
        "$VENV/bin/mpifort" sections.o checks.o -o sections
        run activated "$VENV" mpirun -n 2 ./sections
        expect 0 passed
    done
}

@test "other MPIs' programs run on their own libraries, and on ours" {
    need_release
    for peer in ompi4 mpich4; do
        use_peer "$peer"
        their_cc "$SOURCE/examples/hello_mpi.c" -o hello
        run activated "$VENV" mpirun -n 2 ./hello
        expect_sorted 0 "${HELLO[@]}"
        run activated "$VENV" mpirun -n 2 --library muster --report-transports ./hello
        [[ $status == 0 && $output == *"library: Muster's"* && $output == *"rank 1 of 2"* ]]
        their_fc "$SOURCE/examples/heat.f90" -o heat
        LD_LIBRARY_PATH=$VENV/lib/muster run activated "$VENV" mpirun -n 2 --report-transports ./heat
        [[ $status == 0 && $output == *"library: Muster's"* && $output == *"After 2000 steps"* ]]
    done
}

# This is what happens in an image whose Python is in /usr/local.
@test "ldconfig does not take the wheel's libraries for another MPI's" {
    need_release
    run --separate-stderr /sbin/ldconfig -X -i -f /dev/null -C cache "$VENV/lib"
    [[ $status == 0 && $stderr != *"$VENV"* ]]
    run -0 grep -F "$VENV" <(/sbin/ldconfig -p -C cache)
    [[ $output == *libmpi_abi.so.1* && $output != *libmpi.so* ]]
}

# Portability

@test "the release wheel is manylinux_2_28, under 5 MB, and needs only glibc" {
    need_release
    local wheel=("$RELEASE"/muster_mpi-*-py3-none-*manylinux_2_28_"$(uname -m)".whl)
    (($(stat -c %s "${wheel[0]}") < 5000000))
    run -0 "$TOOLS/python/bin/auditwheel" show "${wheel[0]}"
    [[ $(xargs <<<"$output") =~ consistent\ with\ the\ following\ platform\ tag:\ manylinux_2_(17|2[0-8])_ ]]
    python3 -m zipfile -e "${wheel[0]}" files
    find files -type f -exec readelf -d {} + >dynamic 2>/dev/null || true
    run -0 grep -oP 'NEEDED.*\[\K[^]]+' dynamic
    run -1 grep -vE '^(lib(c|m|dl|rt|pthread|mpi_abi|muster_mpich|muster_openmpi)\.so|ld-linux)' <<<"$output"
    run -0 grep -oP 'PATH.*\[\K[^]]+' dynamic
    run -1 grep -vE '^\$ORIGIN[^:]*$' <<<"$output"
    run -1 grep -rlF -e "$SOURCE" -e build/release -e /tmp/muster- files
}

# unpack_tarball FOLDER
unpack_tarball() {
    need_release
    mkdir -p "$1"
    tar -C "$1" --strip-components=1 -xf "$RELEASE"/muster-*-linux-*.tar.gz
}

@test "the tarball has the wheel's build, and works after it is moved" {
    unpack_tarball first
    mv first moved
    cmp moved/bin/mpirun "$VENV/bin/mpirun"
    cmp moved/lib/libmpi_abi.so.1 "$VENV/lib/libmpi_abi.so.1"
    run -1 grep -rlF -e "$SOURCE" -e build/release moved
    run moved/bin/muster-info --built
    expect 0 "Muster *, built with: shm tcp ofi ucx cuda nccl pmix fortran fronts"
    moved/bin/mpicc "$SOURCE/examples/hello_mpi.c" -o hello
    expect_hello "$PWD/moved" ./hello
    python3 -m venv venv
    pip_in venv install --only-binary=mpi4py "mpi4py==$MPI4PY_VERSION"
    run activated "$PWD/moved" mpirun --library muster -H n1,n2 venv/bin/python -c "$ALLREDUCE"
    expect 0 "2 Muster $PWD/moved/lib/"{*,*}
    cp -a moved/. venv # as in an image whose Python is in /usr/local
    run activated "$PWD/venv" mpirun --library muster -H n1,n2 python -c "$ALLREDUCE"
    expect 0 "2 Muster $PWD/venv/lib/"{*,*}
    "$VENV/lib/muster-open-mpi/ompi_info" | grep 'fronts.*: built; installed$'
}

# Makes ./root, which has glibc 2.28, the wheel's files in /opt, a program, and nothing else.
make_minimal_root() {
    need_release
    local sysroot=("$TOOLS"/compiler/*/sysroot) compiler=("$TOOLS"/compiler/bin/*-linux-gnu-gcc)
    mkdir -p root/{lib64,opt,proc,sys,dev}
    ln -s lib64 root/lib
    cp -L "${sysroot[0]}"/lib64/{ld-linux*.so.?,libc.so.6,libm.so.6,libdl.so.2,librt.so.1,libpthread.so.0} root/lib64
    python3 -m zipfile -e "$RELEASE"/*.whl files
    cp -R files/*.data/data/* root/opt
    chmod +x root/opt/bin/*
    "${compiler[0]}" "$SOURCE/examples/hello_mpi.c" -o root/hello -Iroot/opt/include -Lroot/opt/lib -Wl,-rpath,/opt/lib -lmpi
    run in_root /lib64/libc.so.6
    [[ $output == *"version 2.28."* ]]
}

in_root() {
    limited "$LAB" run unshare --mount sh -ec \
        'for name in proc sys dev; do mount --rbind /$name "$0/$name"; done; exec chroot "$0" "$@"' "$PWD/root" "$@"
}

@test "an MPI program runs in a root that has only glibc 2.28" {
    make_minimal_root
    run in_root /opt/bin/mpirun -n 2 /hello
    expect_sorted 0 "${HELLO[@]}"
    run in_root /opt/bin/mpirun -n 2 --library muster --mca btl tcp,self /hello
    expect_sorted 0 "${HELLO[@]}"
}

@test "mpirun counts cores and binds in that root, as it does with hwloc" {
    make_minimal_root
    local job=(--bind-to core --report-bindings)
    activated "$VENV" mpirun "${job[@]}" true 2>&1 | sort >expected
    run --separate-stderr in_root /opt/bin/mpirun "${job[@]}" /hello
    [[ $status == 0 && $output == *"rank 0 of $(wc -l <expected) "* && $stderr == *"is bound to CPUs"* ]]
    sort <<<"$stderr" | diff expected -
}

# From here on, the helpers of the other test files use the tarball in place of the usual build.
stage_release() {
    unpack_tarball release
    STAGE=$PWD/release PROGRAMS=$PWD
    "$STAGE/bin/mpicc" -O1 "$SOURCE/tests/mpi/p2p.c" -o p2p -lm
}

@test "the release uses the host's libfabric and UCX, old or new" {
    stage_release
    for name in ofi-rxm ofi-newer efa-double ucx ucx-newer; do
        use_transport "$name"
        passes n1:2,n2 p2p
    done
}

@test "the release prefers the libfabric in /opt/amazon/efa" {
    stage_release
    use_transport efa-double
    mkdir -p opt/amazon/efa/lib
    cp "$BATS_FILE_TMPDIR/efa.so" opt/amazon/efa/lib/libfabric.so.1
    run limited "$LAB" run unshare --mount sh -ec 'mount --bind opt /opt; exec release/bin/muster-info'
    [[ $status == 0 && $output == *"works: efa on "* ]]
}

@test "the release uses the host's CUDA and NCCL" {
    unpack_tarball release
    mkdir -p build/tests/mpi
    touch build/tests/mpi/{p2p,matching,collectives,collective_model,datatypes,type_maps} # not run
    BUILD=$PWD/build STAGE=$PWD/release TEST_CFLAGS='' build_kit
    rows_pass queries paths
}
