/* published.h - converts the values of PMIx_Publish to and from the text that the head stores.
 * A string has the same form as under PMI-1, so a rank of either protocol can look it up. Any other
 * value is "TYPE:HEX", where the bytes are those of a byte object or of a number. */
#pragma once

#include "common/wire.h"
#include "pmi/pmix/openpmix.h"

/* Returns false unless it is a string, bytes or a number. */
bool published_encode(const pmix_value_t *value, struct buffer *out);
/* Returns false if the text is malformed. Call published_free either way. */
bool published_decode(const char *text, pmix_value_t *out);
void published_free(pmix_value_t *value);
