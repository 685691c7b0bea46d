/* ipc.h - CUDA IPC, which lets another rank of this host copy straight into GPU memory.
 * The receiver exports its buffer as a bulk descriptor, and the sender imports that. Mapping an
 * allocation is slow, so mappings are cached. The caller serialises all calls. */
#pragma once

#include "transport/gpu/reg_cache.h"
#include "transport/transport.h"

/* Describes a buffer, or leaves `out` empty if it cannot be shared. With `is_for_self` the importer
 * is this same process, which needs only the address, so any memory will do. */
void ipc_export(struct gpu *gpu, const void *address, size_t length, bool is_for_self,
                struct bulk_descriptor *out);
/* Maps a buffer that the peer `owner` has exported, and returns its address in this process, or
 * NULL. In either case, pass `*held` to ipc_release when the transfer is over. */
char *ipc_import(struct gpu *gpu, int owner, bool is_self, const struct bulk_descriptor *descriptor,
                 size_t length, struct reg_cache_entry **held);
void ipc_release(struct reg_cache_entry *held);
/* Unmaps the buffers of a peer that is going. */
void ipc_forget(int owner);
/* Unmaps everything. */
void ipc_close(void);
