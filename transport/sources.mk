libtransport_la_SOURCES = \
	transport/fabric/absent.c \
	transport/fabric/backoff.h \
	transport/fabric/bulk_tag.h \
	transport/fabric/devices.c transport/fabric/devices.h \
	transport/fabric/library.c transport/fabric/library.h \
	transport/fabric/memlock.c transport/fabric/memlock.h \
	transport/fabric/reorder.c transport/fabric/reorder.h \
	transport/fabric/signal_guard.c transport/fabric/signal_guard.h \
	transport/fabric/send_window.c transport/fabric/send_window.h \
	transport/gpu/bounce.c transport/gpu/bounce.h \
	transport/gpu/device.c transport/gpu/device.h \
	transport/gpu/ipc.c transport/gpu/ipc.h \
	transport/gpu/nccl.c transport/gpu/nccl.h \
	transport/gpu/reg_cache.c transport/gpu/reg_cache.h \
	transport/self.c \
	transport/shm/outbox.h \
	transport/shm/channel.c \
	transport/shm/doorbell.c transport/shm/doorbell.h \
	transport/shm/nontemporal.c transport/shm/nontemporal.h \
	transport/shm/pull.c transport/shm/pull.h \
	transport/shm/ring.c transport/shm/ring.h \
	transport/shm/segment.c transport/shm/segment.h \
	transport/shm/shm.c \
	transport/tcp/address.c transport/tcp/address.h \
	transport/tcp/connector.c transport/tcp/connector.h \
	transport/tcp/liveness.c transport/tcp/liveness.h \
	transport/tcp/retry.c transport/tcp/retry.h \
	transport/tcp/tcp.c \
	transport/transport.h

if HAVE_LIBFABRIC
libtransport_la_SOURCES += \
	transport/ofi/endpoint.c transport/ofi/endpoint.h \
	transport/ofi/mr_cache.c transport/ofi/mr_cache.h \
	transport/ofi/ofi.c
endif
if HAVE_UCX
libtransport_la_SOURCES += \
	transport/ucx/ucx.c \
	transport/ucx/worker.c transport/ucx/worker.h
endif
