/* fence.h - the head's part in a fence: when every host's journal is in, each host gets them all.
 */
#pragma once

#include "launcher/head/link.h"

/* `links` has `count` entries, of which `taking_part` have ranks. */
void fence_open(struct link *links, int count, int taking_part);
void fence_add_data(int host, const char *bytes, size_t length);
/* Returns false if that host is in the fence already. */
bool fence_enter(int host);
void fence_close(void);
