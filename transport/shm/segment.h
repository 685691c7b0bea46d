/* segment.h - memory that several processes share.
 * A segment is a memfd. It has no path, so the size of /dev/shm does not matter, and a killed job
 * leaves nothing behind. Its creator hands the descriptor to the others with doorbell_give_fd. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

/* Whether `ulimit -f` allows a segment of this size. */
bool segment_is_allowed(size_t size);
/* Makes a segment that is filled with zeros. Returns its descriptor, or -errno. */
int segment_create(size_t size, struct cause *cause);
/* Maps a segment, or returns NULL. It closes the descriptor either way. */
void *segment_map(int fd, size_t size, struct cause *cause);
