/* published.h - published PMIx values, as the text that the job's table of names holds. */
#pragma once

#include "common/wire.h"
#include "pmi/pmix/openpmix.h"

/* Returns false unless it is a string, bytes or a number. */
bool published_encode(const pmix_value_t *value, struct buffer *out);
/* Returns false if the text is malformed. Call published_free either way. */
bool published_decode(const char *text, pmix_value_t *out);
void published_free(pmix_value_t *value);
