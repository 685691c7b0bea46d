/* json.h - writes any text as JSON. */
#pragma once

#include "common/buffer.h"

/* Appends `lead` and then a JSON string, or null. Bytes that are not UTF-8 become U+FFFD. */
void json_put_text(struct buffer *out, const char *lead, const char *text);
