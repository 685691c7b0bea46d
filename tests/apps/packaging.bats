#!/usr/bin/env bats
# The ways to build and install Muster. Each starts from a clone, so from what is committed.
# shellcheck disable=SC2154,SC2016
load ../helpers

setup_file() {
    [[ -e $SOURCE/.git ]] || skip "this is no git checkout"
    unset MAKEFLAGS MAKELEVEL
    export MAKEFLAGS CLONE=$BATS_FILE_TMPDIR/clone LIMIT=1800
    MAKEFLAGS="-s -j$(nproc)"
    git clone -q "file://$SOURCE" "$CLONE"
    (cd "$CLONE" && autoreconf -i && ./configure --quiet && make dist) 3>&-
}

unpack() {
    tar xf "$CLONE"/muster-*.tar.gz --strip-components=1
}

# expect_it_works PREFIX [COMMAND PREFIX...]
expect_it_works() {
    "${@:2}" "$1/bin/mpicc" "$SOURCE/examples/hello_mpi.c" -o hello
    run limited "${@:2}" "$1/bin/mpirun" -np 2 ./hello
    expect_sorted 0 "Hello from rank 0 of 2 *" "Hello from rank 1 of 2 *"
}

@test "the tarball has every file but those of development" {
    run comm -23 <(git -C "$CLONE" ls-files | sort) <(tar tf "$CLONE"/muster-*.tar.gz | cut -d/ -f2- | sort)
    expect_sorted 0 .gitignore .ci/lint .ci/run .clang-format .clang-tidy mpi/front/.clang-tidy ruff.toml
}

@test "make distcheck passes" {
    REQUIRE='' limited make -C "$CLONE" distcheck
}

@test "the tarball builds with no Python or autotools, and DESTDIR and uninstall work" {
    unpack
    mkdir commands
    ln -s /usr/bin/* commands/
    rm commands/{python,auto,aclocal,libtool,m4}*
    PATH=$PWD/commands sh -ec './configure --quiet --prefix=/opt/muster CFLAGS=-O0; make; make install DESTDIR="$PWD/root"'
    [[ $(ls root) == opt && -x root/opt/muster/bin/mpifort ]]
    expect_it_works root/opt/muster
    run find root -xtype l
    expect 0
    make uninstall DESTDIR="$PWD/root"
    run find root ! -type d
    expect 0
}

@test "it installs from a git URL" {
    git clone -q "file://$SOURCE" source
    source/bootstrap install muster
    rm -rf source
    expect_it_works muster
}

@test "it builds with clang, with no warning" {
    unpack
    ./configure --quiet --prefix="$PWD/root" --enable-werror CC=clang CXX=clang++
    make install
    expect_it_works root
    make check BATS='tests/library.bats tests/unit.bats'
}

@test "it builds where every optional dependency is absent" {
    need_lab # for root
    unpack
    unshare --mount bash -ec 'mount -t tmpfs none /usr/include/rdma; mount -t tmpfs none /usr/include/ucp
        mount --bind /dev/null "$(realpath "$(command -v gfortran)")"
        PKG_CONFIG_LIBDIR=/none ./configure --quiet --prefix="$PWD/root" --enable-werror; make install'
    run root/bin/muster-info --built
    expect 0 "Muster *, built with: shm tcp cuda nccl fronts"
    expect_it_works root
}

@test "a user who is not root builds, installs and runs it" {
    local user=() home
    [[ $EUID != 0 ]] || user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    home=$(mktemp -d /var/tmp/muster-user-XXXXXX)
    cd "$home" && unpack
    [[ $EUID != 0 ]] || chown -R 65534 .
    run "${user[@]}" env CFLAGS=-O0 HOME="$home" PATH=/usr/bin:/bin sh -ec './bootstrap install ~/muster >&2
        muster/bin/mpicc examples/hello_mpi.c -o hello; muster/bin/mpirun -np 2 ./hello'
    rm -rf "$home"
    [[ $status == 0 && $output == *"Hello from rank 1 of 2"* ]]
}

@test "the Debian package installs beside other MPIs, runs a job, and goes without a trace" {
    need_lab # for root
    need_peers
    mkdir source changes
    (cd source && unpack && dpkg-buildpackage --no-sign --build=binary)
    # What dpkg changes goes to overlays that only this shell sees.
    run --separate-stderr limited unshare --mount env PATH=/usr/sbin:/usr/bin bash -ec '
        mount -t tmpfs none changes
        for folder in /etc /usr /var; do
            mkdir changes$folder{,-work}
            mount -t overlay none -o lowerdir=$folder,upperdir=changes$folder,workdir=changes$folder-work $folder
        done
        dpkg -i muster_*.deb >&2
        mpirun --version | head -1
        update-alternatives --set mpirun /usr/bin/mpirun.muster >&2
        update-alternatives --set mpi /usr/bin/mpicc.muster >&2
        mpirun --version | head -1
        zgrep -l Muster /usr/share/man/man1/{mpiexec,mpif90}.1.gz
        mpicc source/examples/hello_mpi.c -o hello && mpif90 source/examples/heat.f90 -o heat
        mpiexec -n 2 ./hello | sort && mpirun -np 2 ./heat
        dpkg --purge muster >&2
        mpirun --version | head -1
        find changes/usr changes/etc -name "*muster*"'
    expect 0 "mpirun (Open MPI) 4*" "mpirun (Muster) *" "*/mpiexec.1.gz" "*/mpif90.1.gz" \
        "Hello from rank "{0,1}" of 2 *" "After 2000 steps *" "mpirun (Open MPI) 4*"
    [[ $(dpkg-deb --field muster_*.deb Version) == "$(mpicc --showme:version | cut -d' ' -f2)" ]]
}
