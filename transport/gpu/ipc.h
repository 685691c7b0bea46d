/* ipc.h - lets another rank of this host write straight into device memory. */
#pragma once

#include "transport/gpu/reg_cache.h"
#include "transport/transport.h"

/* Leaves the bulk descriptor empty if that cannot be done. A rank needs no handle to write to
 * itself. */
void ipc_export(struct gpu *gpu, const void *address, size_t length, bool is_for_self,
                struct bulk_descriptor *out);
/* Returns where those bytes are here, or NULL. Either way, ipc_release must get `*held`. */
char *ipc_import(struct gpu *gpu, int owner, bool is_self, const struct bulk_descriptor *descriptor,
                 size_t length, struct reg_cache_entry **held);
void ipc_release(struct reg_cache_entry *held);
void ipc_close(void);
