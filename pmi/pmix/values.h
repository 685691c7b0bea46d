/* values.h - published PMIx values, as the text that the job's table of names holds. */
#pragma once

#include "common/wire.h"
#include "pmi/pmix/library.h"

/* Returns false unless it is a string, bytes or a number. */
bool value_encode(const pmix_value_t *value, struct buffer *out);
/* Returns false if the text is malformed. Call value_free either way. */
bool value_decode(const char *text, pmix_value_t *out);
void value_free(pmix_value_t *value);
