libcommon_la_SOURCES = \
	common/alloc.c common/alloc.h \
	common/buffer.c common/buffer.h \
	common/cause.c common/cause.h \
	common/cgroup.c common/cgroup.h \
	common/connect_race.c common/connect_race.h \
	common/cpus.c common/cpus.h \
	common/cuda.c common/cuda.h \
	common/descriptor.c common/descriptor.h \
	common/dynamic.c common/dynamic.h \
	common/fatal.c common/fatal.h \
	common/hash.h \
	common/idmap.c common/idmap.h \
	common/json.c common/json.h \
	common/list.h \
	common/listener.c common/listener.h \
	common/message.c common/message.h \
	common/netaddr.c common/netaddr.h \
	common/peer_map.c common/peer_map.h \
	common/proc_table.c common/proc_table.h \
	common/procfs.c common/procfs.h \
	common/profile_table.c common/profile_table.h \
	common/settings.c common/settings.h \
	common/stack.c common/stack.h \
	common/strings.c common/strings.h \
	common/sysfs_cpus.c common/sysfs_cpus.h \
	common/text.c common/text.h \
	common/token.h \
	common/unix_socket.c common/unix_socket.h \
	common/util.h \
	common/wait_table.c common/wait_table.h \
	common/wire.c common/wire.h
