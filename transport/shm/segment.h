/* segment.h - memory for several processes. It has no path, so the size of /dev/shm does not matter
 * and a killed job leaves nothing. A doorbell can hand it over. */
#pragma once

#include "common/message.h"

/* Returns a descriptor, or -errno. */
int segment_create(size_t size, struct cause *cause);
/* Closes the descriptor. Returns NULL on failure. */
void *segment_map(int fd, size_t size, struct cause *cause);
