/* alloc.h - allocation for bookkeeping. These never return NULL: without memory they end the
 * process with a message. Memory whose size the user chooses comes from malloc and is checked. */
#pragma once

#include "common/util.h"

#define NEVER_NULL __attribute__((returns_nonnull, noinline))

/* Like calloc. A count of 0 is allowed, here and in alloc_resize. */
void *alloc_zeroed(size_t count, size_t size) NEVER_NULL;
/* Like reallocarray, so the added part is not cleared. */
void *alloc_resize(void *old, size_t count, size_t size) NEVER_NULL;
/* Like asprintf. The caller frees the result. */
char *alloc_format(const char *format, ...) PRINTF_LIKE(1) NEVER_NULL;
