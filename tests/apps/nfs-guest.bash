#!/usr/bin/env bash
# nfs-guest.bash PROGRAMS - runs the jobs of nfs.bats in the VM lab. Each leaves NAME.log and NAME.status.
# The guest exports a folder to itself, and mounts it several times, each with a cache of its own.
set -eu
programs=$1
PATH=$PATH:/usr/sbin:/sbin

mkdir /run/{export,3a,3b,4a,4b}
# It is not a tmpfs, because Linux 6.1's server returns wrong data for unaligned reads of its holes.
mkfs.ext4 -q -O ^has_journal -b 4096 -m 0 /run/disk 128M
modprobe -a loop ext4
mount -o loop /run/disk /run/export
mount -t tmpfs state /var/lib/nfs
touch /var/lib/nfs/{etab,rmtab}
modprobe -a nfsd nfsv3 nfsv4
mount -t nfsd nfsd /proc/fs/nfsd
rpcbind
exportfs -i -o rw,async,fsid=0,no_root_squash,no_subtree_check 127.0.0.1:/run/export
rpc.mountd
rpc.nfsd --grace-time 10 4
# To the server, two minor versions are two clients, so it recalls one's delegations for the other.
for client in 3a:3,nolock:/run/export 3b:3,nolock:/run/export 4a:4.1:/ 4b:4.2:/; do
    IFS=: read -r name options folder <<<"$client"
    mount -t nfs -o "nosharecache,vers=$options" "127.0.0.1:$folder" "/run/$name"
done

# job NAME PROGRAM [CASE] - runs it on two clients of the NFS version with which NAME starts.
job() {
    local status=0 command=("$programs/$2" "${@:3}")
    timeout 200 mpirun -np 1 --wdir "/run/${1:0:1}a" "${command[@]}" : \
        -np 2 --wdir "/run/${1:0:1}b" "${command[@]}" >"$1.log" 2>&1 || status=$?
    echo "$status" >"$1.status"
}

for version in 3 4; do
    job $version-holes file_access neighbouring_bytes_survive
    job $version-synced file_access a_reader_sees_what_was_synced
done
IS_NFS=1 job 4-model file_model
sync
fallocate -l $(($(df --output=avail -k /run/export | tail -n 1) - 1024))K /run/export/filler
for version in 3 4; do
    IS_SMALL=1 job $version-full file_access a_small_disk_fills_up
done
