# Lab hosts on which Muster's files do not exist.
# shellcheck disable=SC2154

# make_bare HOST... - hides the installation there, and gives each a /tmp of its own. The
# checkout stays visible, even if it is in /tmp.
make_bare() {
    local host
    "$LAB" check >/dev/null || return 0
    for host; do
        # shellcheck disable=SC2016
        (cd / && "$LAB" on "$host" sh -ec 'mount -t tmpfs -o ro none "$1" && cd "$2" && mount -t tmpfs none /tmp
            [ -d "$2" ] || { mkdir -p "$2" && mount --no-canonicalize --rbind . "$2"; }' sh "$STAGE" "$SOURCE")
    done
}

# on_host HOST COMMAND...
on_host() {
    (cd / && limited "$LAB" on "$@")
}

# Succeeds if the hosts have no process and no file of a job.
hosts_are_clean() {
    local host
    for host; do
        lab_is_idle "$host" && [[ -z $(on_host "$host" find /tmp /dev/shm -maxdepth 1 -name '*muster*') ]] || return 1
    done
}

# ssh_after COMMANDS - writes bin/ssh, which runs those commands on the host before mpirun's, in a
# mount namespace of their own. By its name, mpirun takes it for plain ssh.
ssh_after() {
    mkdir -p bin
    # shellcheck disable=SC2016
    printf '#!/bin/bash\nwhile [[ $1 != n[0-9]* ]]; do shift; done\nexec /usr/bin/ssh "$1" "unshare -m bash -c $(printf %%q %q"; ${*:2}")"\n' \
        "$1" >bin/ssh
    chmod +x bin/ssh
    export OMPI_MCA_plm_rsh_agent=$PWD/bin/ssh
}
